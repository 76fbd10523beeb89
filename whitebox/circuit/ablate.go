package circuit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/yat"
)

// To says what takes the place of an ablated part.
type To string

// What a part can be set to.
const (
	Zero    To = "zero"
	Mean    To = "mean"    // at that position, over the clean and corrupt prompts
	Corrupt To = "corrupt" // what it is after the pair's corrupt prompt
)

// An AblateRequest names parts to knock out together. A part with no position is knocked out
// at every position but the start token's.
type AblateRequest struct {
	Task  Task   `json:"task"`
	Heads []Head `json:"heads,omitempty"`
	Slots []Unit `json:"slots,omitempty"`
	// To is [Mean] unless set.
	To To `json:"to,omitempty"`
	// Pairs is the most to run; 100 unless set.
	Pairs int `json:"pairs,omitempty"`
}

// An Ablation is how the model does on a task's clean prompts without some parts.
type Ablation struct {
	Baseline
	Scored Scored `json:"scored"`
	To     To     `json:"to"`
	// Ablated is the mean logit difference, and AblatedAccuracy the share where that is positive.
	Ablated         float64 `json:"ablated"`
	AblatedAccuracy float64 `json:"ablated_accuracy"`
	// Effect is the share of the gap from clean to corrupt that is lost.
	Effect float64 `json:"effect"`
}

func (a *Ablation) String() string {
	return a.Scored.String() + fmt.Sprintf(
		"%s\nablated to %s, %.0f%% are right and the difference is %+.2f: %.0f%% of that gap is lost",
		a.Baseline, a.To, 100*a.AblatedAccuracy, a.Ablated, 100*a.Effect)
}

// Ablate runs a task's clean prompts with a set of heads and slots knocked out.
func Ablate(ctx context.Context, model *yat.Model, r AblateRequest) (*Ablation, error) {
	a := &Ablation{To: cmp.Or(r.To, Mean)}
	if !slices.Contains([]To{Zero, Mean, Corrupt}, a.To) {
		return nil, fmt.Errorf("can't ablate to %q; use zero, mean or corrupt", a.To)
	}
	s, err := sample(model, r.Task, cmp.Or(r.Pairs, manyPairs))
	if err != nil {
		return nil, err
	}
	a.Scored = s.scored()
	chosen, err := r.chosen(model, s.frame())
	if err != nil {
		return nil, err
	}
	a.Baseline, _, err = s.measure(ctx)
	if err != nil {
		return nil, err
	}
	sites := slices.Collect(maps.Keys(chosen))
	means := s.newMeans()
	chunks := s.chunks(1024)
	steps := &counter{report: progress.Of(ctx, "ablating"), total: len(chunks)}
	if a.To == Mean {
		steps.total *= 2
		for _, examples := range chunks {
			rows := slices.Concat(cleanRows(examples, nil), corruptRows(examples, nil))
			sums, err := model.Measure(ctx, yat.Experiment{Rows: rows, Readouts: means.readouts(rows, sites)})
			if err != nil {
				return nil, err
			}
			means.add(sites, sums)
			steps.add(1)
		}
	}
	var ablated []float64
	for _, examples := range chunks {
		measured, err := a.measure(ctx, model, examples, chosen, means)
		if err != nil {
			return nil, err
		}
		ablated = append(ablated, measured...)
		steps.add(1)
	}
	a.Ablated = stat.Mean(ablated, nil)
	a.AblatedAccuracy = accuracy(ablated)
	a.Effect = (a.Clean - a.Ablated) / (a.Clean - a.Corrupt)
	return a, nil
}

// A selection lists heads or slots by site, and then by position.
type selection map[yat.Site]map[int][]int

func (s selection) add(site yat.Site, position, index int) {
	if s[site] == nil {
		s[site] = map[int][]int{}
	}
	if !slices.Contains(s[site][position], index) {
		s[site][position] = append(s[site][position], index)
	}
}

func selectionOf(nodes []Node) selection {
	s := selection{}
	for _, n := range nodes {
		s.add(yat.Slots.At(n.Layer), n.Position, n.Slot)
	}
	return s
}

// replaced returns the edits that set the selection to the values given, or to
// zero where those are nil, in a row whose positions are lined up with the frame's.
func (s selection) replaced(
	f frame, row yat.Row, values func(site yat.Site, position int) []float32,
) (edits []yat.Edit) {
	for site, positions := range s {
		for position, only := range positions {
			if at := f.in(len(row.Tokens), position); at >= row.First() {
				edit := yat.Edit{Site: site, Position: at, Only: only, Scale: []float32{0}, Shift: values(site, at)}
				edits = append(edits, edit)
			}
		}
	}
	return edits
}

func (r AblateRequest) chosen(model *yat.Model, f frame) (selection, error) {
	if len(r.Heads)+len(r.Slots) == 0 {
		return nil, errors.New("there is nothing to ablate; name at least one head or slot")
	}
	chosen := selection{}
	add := func(site yat.Site, index int, position *int) error {
		if position != nil {
			chosen.add(site, *position, index)
			return bounds.Check("the position", *position, f.start, f.length-1)
		}
		for position := f.start; position < f.length; position++ {
			chosen.add(site, position, index)
		}
		return nil
	}
	for _, h := range r.Heads {
		err := cmp.Or(
			model.CheckLayer(h.Layer),
			bounds.Check("the head", h.Head, 0, model.Config().HeadsIn(h.Layer)-1),
			add(yat.Heads.At(h.Layer), h.Head, h.Position))
		if err != nil {
			return nil, err
		}
	}
	for _, u := range r.Slots {
		if err := cmp.Or(model.CheckSlot(u.Layer, u.Slot), add(yat.Slots.At(u.Layer), u.Slot, u.Position)); err != nil {
			return nil, err
		}
	}
	return chosen, nil
}

// measure returns the logit difference of each example's clean prompt, without the chosen parts.
func (a *Ablation) measure(
	ctx context.Context, model *yat.Model, examples []example, chosen selection, means taskMeans,
) ([]float64, error) {
	var rows []yat.Row
	measured := examples
	if a.To == Corrupt {
		rows = corruptRows(examples, nil)
		measured = slices.Concat(examples, examples)
	}
	for i, row := range cleanRows(examples, nil) {
		row.Edits = chosen.replaced(means.frame, row, func(site yat.Site, position int) []float32 {
			if a.To == Mean {
				return means.at(site, len(row.Tokens), position)
			}
			return nil
		})
		for n := 0; a.To == Corrupt && n < len(row.Edits); n++ {
			row.Edits[n].Scale = nil
			row.Edits[n].Copy = &yat.Source{Row: i}
		}
		rows = append(rows, row)
	}
	all, err := differences(ctx, model, rows, measured)
	if err != nil {
		return nil, err
	}
	return all[len(all)-len(examples):], nil
}
