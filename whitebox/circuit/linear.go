package circuit

import (
	"cmp"
	"context"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// An attribution graph's edges come from a linear copy of the model, in which attention patterns, the norms' scales
// and the slots' gates are frozen at their values on the prompt. An edge's weight is what its source writes, carried
// through that copy, times the direction along which its target reads. This file finds those vectors, and the paths
// that pass through no attention head. carry.go finds the paths that do.
//
// Node 0 is the graph's target. A leftover is a node for a transcoder's error or its linear skip. The sink is the start
// token, which has no node. In shapes, N counts the nodes other than the embeddings, with padding. T counts the
// positions, D is the stream's width, H counts the heads and E is a head's width.

// A linearCopy holds the vectors of an attribution graph's nodes, on the device. The source of an edge is one of the N
// nodes, or else an embedding, whose number is N plus its position.
type linearCopy struct {
	*promptRun
	nodes []GraphNode
	// table has a row for each node: its layer, its position, its slot, and 1 if it is a leftover.
	table *yat.Tensor
	// layerNumbers has each layer's number, which is sent once.
	layerNumbers []*yat.Tensor

	// A slot's activation is the dot product of its row of reads [N, D] with its memory's input, plus its offset.
	reads, offsets *yat.Tensor
	// writes has what each source writes, [N + T, D].
	writes *yat.Tensor
	// headReads has, for each layer, the direction along which each node reads each head directly, [H, N, E].
	headReads []*yat.Tensor
	// direct has the part of each edge that passes through no head, [N + T, N].
	direct *yat.Tensor
}

// linearise finds what a graph's nodes read and write, and all the paths between them that pass through no head.
func (r *promptRun) linearise(ctx context.Context, nodes []GraphNode) (*linearCopy, error) {
	c := &linearCopy{promptRun: r, nodes: nodes}
	const padding = 32
	count := slices.IndexFunc(nodes, func(n GraphNode) bool { return n.Kind == EmbeddingNode })
	c.table = nodeTable(nodes[:count], (count+padding-1)/padding*padding, c.describe)
	for layer := range r.layers() {
		c.layerNumbers = append(c.layerNumbers, numbers(layer))
	}
	if err := c.findSlots(ctx); err != nil {
		return nil, err
	}
	return c, c.walkDown(ctx)
}

// nodeTable returns a matrix with four numbers for each item. It is padded to a number of rows with dummy nodes.
func nodeTable[T any](items []T, rows int, describe func(T) [4]int) *yat.Tensor {
	values := slices.Repeat([]float32{noLayer, 0, none, 0}, rows)
	for i, item := range items {
		for j, number := range describe(item) {
			values[4*i+j] = float32(number)
		}
	}
	return nn.NewTensor(values, rows, 4)
}

// noLayer is below the embeddings' layer, which is −1.
const noLayer = -2

// describe returns a node's row of the table. A leftover has the first slot of its transcoder.
func (c *linearCopy) describe(n GraphNode) [4]int {
	if n.isLeftover() {
		return [4]int{n.Layer, n.Position - c.first, c.transcoder(n.Layer).First, 1}
	}
	return [4]int{n.Layer, n.Position - c.first, n.Slot, 0}
}

// nodesIn unpacks a table of nodes inside a program. A node of any other layer gets the slot [none], which masks it
// out. The table's fourth column is returned as it is.
func nodesIn(table, layer *graph.Node) (nodes nn.Nodes, last *graph.Node) {
	columns := integers(table)
	slots := graph.Where(graph.Equal(columns[0], integers(layer)[0]), columns[2], graph.ConstAs(columns[2], none))
	return nn.Nodes{Positions: columns[1], Slots: slots}, columns[3]
}

// sourceOf returns the number of a node as a source.
func (c *linearCopy) sourceOf(node int) int {
	if n := c.nodes[node]; n.Kind == EmbeddingNode {
		return c.table.Rows() + n.Position - c.first
	}
	return node
}

// findSlots fills in reads, offsets and writes.
func (c *linearCopy) findSlots(ctx context.Context) error {
	tables, err := yat.Apply(c.model, blankProgram{}, c.table, c.recorded[yat.Input.At(0)], numbers(c.start-c.first))
	if err != nil {
		return err
	}
	c.direct = tables[3]
	tables = tables[:3]
	for layer := range c.layers() {
		for _, m := range c.Blocks[layer].Located() {
			if tables, err = c.withSlotsOf(layer, m, tables); err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	c.reads, c.offsets, c.writes = tables[0], tables[1], tables[2]
	for i, n := range c.nodes {
		if !n.isLeftover() {
			continue
		}
		if c.writes, err = c.withLeftover(c.writes, i, n); err != nil {
			return err
		}
	}
	return nil
}

// A blankProgram takes the table, the embeddings and the sink's length. It gives reads, offsets, writes and direct as
// they are before any layer: zeros, but for what the embeddings write.
type blankProgram struct{}

func (blankProgram) Build(in *ops.Inputs) []*graph.Node {
	table, embeddings, sink := in.Next(), in.Next(), integers(in.Next())[0]
	count, length, width := table.Shape().Dim(0), embeddings.Shape().Dim(0), embeddings.Shape().Dim(1)
	embeddings = graph.Mul(embeddings, column(graph.GreaterOrEqual(countTo(table, length), sink)))
	writes := graph.Concatenate([]*graph.Node{zeros(table, count, width), embeddings}, 0)
	return []*graph.Node{zeros(table, count, width), zeros(table, count, 1), writes, zeros(table, count+length, count)}
}

// withSlotsOf returns reads, offsets and writes with the nodes of one memory added.
func (c *linearCopy) withSlotsOf(layer int, m nn.Located, tables []*yat.Tensor) (_ []*yat.Tensor, err error) {
	const atOnce = 16
	var own []int
	for i, n := range c.nodes {
		if n.Kind == SlotNode && n.Layer == layer && m.First <= n.Slot && n.Slot < m.First+m.Slots() {
			own = append(own, i)
		}
	}
	for some := range slices.Chunk(own, atOnce) {
		layout, inputs := c.frozenLayer(layer)
		rows := numbers(slices.Concat(some, slices.Repeat([]int{none}, atOnce-len(some)))...)
		inputs = append(inputs, c.table, rows)
		if tables, err = yat.Apply(c.model, slotsProgram{layout, m.Index}, append(inputs, tables...)...); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

// A slotsProgram takes a frozen layer, the table, and the rows there of some slots of a memory. It then takes reads,
// offsets and writes, and gives them with those slots added.
type slotsProgram struct {
	nn.Layout
	memory int
}

func (p slotsProgram) Build(in *ops.Inputs) []*graph.Node {
	layer, table, listed := p.Freeze(in), in.Next(), integers(graph.InsertAxes(in.Next(), -1))[0]
	rows := graph.MaxScalar(listed, 0)
	columns := integers(ops.RowsAt(table, rows))
	nodes := nn.Nodes{Positions: columns[1], Slots: graph.Where(isNone(listed), listed, columns[2])}
	slots := layer.LinearSlots(layer.Block.Located()[p.memory], nodes)
	return []*graph.Node{
		addedAt(in.Next(), rows, slots.Reads),
		addedAt(in.Next(), rows, slots.Offset),
		addedAt(in.Next(), rows, slots.Writes),
	}
}

// linearSlots takes reads and writes as a program's next inputs.
func linearSlots(in *ops.Inputs) nn.LinearSlots {
	reads := in.Next()
	return nn.LinearSlots{Reads: reads, Writes: graph.Slice(in.Next(), graph.AxisRange(0, reads.Shape().Dim(0)))}
}

// walkDown follows the direct path from every node down to the embeddings. It fills in headReads and direct.
func (c *linearCopy) walkDown(ctx context.Context) error {
	directions, err := c.finalReads()
	if err != nil {
		return err
	}
	c.headReads = make([]*yat.Tensor, c.layers())
	for layer := c.layers() - 1; layer >= 0; layer-- {
		layout, inputs := c.frozenLayer(layer)
		inputs = append(inputs, c.table, c.layerNumbers[layer], c.reads, c.writes, directions, c.direct)
		outputs, err := yat.Apply(c.model, downProgram{layout}, inputs...)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		directions, c.headReads[layer], c.direct = outputs[0], outputs[1], outputs[2]
	}
	c.direct, err = yat.ApplyOne(c.model, embeddingsProgram{}, c.table, c.writes, directions, c.direct)
	return err
}

// finalReads returns the directions [N, D] along which the nodes read the final stream. Only a target that is a logit
// reads it. That logit's direction and bias also go into row 0 of reads and offsets.
func (c *linearCopy) finalReads() (*yat.Tensor, error) {
	if c.answer == nil {
		return yat.ApplyOne(c.model, zerosProgram{}, c.reads)
	}
	inputs := slices.Concat(nn.Tensors(c.FinalNorm.Fields(0)), []*yat.Tensor{c.Unembedding}, c.answerInputs())
	inputs = append(inputs, c.recorded[c.model.Output()], c.table, c.reads, c.offsets)
	outputs, err := yat.Apply(c.model, logitProgram{c.FinalNorm.Bare()}, inputs...)
	if err != nil {
		return nil, err
	}
	c.reads, c.offsets = outputs[1], outputs[2]
	return outputs[0], nil
}

type zerosProgram struct{}

func (zerosProgram) Build(in *ops.Inputs) []*graph.Node {
	return []*graph.Node{graph.ZerosLike(in.Next())}
}

// A logitProgram takes the final norm, the unembedding, [promptRun.answerInputs], the final stream, the table, reads
// and offsets. It gives what [linearCopy.finalReads] finds.
type logitProgram struct{ norm nn.Norm }

func (p logitProgram) Build(in *ops.Inputs) []*graph.Node {
	f := nn.Forward{Inputs: nn.Bind(p.norm.Fields(0), in)}
	unembedding, ids := in.Operand(), integers(in.Next())
	direction := leadDirection(unembedding, graph.Reshape(ids[0], 1), ids[1], in.Next())
	stream, table, reads, offsets := in.Next(), in.Next(), in.Next(), in.Next()
	target := countTo(table, 1)
	final := ops.RowsAt(stream, integers(ops.RowsAt(table, target))[1])
	own := addedAt(graph.ZerosLike(reads), target, f.ThroughNorm(p.norm, final, direction))
	if p.norm.Bias != nil {
		offsets = addedAt(offsets, target, ops.Dots(direction, graph.InsertAxes(f.Inputs[p.norm.Bias].Node(), 0)))
	}
	return []*graph.Node{own, graph.Add(reads, own), offsets}
}

// A downProgram takes a frozen layer, the table, the layer's number, reads, writes, the directions along which the
// nodes read the stream after the layer, and direct. It gives the directions before the layer, its headReads and
// direct.
type downProgram struct{ nn.Layout }

func (p downProgram) Build(in *ops.Inputs) []*graph.Node {
	layer := p.Freeze(in)
	nodes, _ := nodesIn(in.Next(), in.Next())
	read := layer.DirectReads(nodes, linearSlots(in), in.Next())
	count := read.Edges.Shape().Dim(0)
	byHead := ops.SwapLeading(graph.Reshape(read.Heads, count, p.HeadsOf(p.Spec).Units, -1))
	edges := graph.Concatenate([]*graph.Node{read.Edges, zeros(byHead, layer.Length(), count)}, 0)
	return []*graph.Node{read.Input, byHead, graph.Add(in.Next(), edges)}
}

// An embeddingsProgram takes the table, writes, the directions along which the nodes read the embeddings, and direct.
// It gives direct with the edges from each node's own token added.
type embeddingsProgram struct{}

func (embeddingsProgram) Build(in *ops.Inputs) []*graph.Node {
	table, writes, directions, direct := in.Next(), in.Next(), in.Next(), in.Next()
	count := table.Shape().Dim(0)
	sources := graph.AddScalar(integers(table)[1], count)
	weights := graph.ReduceSum(graph.Mul(ops.RowsAt(writes, sources), directions), -1)
	places := graph.Stack([]*graph.Node{sources, countTo(table, count)}, 1)
	return []*graph.Node{graph.ScatterSum(direct, places, weights, false, true)}
}
