package circuit

import (
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Leftovers are what a transcoded FFN writes beside the transcoder's slots: the skip, and the error.

func (n GraphNode) isLeftover() bool { return n.Kind == SkipNode || n.Kind == ErrorNode }

// transcoder is the last memory to stand in for a layer's FFN, or nil.
func (r *promptRun) transcoder(layer int) *nn.Located {
	for _, m := range slices.Backward(r.Blocks[layer].Located()) {
		if m.Splice == nn.ForFFN {
			return &m
		}
	}
	return nil
}

// replacedSlots counts a layer's first slots, which a transcoder stands in for. They are no nodes.
func (r *promptRun) replacedSlots(layer int) int {
	if r.transcoder(layer) == nil {
		return 0
	}
	return r.Config.Slots
}

// leftover is what a skip or an error writes, or nil if the layer has none.
func (r *promptRun) leftover(kind Kind, n Node) (vector []float32) {
	m := r.transcoder(n.Layer)
	if m == nil || kind == ErrorNode && m.Decoder == nil {
		return nil
	}
	if m.Skip != nil {
		vector = m.Skipped(r.readBy(n.Layer, *m, n.Position))
	}
	if kind == SkipNode {
		return vector
	}
	missing := slices.Clone(r.at(yat.FFNOutput.At(n.Layer), n.Position))
	if m.Skip != nil {
		vec.AddScaled(missing, -1, vector)
	}
	if m.Bias != nil {
		vec.AddScaled(missing, -1, m.Bias.Values())
	}
	for slot, activation := range r.at(yat.Slots.At(n.Layer), n.Position)[m.First:][:m.Slots()] {
		if activation != 0 {
			vec.AddScaled(missing, -float64(activation), m.Values.Row(slot))
		}
	}
	return missing
}

// largestLeftovers are few enough to be drawn beside the groups. The others go to the remainders.
func (r *promptRun) largestLeftovers(kind Kind) []Node {
	top := ranking{size: 4}
	for layer := range r.target.Layer {
		for position := r.start; position < len(r.tokens); position++ {
			n := Node{Layer: layer, Position: position}
			if vector := r.leftover(kind, n); vector != nil {
				n.Score = vec.Dot(vector, r.Gradients[yat.FFNOutput.At(layer)][0].Row(position))
			}
			if n.Score != 0 {
				top.offer(n)
			}
		}
	}
	return top.best()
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
