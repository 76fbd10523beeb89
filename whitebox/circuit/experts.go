package circuit

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A LeadingExpert is the expert, at one position, whose nodes do most for a graph's target.
type LeadingExpert struct {
	Layer    int     `json:"layer"`
	Expert   int     `json:"expert"`
	Position int     `json:"position"`
	Score    float64 `json:"score"` // the sum of its nodes'
	// Off is what [Check.Before] becomes in a real run with the expert switched off there.
	Off float64 `json:"off"`
	// Others is its control: the same for each of the token's other experts in that layer, the heaviest first.
	Others []float64 `json:"others"`
}

// leadingExpert finds and tests that expert. It returns nil if no expert helps the target.
func (r *promptRun) leadingExpert(ctx context.Context, nodes []Node) (*LeadingExpert, error) {
	if !r.Config.Routing.Routed() {
		return nil, nil
	}
	routers := yat.Pass{Rows: []yat.Row{r.row()}, Record: everyLayer(r.layers(), nn.Router)}
	scores, err := r.model.Run(ctx, routers)
	if err != nil {
		return nil, err
	}
	chosen := func(layer, position int) (experts []int) {
		for _, choice := range r.Config.Routing.Choose(scores[nn.Router.At(layer)][0].Row(position - r.first)) {
			experts = append(experts, choice.Expert)
		}
		return experts
	}
	// An expert that was not chosen can have a score too, for being quieter than usual, but it can't be switched off.
	experts := slices.DeleteFunc(byExpert(r.Config, nodes), func(e LeadingExpert) bool {
		return e.Score <= 0 || !slices.Contains(chosen(e.Layer, e.Position), e.Expert)
	})
	if len(experts) == 0 {
		return nil, nil
	}
	lead := slices.MaxFunc(experts, func(a, b LeadingExpert) int { return cmp.Compare(a.Score, b.Score) })

	taken := chosen(lead.Layer, lead.Position)
	lead.Others = []float64{}
	var rows []yat.Row
	for _, expert := range taken {
		off := yat.Edit{Site: yat.Slots.At(lead.Layer), Position: lead.Position, Scale: []float32{0}}
		off.Only = r.Config.SlotsOf(expert)
		rows = append(rows, r.row(off))
	}
	outcomes, err := r.measure(ctx, rows)
	for i, outcome := range outcomes {
		if taken[i] == lead.Expert {
			lead.Off = outcome.reported
		} else {
			lead.Others = append(lead.Others, outcome.reported)
		}
	}
	return &lead, err
}

// byExpert sums the nodes' scores for each expert at each position.
func byExpert(config yat.Config, nodes []Node) (sums []LeadingExpert) {
	for _, n := range nodes {
		expert := config.ExpertOf(n.Slot)
		if expert == nil {
			continue
		}
		i := slices.IndexFunc(sums, func(e LeadingExpert) bool {
			return e.Layer == n.Layer && e.Expert == *expert && e.Position == n.Position
		})
		if i < 0 {
			i = len(sums)
			sums = append(sums, LeadingExpert{Layer: n.Layer, Expert: *expert, Position: n.Position})
		}
		sums[i].Score += n.Score
	}
	return sums
}

// expertSummary continues the lines of [AttributionGraph.Summary].
func (g *AttributionGraph) expertSummary() string {
	e := g.Expert
	if e == nil {
		return ""
	}
	text := fmt.Sprintf("\nexpert %d of layer %d, at %q, does most for it; with an expert really switched off there"+
		"\n  %-9.3g without that one", e.Expert, e.Layer, g.Tokens[e.Position].Token, e.Off)
	if len(e.Others) > 0 {
		text += fmt.Sprintf("\n  %-9.3g without another of the token's, on average", stat.Mean(e.Others, nil))
	}
	return text
}
