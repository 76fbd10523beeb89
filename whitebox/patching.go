package whitebox

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Spot is a site at one position.
type Spot struct {
	yat.Site
	Position int
}

// Patching is an activation-patching experiment. Source and the Targets have the
// same length, and end with all of Answer but its last token.
type Patching struct {
	Source  yat.Row
	Targets []yat.Row
	// Each patch is a set of spots whose vectors go from Source's run into each target's.
	Patches [][]Spot
	Answer  []int32
}

// Patched is the probability of the answer in each run, as a mean over the targets.
type Patched struct {
	Source    float64   `json:"source"`
	Unpatched float64   `json:"unpatched"`
	Patches   []float64 `json:"patches"`
}

// Patch runs an experiment. Each patch starts at the first layer that it can
// change, with the others that start there, and one that changes nothing is not run.
func Patch(ctx context.Context, model *yat.Model, p Patching) (*Patched, error) {
	e, err := newExperiment(ctx, model, p)
	if err != nil {
		return nil, err
	}
	scores, err := model.Score(ctx, e.recording[model.Output()], slices.Repeat([][]int32{p.Answer}, 1+len(p.Targets)))
	if err != nil {
		return nil, err
	}
	result := &Patched{Source: meanProbability(scores[:1]), Unpatched: meanProbability(scores[1:])}
	result.Patches = slices.Repeat([]float64{result.Unpatched}, len(p.Patches))

	byStart := map[yat.Site][]int{}
	for i, spots := range e.patches {
		if slices.ContainsFunc(spots, e.matters) {
			start := slices.MinFunc(spots, func(a, b Spot) int { return a.Layer - b.Layer }).Site
			byStart[start] = append(byStart[start], i)
		}
	}
	for start, patches := range byStart {
		var rows []yat.Row
		for _, i := range patches {
			rows = append(rows, e.rows(e.patches[i], start.Layer)...)
		}
		scores, err := model.ScoreAnswers(ctx, rows, start.Layer, slices.Repeat([][]int32{p.Answer}, len(rows)))
		if err != nil {
			return nil, err
		}
		for n, i := range patches {
			result.Patches[i] = meanProbability(scores[n*len(p.Targets):][:len(p.Targets)])
		}
	}
	return result, nil
}

func meanProbability(scores []yat.Scores) (mean float64) {
	for _, score := range scores {
		mean += math.Exp(-vec.Sum(score.Loss)) / float64(len(scores))
	}
	return mean
}

// An experiment is a Patching with its unpatched runs: the source, then the targets.
type experiment struct {
	Patching
	model     *yat.Model
	patches   [][]Spot
	recording yat.Recording
}

func newExperiment(ctx context.Context, model *yat.Model, p Patching) (e *experiment, err error) {
	length := len(p.Source.Tokens)
	if len(p.Targets) == 0 || slices.ContainsFunc(p.Targets, func(row yat.Row) bool { return len(row.Tokens) != length }) {
		return nil, fmt.Errorf("patching needs one target or more, each with the source's %d tokens", length)
	}
	e = &experiment{Patching: p, model: model}
	sites := map[yat.Site]bool{model.Output(): true}
	for _, patch := range p.Patches {
		spots := slices.Clone(patch)
		for i, spot := range spots {
			if spot.Position < 0 || spot.Position >= length {
				return nil, fmt.Errorf("a patch's position is %d; it must be from 0 to %d", spot.Position, length-1)
			}
			if spot.Kind == yat.Residual && spot.Layer >= 0 && spot.Layer < model.LastLayer() {
				spots[i].Site = yat.Input.At(spot.Layer + 1) // The same vector, a layer later.
			}
			sites[spots[i].Site], sites[yat.Input.At(spots[i].Layer)] = true, true
		}
		e.patches = append(e.patches, spots)
	}
	e.recording, err = model.Run(ctx, yat.Pass{Rows: append([]yat.Row{p.Source}, p.Targets...), Record: slices.Collect(maps.Keys(sites))})
	return e, err
}

// matters reports whether patching a spot could change the answer's probability.
func (e *experiment) matters(spot Spot) bool {
	read := spot.Position >= len(e.Source.Tokens)-len(e.Answer)
	if spot.Layer == e.model.LastLayer() && spot.Kind != yat.Input && !read {
		return false // No attention is left to carry it to where the answer is read.
	}
	runs := e.recording[spot.Site]
	return slices.ContainsFunc(runs[1:], func(run *yat.Tensor) bool { return !slices.Equal(run.Row(spot.Position), runs[0].Row(spot.Position)) })
}

// rows returns the targets, patched, from a layer on.
func (e *experiment) rows(spots []Spot, from int) (rows []yat.Row) {
	start := yat.Input.At(from)
	for i, target := range e.Targets {
		// The recorded input already holds the edits up to it.
		edits := slices.DeleteFunc(slices.Clone(target.Edits), func(edit yat.Edit) bool { return edit.Site.Layer < from || edit.Site == start })
		for _, spot := range spots {
			edits = append(edits, yat.Replace(spot.Site, spot.Position, e.recording[spot.Site][0].Row(spot.Position)))
		}
		rows = append(rows, yat.Row{Tokens: target.Tokens, Input: e.recording[start][1+i], Edits: edits})
	}
	return rows
}
