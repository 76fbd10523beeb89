package circuit

import (
	"cmp"
	"context"
	"slices"

	"github.com/gomlx/gomlx/core/graph"
	"golang.org/x/sync/errgroup"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// What passes through attention is found by carrying each source's contribution to the stream up the linear copy,
// which linear.go describes. That costs less than a walk down from each target: most nodes are near the last position,
// and what they write can't spread back.

// carryRest carries the "rest": everything in the stream that no node of the graph wrote. What the rest adds to a
// node's activation is that node's remainder. In remainders [N, 2], column 0 comes from the slots that are not in the
// graph, and column 1 from the biases, the sink and the past. Each layer's attention pattern is returned too.
func (c *linearCopy) carryRest(ctx context.Context) (remainders *yat.Tensor, patterns []*yat.Tensor, err error) {
	limits := numbers(c.first, c.start-c.first)
	outputs, err := yat.Apply(c.model, restStartProgram{}, limits, c.recorded[yat.Input.At(0)], c.offsets)
	for layer := 0; err == nil && layer < c.layers(); layer++ {
		layout, inputs := c.frozenLayer(layer)
		inputs = append(inputs, c.table, c.layerNumbers[layer], c.reads, c.writes, limits, outputs[0], outputs[1])
		for _, kind := range c.Blocks[layer].StateSites() {
			if c.past != nil {
				inputs = append(inputs, c.past.State[kind.At(layer)])
			}
		}
		outputs, err = yat.Apply(c.model, restProgram{layout}, inputs...)
		if err = cmp.Or(err, ctx.Err()); err == nil {
			patterns = append(patterns, outputs[2])
		}
	}
	if err != nil {
		return nil, nil, err
	}
	if c.answer == nil {
		return outputs[1], patterns, nil
	}
	remainders, err = yat.ApplyOne(c.model, restEndProgram{}, c.table, c.reads, outputs[0], outputs[1])
	return remainders, patterns, err
}

// sinkOf returns a mask [length, 1] of the sink's positions. Limits holds the lengths of the past and of the sink.
func sinkOf(limits *graph.Node, length int) *graph.Node {
	return column(graph.LessThan(countTo(limits, length), integers(limits)[1]))
}

// A restStartProgram takes the lengths of the past and the sink, the embeddings and the offsets. It gives the rest's
// contributions to the embeddings, and the first remainders.
type restStartProgram struct{}

func (restStartProgram) Build(in *ops.Inputs) []*graph.Node {
	limits, embeddings, offsets := in.Next(), in.Next(), in.Next()
	rest := nn.Rest{Sink: sinkOf(limits, embeddings.Shape().Dim(0))}
	return []*graph.Node{
		rest.Written(graph.Mul(embeddings, rest.Sink)),
		graph.Concatenate([]*graph.Node{graph.ZerosLike(offsets), offsets}, 1),
	}
}

// A restProgram takes a frozen layer, the table, the layer's number, reads, writes, the lengths of the past and the
// sink, the rest's contributions, the remainders, and any state. It gives the contributions, remainders and pattern.
type restProgram struct{ nn.Layout }

func (p restProgram) Build(in *ops.Inputs) []*graph.Node {
	layer := p.Freeze(in)
	nodes, leftover := nodesIn(in.Next(), in.Next())
	rest := nn.Rest{Nodes: nodes, Leftover: column(leftover), Slots: linearSlots(in)}
	limits, x, remainders := in.Next(), in.Next(), in.Next()
	rest.Sink = sinkOf(limits, layer.Length())
	layer.Positions = graph.InsertAxes(graph.Add(countTo(x, layer.Length()), integers(limits)[0]), 0)
	for _, state := range in.Nodes(len(*in)) {
		layer.State = append(layer.State, graph.InsertAxes(state, 0))
	}
	x, read, pattern := layer.CarryRest(x, rest)
	return []*graph.Node{x, graph.Add(remainders, read), pattern}
}

// A restEndProgram takes the table, reads, the rest's contributions to the final stream and the remainders. It gives
// the remainders, with the rest's effect on the logit added to row 0.
type restEndProgram struct{}

func (restEndProgram) Build(in *ops.Inputs) []*graph.Node {
	table, reads, x, remainders := in.Next(), in.Next(), in.Next(), in.Next()
	target := countTo(table, 1)
	final := graph.Squeeze(ops.RowsAt(x, integers(ops.RowsAt(table, target))[1]), 0)
	return []*graph.Node{addedAt(remainders, target, ops.Dots(ops.RowsAt(reads, target), final))}
}

// A sourceBatch is some sources that are carried together, over a window of the last positions.
type sourceBatch struct {
	nodes      []int
	span       int // the window's length
	firstLayer int

	// table has a row for each of the batch's S sources: its layer, position, slot and number as a source.
	table *yat.Tensor
	// byHead has, for each layer, what each head delivers to each node from each source, [N, S, H]. The rows of nodes
	// before the window hold junk, which is never read because no edge ends there.
	byHead []*yat.Tensor
	// total is byHead summed over heads and layers, as a matrix of edges [N + T, N] by source and then target.
	total *yat.Tensor
}

// spans are the windows' lengths. Each is a shape to compile, and the rest of a window is wasted work.
var spans = []int{1, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, MaxGraphTokens}

// size is how many sources there is room for.
func (b *sourceBatch) size() int {
	if b.span == 1 {
		return 32
	}
	return 8
}

// batches groups the sources by how far they are from the end, and then by their layers.
func (c *linearCopy) batches() (batches []*sourceBatch) {
	spanOf := func(node int) int { return vec.RoundUp(len(c.tokens)-c.nodes[node].Position, spans) }
	sources := vec.Range(len(c.nodes))[1:] // The target is no source.
	slices.SortStableFunc(sources, func(a, b int) int {
		return cmp.Or(spanOf(b)-spanOf(a), c.nodes[a].Layer-c.nodes[b].Layer)
	})
	for _, node := range sources {
		layer := max(c.nodes[node].Layer, 0)
		home := slices.IndexFunc(batches, func(b *sourceBatch) bool {
			return len(b.nodes) < b.size() && b.firstLayer <= layer
		})
		if home < 0 {
			home = len(batches)
			batches = append(batches, &sourceBatch{span: spanOf(node), firstLayer: layer})
		}
		batches[home].nodes = append(batches[home].nodes, node)
	}
	return batches
}

// carrySources carries every source from its layer up.
func (c *linearCopy) carrySources(ctx context.Context, patterns []*yat.Tensor) ([]*sourceBatch, error) {
	runtime, err := c.model.Runtime()
	if err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.Backend().Parallel)
	batches := c.batches()
	for _, b := range batches {
		group.Go(func() error { return c.carry(ctx, b, patterns) })
	}
	return batches, group.Wait()
}

func (c *linearCopy) carry(ctx context.Context, b *sourceBatch, patterns []*yat.Tensor) error {
	b.table = nodeTable(b.nodes, b.size(), func(node int) [4]int {
		row := c.describe(c.nodes[node])
		row[3] = c.sourceOf(node)
		return row
	})
	from := numbers(max(len(c.tokens)-c.first-b.span, 0))
	start := carryStartProgram{b.span, c.Config.MostHeads()}
	outputs, err := yat.Apply(c.model, start, b.table, from, c.writes, c.direct)
	if err != nil {
		return err
	}
	b.byHead = slices.Repeat(outputs[2:], c.layers())
	for layer := b.firstLayer; layer < c.layers(); layer++ {
		layout, inputs := c.frozenLayer(layer)
		inputs = append(inputs, b.table, c.layerNumbers[layer], from, c.writes, outputs[0], patterns[layer])
		inputs = append(inputs, c.table, c.headReads[layer], outputs[1])
		outputs, err = yat.Apply(c.model, carryProgram{layout, b.span}, inputs...)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		b.byHead[layer] = outputs[2]
	}
	b.total = outputs[1]
	return nil
}

// sourcesIn takes a batch's table, a layer's number, the window's first position and writes. It returns the sources of
// that layer, and the number of each.
func sourcesIn(table, layer, from, writes *graph.Node, span int) (sources nn.Sources, indices *graph.Node) {
	sources.Nodes, indices = nodesIn(table, layer)
	sources.Window = graph.Add(countTo(table, span), integers(from)[0])
	sources.Writes = ops.RowsAt(writes, indices)
	return sources, indices
}

// A carryStartProgram takes a batch's table, its first position, writes and direct. It gives the outputs of a
// [carryProgram] for the embeddings' layer.
type carryStartProgram struct{ span, heads int }

func (p carryStartProgram) Build(in *ops.Inputs) []*graph.Node {
	table, from, writes, direct := in.Next(), in.Next(), in.Next(), in.Next()
	sources, _ := sourcesIn(table, graph.Const(table.Graph(), []float32{-1}), from, writes, p.span)
	embeddings := sources.Written(column(graph.LogicalNot(isNone(sources.Slots))))
	byHead := zeros(table, direct.Shape().Dim(1), table.Shape().Dim(0), p.heads)
	return []*graph.Node{embeddings, graph.ZerosLike(direct), byHead}
}

// A carryProgram takes a batch through a layer. Its inputs are the frozen layer, the batch's table, the layer's number,
// the batch's first position, writes, the contributions, the pattern, the nodes' table, the layer's headReads and the
// batch's total. Its outputs are the contributions, the total, and the layer's byHead.
type carryProgram struct {
	nn.Layout
	span int
}

func (p carryProgram) Build(in *ops.Inputs) []*graph.Node {
	layer := p.Freeze(in)
	table, layerNumber, from, writes := in.Next(), in.Next(), in.Next(), in.Next()
	contributions, pattern := in.Next(), in.Next()
	sources, indices := sourcesIn(table, layerNumber, from, writes, p.span)
	x, heads := layer.Carry(contributions, pattern, sources)

	// A product with every position is quicker than first picking out each node's own.
	positions, headReads, total := integers(in.Next())[1], in.Next(), in.Next()
	count, size := positions.Shape().Dim(0), x.Shape().Dim(1)
	headCount := heads.Shape().Dim(0)
	everywhere := graph.Reshape(graph.Einsum("hne,hre->hnr", headReads, heads), headCount*count, p.span, size)
	own := graph.BroadcastToDims(graph.InsertAxes(sources.InWindow(positions), 0), headCount, count)
	byHead := graph.Reshape(ops.PickInRows(everywhere, graph.Reshape(own, -1, 1)), headCount, count, size)
	reached := graph.GreaterOrEqual(positions, graph.Slice(sources.Window, graph.AxisElem(0)))
	total = addedAt(total, indices, graph.Transpose(graph.Mul(graph.ReduceSum(byHead, 0), column(reached)), 0, 1))
	if spare := p.MostHeads() - headCount; spare > 0 { // Every layer's byHead has one shape.
		byHead = graph.Concatenate([]*graph.Node{byHead, zeros(byHead, spare, count, size)}, 0)
	}
	byHead = graph.Transpose(graph.Reshape(byHead, p.MostHeads(), -1), 0, 1)
	return []*graph.Node{x, total, graph.Reshape(byHead, count, size, -1)}
}
