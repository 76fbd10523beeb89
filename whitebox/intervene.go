package whitebox

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Spot is a site at one position. Only, unless nil, confines it to some heads or slots.
type Spot struct {
	yat.Site
	Position int
	Only     []int
}

// An Intervention is an experiment in activation patching. Source and the Targets have the same length, and end with
// all of Answer but its last token.
type Intervention struct {
	Source  yat.Row
	Targets []yat.Row
	// Each of Restore is a set of spots whose vectors go from Source's run into each target's.
	Restore [][]Spot
	Answer  []int32
}

// Outcomes are the probability of the answer in each run, as a mean over the targets.
type Outcomes struct {
	Source   float64   `json:"source"`
	Target   float64   `json:"target"`
	Restored []float64 `json:"restored"`
}

// Intervene runs an intervention. Each set of spots starts at the first layer and position that it can change.
func Intervene(ctx context.Context, model *yat.Model, p Intervention) (*Outcomes, error) {
	const mostRows = 1 << 14 // in one experiment
	if err := p.check(model); err != nil {
		return nil, err
	}
	var effective []int
	for i, spots := range p.Restore {
		if slices.ContainsFunc(spots, func(spot Spot) bool { return p.reachesAnswer(model, spot) }) {
			effective = append(effective, i)
		}
	}
	targets := len(p.Targets)
	report := progress.Of(ctx, "restoring")
	outcomes := &Outcomes{}
	restored := map[int]float64{}
	for done := 0; done == 0 || done < len(effective); {
		some := effective[done:min(done+max(mostRows/targets, 1), len(effective))]
		e := p.experiment(model, some)
		e.Progress = func(rows, all int) { report(done+rows*len(some)/all, len(effective)) }
		losses, err := model.Measure(ctx, e)
		if err != nil {
			return nil, err
		}
		var probabilities []float64
		for loss := range slices.Chunk(losses[0].Values(), len(p.Answer)) {
			probabilities = append(probabilities, math.Exp(-vec.Sum(loss)))
		}
		mean := func(set int) float64 { return stat.Mean(probabilities[1+set*targets:][:targets], nil) }
		outcomes.Source = probabilities[0]
		outcomes.Target = mean(0)
		for n, i := range some {
			restored[i] = mean(1 + n)
		}
		done += max(len(some), 1)
	}
	outcomes.Restored = slices.Repeat([]float64{outcomes.Target}, len(p.Restore))
	for i, probability := range restored {
		outcomes.Restored[i] = probability
	}
	return outcomes, nil
}

func (p Intervention) check(model *yat.Model) error {
	length := len(p.Source.Tokens)
	wrongLength := func(row yat.Row) bool { return len(row.Tokens) != length }
	if len(p.Targets) == 0 || slices.ContainsFunc(p.Targets, wrongLength) {
		return fmt.Errorf("patching needs one target or more, each with the source's %d tokens", length)
	}
	for _, spot := range slices.Concat(p.Restore...) {
		if err := model.CheckSite(spot.Site); err != nil {
			return err
		}
		if err := bounds.Check("a spot's position", spot.Position, 0, length-1); err != nil {
			return err
		}
	}
	return bounds.Check("the number of tokens in the answer", len(p.Answer), 1, length)
}

// reachesAnswer is false where no attention is left to carry a change to the positions that are scored.
func (p Intervention) reachesAnswer(model *yat.Model, spot Spot) bool {
	attendedTo := spot.Kind == yat.Input || slices.Contains(model.PastSites(spot.Layer), spot.Site)
	return spot.Layer < model.LastLayer() || attendedTo || spot.Position >= len(p.Source.Tokens)-len(p.Answer)
}

// experiment has a row for the source, one for each target, and then one for each target under each set of spots.
func (p Intervention) experiment(model *yat.Model, sets []int) yat.Experiment {
	rows := append([]yat.Row{p.Source}, p.Targets...)
	source := &yat.Source{Row: 0}
	for _, set := range sets {
		for _, row := range p.Targets {
			row.Edits = slices.Clip(row.Edits)
			for _, spot := range p.Restore[set] {
				edit := yat.Edit{Site: spot.Site, Position: spot.Position, Only: spot.Only, Copy: source}
				row.Edits = append(row.Edits, edit)
			}
			rows = append(rows, row)
		}
	}
	loss := model.LossOf(rows, slices.Repeat([][]int32{p.Answer}, len(rows)))
	return yat.Experiment{Rows: rows, Readouts: []yat.Readout{loss}}
}
