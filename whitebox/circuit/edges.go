package circuit

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat"
)

// allEdges are a graph's edges before any is dropped. They are on the device.
type allEdges struct {
	*linearCopy
	batches []*sourceBatch
	// weights is [N + T, N], by source and then by target.
	weights *yat.Tensor
	// rest has what enters each node from the other slots and from the constants, [N, 2].
	rest *yat.Tensor
}

// findEdges finds the edge into each node from each.
func (r *promptRun) findEdges(ctx context.Context, nodes []GraphNode) (*allEdges, error) {
	linear, err := r.linearise(ctx, nodes)
	if err != nil {
		return nil, err
	}
	rest, patterns, err := linear.carryRest(ctx)
	if err != nil {
		return nil, err
	}
	batches, err := linear.carrySources(ctx, patterns)
	if err != nil {
		return nil, err
	}
	e := &allEdges{linearCopy: linear, batches: batches, weights: linear.direct, rest: rest}
	for _, b := range batches {
		if e.weights, err = yat.ApplyOne(r.model, addProgram{}, e.weights, b.total); err != nil {
			return nil, err
		}
	}
	return e, nil
}

type addProgram struct{}

func (addProgram) Build(in *ops.Inputs) []*graph.Node {
	return []*graph.Node{graph.Add(in.Next(), in.Next())}
}

// addEdges adds the edges that are kept. The others go to the remainders.
func (g *AttributionGraph) addEdges(ctx context.Context, run *promptRun) error {
	all, err := run.findEdges(ctx, g.Nodes)
	if err != nil {
		return err
	}
	pruned, err := yat.Apply(run.model, pruneProgram{}, all.weights, all.rest)
	if err != nil {
		return err
	}
	kept, remainders, count := pruned[0], pruned[1], int(pruned[2].Values()[0])
	into, err := all.list(kept, count)
	if err != nil {
		return err
	}
	g.Edges = []Edge{}
	for target := range g.Nodes {
		n := &g.Nodes[target]
		if n.Kind != SlotNode && n.Kind != LogitNode {
			continue
		}
		n.Remainder, n.Constant = float64(remainders.Row(target)[0]), float64(remainders.Row(target)[1])
		sum := n.Remainder
		for _, edge := range into[target] {
			sum += edge.Weight
		}
		g.Edges = append(g.Edges, into[target]...)
		g.Error = max(g.Error, math.Abs(sum-n.Activation)/max(math.Abs(n.Activation), 1))
	}
	return nil
}

// A pruneProgram keeps the edges that are 1% of all that enters their target, and the one that is most of that from
// each source. It takes the weights and the rest. It gives the weights that are kept, each node's remainder and
// constant [N, 2], and the number of edges.
type pruneProgram struct{}

func (pruneProgram) Build(in *ops.Inputs) []*graph.Node {
	const leastShare, rounding = 0.01, 1e-6
	weights, rest := in.Next(), in.Next()
	sizes := graph.Abs(weights)
	shares := graph.Div(sizes, graph.MaxScalar(graph.ReduceAndKeep(sizes, graph.ReduceSum, 0), 1e-30))
	// A compiler may compute a share twice, and round it in two ways.
	best := graph.MulScalar(graph.ReduceAndKeep(shares, graph.ReduceMax, 1), 1-rounding)
	kept := graph.Mul(weights, floats32(graph.GreaterOrEqual(shares, graph.MinScalar(best, leastShare))))
	remainders := graph.Add(graph.ReduceSum(graph.Sub(weights, kept), 0), graph.ReduceSum(rest, 1))
	constants := graph.SliceAxis(rest, 1, graph.AxisElem(1))
	return []*graph.Node{
		kept,
		graph.Concatenate([]*graph.Node{column(remainders), constants}, 1),
		graph.ReduceAllSum(graph.Abs(graph.Sign(kept))),
	}
}

// list fetches so many kept edges, and returns those into each node, the largest first.
func (e *allEdges) list(kept *yat.Tensor, count int) (into map[int][]Edge, err error) {
	const fewest = 256
	listed, err := yat.ApplyOne(e.model, listProgram{min(powerOfTwo(max(count, fewest)), kept.Size())}, kept, e.direct)
	if err != nil {
		return nil, err
	}
	heads, err := e.bestHeads(listed)
	if err != nil {
		return nil, err
	}
	sources := map[int]GraphNode{}
	for i, n := range e.nodes {
		sources[e.sourceOf(i)] = n
	}
	into = map[int][]Edge{}
	for i, row := range listed.AllRows()[:count] {
		source, target := int(row[0])/e.table.Rows(), int(row[0])%e.table.Rows()
		edge := edgeBetween(sources[source], e.nodes[target], float64(row[1]))
		edge.Direct = float64(row[2])
		edge.Heads = e.carriers(heads.Row(i))
		into[target] = append(into[target], edge)
	}
	return into, nil
}

func edgeBetween(source, target GraphNode, weight float64) Edge {
	effect := weight * target.Score / cmp.Or(target.Activation-target.Mean, 1)
	if source.Kind == SlotNode {
		effect *= 1 - source.Mean/source.Activation
	}
	return Edge{Source: source.ID, Target: target.ID, Weight: weight, Effect: effect}
}

// A listProgram takes the kept weights and their direct parts. It gives a row for each of so many edges, the largest
// first: its index in those matrices, its weight and its direct part.
type listProgram struct{ count int }

func (p listProgram) Build(in *ops.Inputs) []*graph.Node {
	kept, direct := graph.Reshape(in.Next(), -1, 1), graph.Reshape(in.Next(), -1, 1)
	_, indices := ops.Top(graph.Reshape(graph.Abs(kept), 1, -1), p.count)
	indices = graph.Reshape(indices, -1)
	columns := []*graph.Node{column(indices), ops.RowsAt(kept, indices), ops.RowsAt(direct, indices)}
	return []*graph.Node{graph.Concatenate(columns, 1)}
}

// bestHeads returns a row for each listed edge: the parts that its three best heads deliver, and then those heads.
func (e *allEdges) bestHeads(listed *yat.Tensor) (*yat.Tensor, error) {
	var byHead []*yat.Tensor
	for _, b := range e.batches {
		var err error
		inputs := slices.Concat([]*yat.Tensor{listed, b.table}, b.byHead, byHead)
		if byHead, err = yat.Apply(e.model, headsProgram{len(b.byHead)}, inputs...); err != nil {
			return nil, err
		}
	}
	return yat.ApplyOne(e.model, bestHeadsProgram{}, byHead[0])
}

// A headsProgram takes the listed edges, a batch's table, its byHead for so many layers, and any output for the earlier
// batches. It gives that with a row filled in for each edge from the batch, which has the part of every head.
type headsProgram struct{ layers int }

func (p headsProgram) Build(in *ops.Inputs) []*graph.Node {
	indices, table, layers := integers(in.Next())[0], integers(in.Next()), in.Nodes(p.layers)
	targets, size, heads := layers[0].Shape().Dim(0), layers[0].Shape().Dim(1), layers[0].Shape().Dim(2)
	sources := graph.InsertAxes(graph.DivScalar(indices, targets), -1)
	matches := floats32(graph.Equal(sources, graph.InsertAxes(table[3], 0))) // [edges, S]
	rows := graph.Add(graph.MulScalar(graph.ModScalar(indices, targets), size), graph.ArgMax(matches, -1))
	for i, byHead := range layers {
		layers[i] = ops.RowsAt(graph.Reshape(byHead, -1, heads), rows)
	}
	parts := graph.Mul(graph.Concatenate(layers, 1), graph.ReduceAndKeep(matches, graph.ReduceMax, -1))
	if len(*in) > 0 {
		parts = graph.Add(parts, in.Next())
	}
	return []*graph.Node{parts}
}

type bestHeadsProgram struct{}

func (bestHeadsProgram) Build(in *ops.Inputs) []*graph.Node {
	const most = 3
	parts := in.Next()
	_, heads := ops.Top(graph.Abs(parts), min(most, parts.Shape().Dim(1)))
	return []*graph.Node{graph.Concatenate([]*graph.Node{ops.PickInRows(parts, heads), floats32(heads)}, 1)}
}

// carriers reads a row of [allEdges.bestHeads]. Heads are numbered straight through the layers there.
func (e *allEdges) carriers(row []float32) (carriers []Carrier) {
	parts, heads := row[:len(row)/2], row[len(row)/2:]
	each := e.Config.MostHeads()
	for i, part := range parts {
		if head := int(heads[i]); part != 0 {
			carriers = append(carriers, Carrier{head / each, head % each, float64(part)})
		}
	}
	return carriers
}
