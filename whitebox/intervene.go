package whitebox

import (
	"gonum.org/v1/gonum/stat"

	"context"
	"fmt"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/patching"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Spot is a site at one position.
type Spot = patching.Spot

// An Intervention is an experiment in activation patching. Source and the Targets have the
// same length, and end with all of Answer but its last token.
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

// Intervene runs an experiment. Each set of spots starts at the first layer that it can
// change, with the others that start there, and one that changes nothing is not run.
func Intervene(ctx context.Context, model *yat.Model, p Intervention) (*Outcomes, error) {
	length, targets := len(p.Source.Tokens), len(p.Targets)
	if targets == 0 || slices.ContainsFunc(p.Targets, func(row yat.Row) bool { return len(row.Tokens) != length }) {
		return nil, fmt.Errorf("patching needs one target or more, each with the source's %d tokens", length)
	}
	e := patching.Experiment{Rows: append(slices.Clone(p.Targets), p.Source), Read: len(p.Answer)}
	for _, spots := range p.Restore {
		for _, spot := range spots {
			if err := bounds.Check("a spot's position", spot.Position, 0, length-1); err != nil {
				return nil, err
			}
		}
		for target := range targets {
			e.Trials = append(e.Trials, patching.Trial{Source: targets, Target: target, Spots: slices.Clone(spots)})
		}
	}
	probabilities := func(recording yat.Recording) (all []float64, err error) {
		outputs := recording[model.Output()]
		scores, err := model.Score(ctx, outputs, slices.Repeat([][]int32{p.Answer}, len(outputs)))
		for _, score := range scores {
			all = append(all, math.Exp(-vec.Sum(score.Loss)))
		}
		return all, err
	}
	measured := map[int]float64{}
	recording, err := e.Run(ctx, model, func(pass yat.Pass, trials []int) error {
		pass.Record, pass.LastOnly = []yat.Site{model.Output()}, len(p.Answer) == 1
		recording, err := model.Run(ctx, pass)
		if err != nil {
			return err
		}
		some, err := probabilities(recording)
		for i, probability := range some {
			measured[trials[i]] = probability
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	plain, err := probabilities(recording)
	if err != nil {
		return nil, err
	}
	result := &Outcomes{Source: plain[targets], Target: stat.Mean(plain[:targets], nil)}
	result.Restored = slices.Repeat([]float64{result.Target}, len(p.Restore))
	for i, trial := range e.Trials {
		if probability, ran := measured[i]; ran {
			result.Restored[i/targets] += (probability - plain[trial.Target]) / float64(targets)
		}
	}
	return result, nil
}
