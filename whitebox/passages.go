package whitebox

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/prototype"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A RefitCheck says how much of an [Explanation] its passages are.
type RefitCheck struct {
	// Without is the token's probability in a real run with all the shown slots removed at the position.
	// Others is its mean over a few runs, each without as many of the refit's other slots that fire there.
	Without float64 `json:"without"`
	Others  float64 `json:"others"`
	// Slots, Skip and Error are the parts of the logit from all the refit's slots, its linear skip and what it
	// leaves unexplained.
	Slots float64 `json:"slots"`
	Skip  float64 `json:"skip"`
	Error float64 `json:"error"`
}

func (e *Explanation) cited() string {
	c := e.Refit
	table := ", and here looks like these passages\n     part  slot             without  passage\n" + show.Lines(
		e.Slots,
	)
	check := fmt.Sprintf("really removing all %d leaves %#.3g; removing as many others that fire leaves %#.3g",
		len(e.Slots), c.Without, c.Others)
	shares := fmt.Sprintf("of the logit's %+.2f, these add %+.2f, the refit's other slots %+.2f, "+
		"its linear skip %+.2f, what it leaves unexplained %+.2f, and all else %+.2f",
		e.Total, e.Shown, c.Slots-e.Shown, c.Skip, c.Error, e.Total-c.Slots-c.Skip-c.Error)
	return table + "\n" + check + "\n" + shares
}

// cite fills in the slots of refits that do most for the token, by all paths.
func (e *Explanation) cite(ctx context.Context, model *yat.Model, r ExampleRequest, a *Attribution) error {
	e.Refit = &RefitCheck{}
	blocks, refitted := model.Weights().Blocks, map[int]bool{}
	var firing []Part
	for _, part := range a.Parts { // A memory's skip and error follow its slots.
		switch {
		case part.Source == FromSlot:
			m, _ := blocks[part.Layer].Locate(part.Index)
			refitted[part.Layer] = m.Kind == nn.Prototype
			if refitted[part.Layer] && part.Activation != 0 {
				firing = append(firing, part)
				e.Refit.Slots += part.Value
			}
		case part.Source == FromSkip && refitted[part.Layer]:
			e.Refit.Skip += part.Value
		case part.Source == FromError && refitted[part.Layer]:
			e.Refit.Error += part.Value
		}
	}
	row, err := lastStep(ctx, model, r.Query)
	if err != nil {
		return err
	}
	if err := rank(ctx, model, row, a, firing); err != nil {
		return err
	}
	shown := min(cmp.Or(r.Top, 5), len(firing))
	cited, others := firing[:shown], firing[shown:]

	const draws = 8
	removals := append(slices.Collect(slices.Chunk(cited, 1)), cited)
	rng := rand.New(rand.NewPCG(0, 0))
	for range draws {
		rng.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
		removals = append(removals, slices.Clone(others[:min(shown, len(others))]))
	}
	left, err := without(ctx, model, row, a.TokenID, removals)
	if err != nil {
		return err
	}
	e.Refit.Without, e.Refit.Others = left[shown], stat.Mean(left[shown+1:], nil)
	passages := map[int]map[int]*prototype.Prototype{}
	for i, part := range cited {
		if passages[part.Layer] == nil {
			passages[part.Layer] = prototype.Passages(model, part.Layer)
		}
		e.Slots = append(e.Slots, Exemplar{part, passages[part.Layer][part.Index], &left[i]})
		e.Shown += part.Value
	}
	return nil
}

// lastStep is a query's row with all but its last token in its past, since nothing is changed there.
func lastStep(ctx context.Context, model *yat.Model, q Query) (yat.Row, error) {
	row, _, err := q.Row(model)
	last := len(row.Tokens) - 1
	if err != nil || last == 0 {
		return row, err
	}
	recording, err := model.Run(ctx, yat.Pass{Rows: []yat.Row{row}, Record: model.PastSites(0)})
	if err != nil {
		return row, err
	}
	row.Past = recording.Past(0, last)
	row.Edits = slices.DeleteFunc(slices.Clone(row.Edits), func(e yat.Edit) bool {
		return e.Position != yat.Everywhere && e.Position < last
	})
	return row, nil
}

// rank sorts slots by what the token's log-probability, or its lead over a rival, would lose without them, to first
// order. A slot's part is a poor guide to that: it leaves out what other tokens gain, and all that later layers do.
func rank(ctx context.Context, model *yat.Model, row yat.Row, a *Attribution, slots []Part) error {
	if len(slots) == 0 {
		return nil
	}
	rows := []yat.Row{row}
	last := nn.LastOf(rows)
	shortfall := nn.Loss([]int32{a.TokenID})
	if a.VersusID != nil {
		shortfall = nn.Weighted([]map[int32]float64{{a.TokenID: -1, *a.VersusID: 1}})
	}
	readouts := []yat.Readout{{Site: model.Output(), Of: nn.Logits, At: last, Reduce: shortfall, Metric: true}}
	readoutOf := map[int]int{} // by layer
	for _, slot := range slots {
		if readoutOf[slot.Layer] == 0 {
			readoutOf[slot.Layer] = len(readouts)
			readouts = append(readouts, yat.Readout{Site: yat.Slots.At(slot.Layer), Of: nn.Gradients, At: last})
		}
	}
	gradients, err := model.Measure(ctx, yat.Experiment{Rows: rows, Readouts: readouts})
	if err != nil {
		return err
	}
	effect := func(p Part) float64 { return -p.Activation * float64(gradients[readoutOf[p.Layer]].Values()[p.Index]) }
	slices.SortStableFunc(slots, func(p, q Part) int { return cmp.Compare(effect(q), effect(p)) })
	return nil
}

// without returns a token's probability with each set of slots removed at the row's last position.
func without(
	ctx context.Context,
	model *yat.Model,
	row yat.Row,
	token int32,
	removals [][]Part,
) (probabilities []float64, _ error) {
	rows := slices.Repeat([]yat.Row{row}, len(removals))
	for i, parts := range removals {
		for _, part := range parts {
			edit := yat.Edit{
				Site:     yat.Slots.At(part.Layer),
				Position: len(row.Tokens) - 1,
				Only:     []int{part.Index},
				Scale:    []float32{0},
			}
			rows[i].Edits = append(slices.Clip(rows[i].Edits), edit)
		}
	}
	logits, err := model.NextLogits(ctx, rows...)
	if err != nil {
		return nil, err
	}
	for _, next := range logits.AllRows() {
		probabilities = append(probabilities, vec.Softmax(next, 1)[token])
	}
	return probabilities, nil
}
