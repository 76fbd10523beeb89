package circuit

import (
	"fmt"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Leftovers are what a transcoded FFN writes beside the transcoder's slots: the skip, and the error.

var leftoverKinds = []Kind{SkipNode, ErrorNode}

func (n GraphNode) isLeftover() bool { return slices.Contains(leftoverKinds, n.Kind) }

// transcoder is the last memory to stand in for a layer's FFN, or nil.
func (r *promptRun) transcoder(layer int) *nn.Located {
	for _, m := range slices.Backward(r.Blocks[layer].Located()) {
		if m.Splice == nn.ForFFN {
			return &m
		}
	}
	return nil
}

// transcodedLayers lists the layers below the target that have a transcoder.
func (r *promptRun) transcodedLayers() (layers []int) {
	for layer := range r.target.Layer {
		if r.transcoder(layer) != nil {
			layers = append(layers, layer)
		}
	}
	return layers
}

// replacedSlots counts a layer's first slots, which a transcoder stands in for. They are no nodes.
func (r *promptRun) replacedSlots(layer int) int {
	if r.transcoder(layer) == nil {
		return 0
	}
	return r.Config.Slots
}

// largestLeftovers are few enough to be drawn beside the groups. The others go to the remainders.
// It keeps what all of them write in the run.
func (r *promptRun) largestLeftovers() (nodes []GraphNode, err error) {
	const ofEachKind = 4
	best := []ranking{{size: ofEachKind}, {size: ofEachKind}}
	r.leftovers = map[int]*yat.Tensor{}
	for _, layer := range r.transcodedLayers() {
		layout, inputs := r.frozenLayer(layer)
		site := yat.FFNOutput.At(layer)
		inputs = append(inputs, r.recorded[site], r.gradients[site])
		outputs, err := yat.Apply(r.model, leftoverProgram{layout, r.transcoder(layer).Index}, inputs...)
		if err != nil {
			return nil, err
		}
		r.leftovers[layer] = outputs[0]
		for kind, scores := range outputs[1].AllRows() {
			for position := r.start; position < len(r.tokens); position++ {
				if score := scores[position-r.first]; score != 0 {
					best[kind].offer(Node{Layer: layer, Position: position, Score: float64(score)})
				}
			}
		}
	}
	for i, kind := range leftoverKinds {
		for _, n := range best[i].best() {
			nodes = append(nodes, GraphNode{Kind: kind, Node: n})
		}
	}
	return nodes, nil
}

// A leftoverProgram takes a frozen layer, its FFN's output and the gradient there. It gives what each kind of leftover
// writes at each position, [2·T, D], and their scores, [2, T].
type leftoverProgram struct {
	nn.Layout
	memory int
}

func (p leftoverProgram) Build(in *ops.Inputs) []*graph.Node {
	layer := p.Freeze(in)
	skipped, missed := layer.Leftovers(layer.Block.Located()[p.memory], in.Next())
	both := graph.Stack([]*graph.Node{skipped, missed}, 0)
	scores := graph.ReduceSum(graph.Mul(both, graph.InsertAxes(in.Next(), 0)), -1)
	return []*graph.Node{graph.Reshape(both, -1, p.Width), scores}
}

// withLeftover returns the nodes' writes [N, D] with that of one leftover put in its row.
func (r *promptRun) withLeftover(writes *yat.Tensor, row int, n GraphNode) (*yat.Tensor, error) {
	from := slices.Index(leftoverKinds, n.Kind)*r.length + n.Position - r.first
	return yat.ApplyOne(r.model, addRowProgram{}, writes, r.leftovers[n.Layer], numbers(row, from))
}

// An addRowProgram takes two matrices and an index into each, and adds the second's row to the first's.
type addRowProgram struct{}

func (addRowProgram) Build(in *ops.Inputs) []*graph.Node {
	to, from, indices := in.Next(), in.Next(), integers(in.Next())
	return []*graph.Node{addedAt(to, graph.Reshape(indices[0], 1), ops.RowsAt(from, graph.Reshape(indices[1], 1)))}
}

func (g *AttributionGraph) leftovers() (text string) {
	for _, n := range g.Nodes {
		if n.isLeftover() {
			text += fmt.Sprintf("\n%+7.2f from the %s", n.Score, n.Label())
		}
	}
	if text == "" {
		return ""
	}
	return "\n\nbeside the slots" + text
}
