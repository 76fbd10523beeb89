package circuit

import (
	"context"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// A Reading puts a node or a group into words.
type Reading struct {
	// Fires is the token that it fires on here, and Words are those that it clearly writes, with the sign that it has here.
	Fires lens.Words `json:"fires,omitempty"`
	Words lens.Words `json:"words,omitempty"`
	// Text has both, as [lens.Label] joins them.
	Text string `json:"label"`
}

// readSlots scores the tokens for each slot's departure from its mean, by node.
func (r *promptRun) readSlots(ctx context.Context, through lens.Lens, nodes []GraphNode) ([][]float32, error) {
	var values []lens.Vector
	for _, n := range nodes {
		if n.Kind == SlotNode {
			v := lens.ValueOf(r.Blocks, n.Layer, n.Slot)
			vec.Scale(v.Values, math.Copysign(1, n.Activation-n.Mean))
			values = append(values, v)
		}
	}
	scores, err := through.Tokens(ctx, r.model, values...)
	if nodes[0].Kind != SlotNode {
		scores = slices.Insert(scores, 0, nil)
	}
	return scores, err
}

// reading puts scores into words, beside the token at a position if that fires anything.
func (g *AttributionGraph) reading(model *yat.Model, position int, fired bool, scores []float32, unit float64) (r Reading) {
	if r.Words = lens.Clear(model, scores, unit, 3); fired {
		r.Fires = r.Fires.With(g.Tokens[position].Token)
	}
	r.Text = lens.Label(r.Fires, r.Words)
	return r
}

// fired reports whether a slot is further from 0 than usual. Any other counts by being quiet, or as a bias.
func (n GraphNode) fired() bool { return math.Abs(n.Activation) > 2*math.Abs(n.Mean) }
