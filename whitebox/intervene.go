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

// An Intervention is an experiment in activation patching. Source and the Targets have the
// same length, and end with all of Answer but its last token.
type Intervention struct {
	Source  yat.Row
	Targets []yat.Row
	// Each of Restore is a set of spots whose vectors go from Source's run into each target's.
	Restore [][]Spot
	Answer  []int32
	// Progress, if set, is told how many of the sets have been tried.
	Progress func(done, total int)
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
	e, err := newExperiment(ctx, model, p)
	if err != nil {
		return nil, err
	}
	scores, err := model.Score(ctx, e.recording[model.Output()], slices.Repeat([][]int32{p.Answer}, 1+len(p.Targets)))
	if err != nil {
		return nil, err
	}
	result := &Outcomes{Source: meanProbability(scores[:1]), Target: meanProbability(scores[1:])}
	result.Restored = slices.Repeat([]float64{result.Target}, len(e.sets))

	byStart, done, total := map[yat.Site][]int{}, 0, 0
	for i, spots := range e.sets {
		if slices.ContainsFunc(spots, e.matters) {
			start := slices.MinFunc(spots, func(a, b Spot) int { return a.Layer - b.Layer }).Site
			byStart[start], total = append(byStart[start], i), total+1
		}
	}
	const tokensAtOnce = 8192
	for start, all := range byStart {
		for sets := range slices.Chunk(all, max(tokensAtOnce/(len(p.Targets)*len(p.Source.Tokens)), 1)) {
			var rows []yat.Row
			for _, i := range sets {
				rows = append(rows, e.rows(e.sets[i], start.Layer)...)
			}
			scores, err := model.ScoreAnswers(ctx, rows, start.Layer, slices.Repeat([][]int32{p.Answer}, len(rows)))
			if err != nil {
				return nil, err
			}
			for n, i := range sets {
				result.Restored[i] = meanProbability(scores[n*len(p.Targets):][:len(p.Targets)])
			}
			done += len(sets)
			tell(p.Progress, done, total)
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

// An experiment is an Intervention with its plain runs: the source, then the targets.
type experiment struct {
	Intervention
	model     *yat.Model
	sets      [][]Spot
	recording yat.Recording
}

func newExperiment(ctx context.Context, model *yat.Model, p Intervention) (e *experiment, err error) {
	length := len(p.Source.Tokens)
	if len(p.Targets) == 0 || slices.ContainsFunc(p.Targets, func(row yat.Row) bool { return len(row.Tokens) != length }) {
		return nil, fmt.Errorf("patching needs one target or more, each with the source's %d tokens", length)
	}
	e = &experiment{Intervention: p, model: model}
	sites := map[yat.Site]bool{model.Output(): true}
	rows, edited := append([]yat.Row{p.Source}, p.Targets...), map[yat.Site]bool{}
	for _, row := range rows {
		for _, edit := range row.Edits {
			edited[edit.Site] = true
		}
	}
	for _, set := range p.Restore {
		spots := slices.Clone(set)
		for i, spot := range spots {
			if spot.Position < 0 || spot.Position >= length {
				return nil, fmt.Errorf("a spot's position is %d; it must be from 0 to %d", spot.Position, length-1)
			}
			if next := yat.Input.At(spot.Layer + 1); spot.Kind == yat.Residual && spot.Layer >= 0 && spot.Layer < model.LastLayer() && !edited[next] {
				spots[i].Site = next // With no edit between them it is the same vector, a layer later.
			}
			sites[spots[i].Site], sites[yat.Input.At(spots[i].Layer)] = true, true
		}
		e.sets = append(e.sets, spots)
	}
	e.recording, err = model.Run(ctx, yat.Pass{Rows: rows, Record: slices.Collect(maps.Keys(sites))})
	return e, err
}

// seenLater are the sites whose vectors later positions attend to.
var seenLater = []yat.SiteKind{yat.Input, yat.Keys, yat.Values}

// matters reports whether restoring a spot could change the answer's probability.
func (e *experiment) matters(spot Spot) bool {
	read := spot.Position >= len(e.Source.Tokens)-len(e.Answer)
	if spot.Layer == e.model.LastLayer() && !slices.Contains(seenLater, spot.Kind) && !read {
		return false // No attention is left to carry it to where the answer is read.
	}
	runs := e.recording[spot.Site]
	return slices.ContainsFunc(runs[1:], func(run *yat.Tensor) bool { return !slices.Equal(run.Row(spot.Position), runs[0].Row(spot.Position)) })
}

// rows returns the targets, with the spots restored, from a layer on.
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
