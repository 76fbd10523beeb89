package circuit

import (
	"cmp"
	"math"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat"
)

// addNodes adds the target, so many slots, any skips and errors, and the embeddings.
func (g *AttributionGraph) addNodes(run *promptRun, count int) error {
	slots, targetMean, err := run.bestSlots(count)
	if err != nil {
		return err
	}
	leftovers, err := run.largestLeftovers()
	if err != nil {
		return err
	}
	target := GraphNode{Kind: SlotNode, Node: run.target, Activation: run.value, Mean: targetMean}
	if run.answer != nil {
		target.Kind = LogitNode
		target.Token = run.answer.Token
	}
	target.Score = run.targetSign() * (target.Activation - target.Mean)
	g.Nodes = slices.Concat([]GraphNode{target}, slots, leftovers)
	for position := run.start; position < len(run.tokens); position++ {
		score := float64(run.embeddingScores.Values()[position-run.first])
		g.Nodes = append(g.Nodes, GraphNode{Kind: EmbeddingNode, Layer: -1, Position: position, Score: score})
	}
	for i := range g.Nodes {
		n := &g.Nodes[i]
		if n.Kind != LogitNode {
			n.Token = g.Tokens[n.Position]
		}
		if n.Kind == SlotNode {
			n.Expert = run.Config.ExpertOf(n.Slot)
		}
		n.ID = n.id(n.feature())
	}
	return nil
}

// bestSlots returns at most so many slots, by the size of their scores, and the mean of a target that is a slot.
func (r *promptRun) bestSlots(count int) (slots []GraphNode, targetMean float64, err error) {
	var best []*yat.Tensor
	for layer := range r.layers() {
		site, targetSlot := yat.Slots.At(layer), none
		if layer == r.target.Layer {
			targetSlot = r.target.Slot
		}
		limits := numbers(layer, r.start-r.first, r.target.Position-r.first, r.replacedSlots(layer), targetSlot)
		inputs := []*yat.Tensor{r.recorded[site], r.gradients[site], r.means[layer], limits}
		best, err = yat.Apply(r.model, chooseProgram{count}, append(inputs, best[:min(len(best), 1)]...)...)
		if err != nil {
			return nil, 0, err
		}
	}
	for _, row := range best[0].AllRows() {
		n := Node{Layer: int(row[1]), Position: r.first + int(row[2]), Slot: int(row[3]), Score: float64(row[4])}
		if n.Score != 0 {
			activation, mean := float64(row[5]), float64(row[6])
			slots = append(slots, GraphNode{Kind: SlotNode, Node: n, Activation: activation, Mean: mean})
		}
	}
	slices.SortStableFunc(slots, func(a, b GraphNode) int { return cmp.Compare(math.Abs(b.Score), math.Abs(a.Score)) })
	if r.answer == nil {
		targetMean = float64(best[1].Values()[0])
	}
	return slots, targetMean, nil
}

// A chooseProgram scores a layer's slots, and merges the best with those of the layers before. As in [spreadOut], a
// slot's priority is the size of its score over the root of its rank in its layer and position.
//
// Its inputs are the activations and their gradients, each [T, U]; the means [1, U]; the layer, the first and last
// positions, the first slot and the target's slot; and any earlier choice. Its outputs are the choice and the target's
// mean. A choice has a row for each slot: its priority, layer, position, number, score, activation and mean.
type chooseProgram struct{ count int }

func (p chooseProgram) Build(in *ops.Inputs) []*graph.Node {
	activations, gradients, means, limits := in.Next(), in.Next(), in.Next(), integers(in.Next())
	layer, first, last, firstSlot, targetSlot := limits[0], limits[1], limits[2], limits[3], limits[4]
	length, width := activations.Shape().Dim(0), activations.Shape().Dim(1)

	positions, slots := countTo(means, length), countTo(means, width)
	inPrompt := column(graph.And(graph.GreaterOrEqual(positions, first), graph.LessOrEqual(positions, last)))
	allowed := graph.And(graph.GreaterOrEqual(slots, firstSlot), graph.NotEqual(slots, targetSlot))
	scores := graph.Mul(graph.Sub(activations, means), gradients)
	scores = graph.Mul(graph.Mul(scores, inPrompt), graph.InsertAxes(floats32(allowed), 0))
	// A silent slot has no edges, whatever its silence does.
	scores = graph.Mul(scores, graph.Abs(graph.Sign(activations)))

	count := min(p.count, length*width)
	sizes, indices := ops.Top(graph.Reshape(graph.Abs(scores), 1, -1), count)
	indices = graph.Reshape(indices, -1)
	positions, slots = graph.DivScalar(indices, width), graph.ModScalar(indices, width)
	together := graph.Equal(graph.InsertAxes(positions, -1), graph.InsertAxes(positions, 0))
	order := countTo(means, count)
	ahead := graph.GreaterOrEqual(graph.InsertAxes(order, -1), graph.InsertAxes(order, 0))
	ranks := graph.ReduceAndKeep(floats32(graph.And(together, ahead)), graph.ReduceSum, 1)

	entries := func(matrix, indices *graph.Node) *graph.Node {
		return ops.RowsAt(graph.Reshape(matrix, -1, 1), indices)
	}
	choice := graph.Concatenate([]*graph.Node{
		graph.Mul(graph.Reshape(sizes, -1, 1), graph.Rsqrt(ranks)),
		column(graph.BroadcastToDims(layer, count)), column(positions), column(slots),
		entries(scores, indices), entries(activations, indices), entries(means, slots),
	}, 1)
	if len(*in) > 0 {
		choice = graph.Concatenate([]*graph.Node{in.Next(), choice}, 0)
	}
	priorities := graph.Reshape(graph.SliceAxis(choice, 1, graph.AxisElem(0)), 1, -1)
	_, best := ops.Top(priorities, min(p.count, choice.Shape().Dim(0)))
	targetMean := entries(means, graph.Reshape(graph.MaxScalar(targetSlot, 0), 1))
	return []*graph.Node{ops.RowsAt(choice, graph.Reshape(best, -1)), targetMean}
}
