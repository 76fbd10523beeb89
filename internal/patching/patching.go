// Package patching is activation patching: it runs one row with some vectors from another's run.
package patching

import (
	"context"
	"maps"
	"slices"

	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/yat"
)

// A Spot is a site at one position. Only, unless nil, confines it to some heads or slots.
type Spot struct {
	yat.Site
	Position int
	Only     []int
}

// A Trial restores spots of the Source row's run in the Target row's. The two have one length.
type Trial struct {
	Source, Target int
	Spots          []Spot
}

// An Experiment is trials on some rows.
type Experiment struct {
	Rows   []yat.Row
	Trials []Trial
	// Read is how many of a row's last positions are measured.
	Read int

	resume bool // skips the tokens before a trial's first spot, which a pass can't do if it edits a pattern
}

// Run gives measure the trials a few at a time, as a pass that starts at the first layer that they can
// change. A trial that can change nothing is left out. It returns the rows' plain runs, with their outputs.
func (e Experiment) Run(ctx context.Context, model *yat.Model, measure func(pass yat.Pass, trials []int) error) (yat.Recording, error) {
	sites, edited := e.sites(model)
	if e.resume = !slices.ContainsFunc(slices.Concat(sites, edited), func(s yat.Site) bool { return s.Kind == yat.Pattern }); e.resume {
		sites = append(sites, model.PastSites(0)...)
	}
	plain, err := model.Run(ctx, yat.Pass{Rows: e.Rows, Record: sites})
	if err != nil {
		return nil, err
	}
	byStart, done, total := map[int][]int{}, 0, 0
	for i, trial := range e.Trials {
		if slices.ContainsFunc(trial.Spots, func(spot Spot) bool { return e.matters(model, plain, trial, spot) }) {
			start := slices.MinFunc(trial.Spots, func(a, b Spot) int { return a.Layer - b.Layer }).Layer
			byStart[start], total = append(byStart[start], i), total+1
		}
	}
	const tokensAtOnce = 8192
	for start, all := range byStart {
		for trials := range slices.Chunk(all, max(tokensAtOnce/len(e.Rows[0].Tokens), 1)) {
			pass := yat.Pass{From: start}
			for _, i := range trials {
				pass.Rows = append(pass.Rows, e.restored(plain, e.Trials[i], start))
			}
			if err := measure(pass, trials); err != nil {
				return nil, err
			}
			done += len(trials)
			progress.Of(ctx, "restoring")(done, total)
		}
	}
	return plain, nil
}

// sites lists what to record, and what the rows edit. It moves a spot on a layer's output to the next one's input, where no edit lies between.
func (e Experiment) sites(model *yat.Model) (_, _ []yat.Site) {
	sites, edited := map[yat.Site]bool{model.Output(): true}, map[yat.Site]bool{}
	for _, row := range e.Rows {
		for _, edit := range row.Edits {
			edited[edit.Site] = true
		}
	}
	for _, trial := range e.Trials {
		for i, spot := range trial.Spots {
			if next := yat.Input.At(spot.Layer + 1); spot.Kind == yat.Residual && spot.Layer >= 0 && spot.Layer < model.LastLayer() && !edited[next] {
				trial.Spots[i].Site = next
			}
			sites[trial.Spots[i].Site], sites[yat.Input.At(trial.Spots[i].Layer)] = true, true
		}
	}
	return slices.Collect(maps.Keys(sites)), slices.Collect(maps.Keys(edited))
}

// seenLater are the sites whose vectors later positions attend to.
var seenLater = []yat.SiteKind{yat.Input, yat.Keys, yat.Values}

func (e Experiment) matters(model *yat.Model, plain yat.Recording, trial Trial, spot Spot) bool {
	if spot.Layer == model.LastLayer() && !slices.Contains(seenLater, spot.Kind) && spot.Position < len(e.Rows[trial.Target].Tokens)-e.Read {
		return false // No attention is left to carry it to where it would be measured.
	}
	return !slices.Equal(plain[spot.Site][trial.Source].Row(spot.Position), plain[spot.Site][trial.Target].Row(spot.Position))
}

// restored is a trial's row from a layer on.
func (e Experiment) restored(plain yat.Recording, trial Trial, from int) yat.Row {
	start, row := yat.Input.At(from), e.Rows[trial.Target]
	// The recorded input already holds the edits up to it.
	row.Edits = slices.DeleteFunc(slices.Clone(row.Edits), func(edit yat.Edit) bool { return edit.Site.Layer < from || edit.Site == start })
	first := len(row.Tokens) - e.Read
	for _, spot := range trial.Spots {
		edit := yat.Replace(spot.Site, spot.Position, plain[spot.Site][trial.Source].Row(spot.Position))
		edit.Only = spot.Only
		row.Edits, first = append(row.Edits, edit), min(first, spot.Position)
	}
	if row.Input = plain[start][trial.Target]; e.resume {
		row.Past = plain.Past(trial.Target, first)
		row.Edits = slices.DeleteFunc(row.Edits, func(edit yat.Edit) bool { return edit.Position != yat.Everywhere && edit.Position < first })
	}
	return row
}
