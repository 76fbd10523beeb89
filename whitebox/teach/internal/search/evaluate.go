package search

import (
	"context"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// This file has all of the search's runs of the model. A shift changes nothing below its layer or before the subject,
// so those parts of an example are run once, without gradients, and only the rest is differentiated.

// An evaluation is one example under one shift.
type evaluation struct {
	Example
	shift     []float32
	cached    *cachedRow  // It is worked out if it is nil.
	unshifted *yat.Tensor // the probabilities at the targets that keep them, if there are any

	// These are the results.
	gradient    []float32 // of the example's loss, with respect to the shift
	predictions []Prediction
}

// A cachedRow is all of an example that no shift changes.
type cachedRow struct {
	// row is ready to run from the search's layer, and from the first position that is shifted or read.
	row yat.Row
	// outputs has the unshifted final stream at each target that keeps a prediction.
	outputs *yat.Tensor
}

// evaluate fills in the results of some evaluations.
func (s *Search) evaluate(ctx context.Context, all []*evaluation) error {
	fresh := slices.DeleteFunc(slices.Clone(all), func(e *evaluation) bool { return e.cached != nil })
	if err := s.cacheRows(ctx, fresh); err != nil {
		return err
	}
	if err := s.readUnshifted(ctx, all); err != nil {
		return err
	}
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b *evaluation) int { return b.cached.row.Running() - a.cached.row.Running() })
	for len(all) > 0 {
		count := s.batchSize(all)
		if err := s.differentiate(ctx, all[:count]); err != nil {
			return err
		}
		all = all[count:]
	}
	return nil
}

// firstNeeded is the first position that is shifted or read.
func (e Example) firstNeeded() int { return min(e.Subject[0], len(e.Tokens)-len(e.Targets)) }

// cacheRows runs the layers below the search's on whole examples, and the layers from there on as far as is needed.
func (s *Search) cacheRows(ctx context.Context, all []*evaluation) error {
	if len(all) == 0 {
		return nil
	}
	entering := yat.Input.At(0)
	if s.site.Layer > 0 {
		entering = yat.Residual.At(s.site.Layer - 1)
	}
	lower := yat.Pass{Record: []yat.Site{entering}, Recurring: true}
	for _, e := range all {
		past, err := s.prefix(ctx, e.Tokens[:min(e.Shared, e.firstNeeded())])
		if err != nil {
			return err
		}
		lower.Rows = append(lower.Rows, yat.Row{Tokens: e.Tokens, Past: past})
	}
	below, err := s.model.Run(ctx, lower)
	if err != nil {
		return err
	}
	upper := yat.Pass{From: s.site.Layer, Recurring: true}
	upper.Record = append(s.model.PastSites(s.site.Layer), s.model.Output())
	width := s.model.Config().Width
	for i, row := range lower.Rows {
		e := all[i]
		input := append(make([]float32, row.First()*width), below[entering][i].Values()...)
		row.Input = nn.NewTensor(input, len(row.Tokens), width)
		e.cached = &cachedRow{row: row}
		if e.kept() == 0 && !yat.Gated(s.model) { // A gate must see the whole row.
			end := max(e.firstNeeded(), row.First()+1)
			row.Tokens = row.Tokens[:end]
			row.Input = row.Input.Slice(0, end)
		}
		upper.Rows = append(upper.Rows, row)
	}
	above, err := s.model.Run(ctx, upper)
	if err != nil {
		return err
	}
	for i, e := range all {
		outputs := above[s.model.Output()][i]
		e.cached.outputs = outputs.Slice(outputs.Rows()-e.kept(), outputs.Rows())
		if row := &e.cached.row; e.firstNeeded() > row.First() {
			row.Past = extendedPast(*row, above.Past(i, 0), e.firstNeeded())
		}
	}
	return nil
}

// prefix returns the state after some tokens that many examples begin with, or nil if it is not worth having.
func (s *Search) prefix(ctx context.Context, tokens []int32) (*yat.Past, error) {
	const worthKeeping = 4 // tokens
	key := fmt.Sprint(tokens)
	if s.prefixes[key] == nil && len(tokens) >= worthKeeping && !yat.Gated(s.model) {
		recording, err := s.model.Run(ctx, yat.Pass{Rows: yat.Rows(tokens), Record: s.model.PastSites(0)})
		if err != nil {
			return nil, err
		}
		s.prefixes[key] = recording.Past(0, len(tokens))
	}
	return s.prefixes[key], nil
}

// extendedPast is a row's own past followed by the state that was recorded for it, up to a length.
func extendedPast(row yat.Row, recorded *yat.Past, length int) *yat.Past {
	past := &yat.Past{Length: length, State: map[yat.Site]*yat.Tensor{}}
	for site, state := range recorded.State {
		if row.First() > 0 && row.Past.State[site] != nil {
			state = nn.Stacked(row.Past.State[site].Slice(0, row.First()), state)
		}
		past.State[site] = state
	}
	return past
}

// readUnshifted gives each evaluation the predictions that it keeps.
func (s *Search) readUnshifted(ctx context.Context, all []*evaluation) error {
	all = slices.DeleteFunc(slices.Clone(all), func(e *evaluation) bool { return e.kept() == 0 })
	if len(all) == 0 {
		return nil
	}
	var outputs []*yat.Tensor
	var counts []int
	for _, e := range all {
		outputs = append(outputs, e.cached.outputs)
		counts = append(counts, e.kept())
	}
	unshifted, err := s.model.Reduce(ctx, nn.Stacked(outputs...), nn.Logits, probabilities)
	if err != nil {
		return err
	}
	for i, rows := range unshifted.Split(counts) {
		all[i].unshifted = rows
	}
	return nil
}

// batchSize is how many of some evaluations, sorted longest first, to differentiate together. On a CPU that is few
// enough for rows to be of like length, for the engine to keep its products for the backward pass, and for the
// unembedding to be multiplied as it is stored.
func (s *Search) batchSize(all []*evaluation) int {
	tokens, targets := 450, 128
	if runtime, err := s.model.Runtime(); err == nil && !runtime.Backend().OnHost() {
		tokens, targets = 4096, 512
	}
	for count, e := range all {
		tokens -= all[0].cached.row.Running()
		targets -= len(e.Targets)
		if tokens < 0 || targets < 0 {
			return max(count, 1)
		}
	}
	return len(all)
}

// differentiate runs one batch forward and backward.
func (s *Search) differentiate(ctx context.Context, batch []*evaluation) error {
	loss := yat.Readout{Site: s.model.Output(), Of: nn.Logits, Reduce: lossOf(batch), Metric: true}
	atSubjects := yat.Readout{Site: s.site, Of: nn.Gradients}
	experiment := yat.Experiment{From: s.site.Layer, Recurring: true}
	for i, e := range batch {
		experiment.Rows = append(experiment.Rows, s.shiftedRow(e))
		loss.At = append(loss.At, yat.Span{Row: i, From: len(e.Tokens) - len(e.Targets), To: len(e.Tokens)})
		for _, position := range e.Subject {
			atSubjects.At = append(atSubjects.At, yat.Span{Row: i, From: position, To: position + 1})
		}
	}
	experiment.Readouts = []yat.Readout{loss, atSubjects}
	results, err := s.model.Measure(ctx, experiment)
	if err != nil {
		return err
	}
	predictions, gradients := results[0].AllRows(), results[1].AllRows()
	for _, e := range batch {
		for _, row := range predictions[:len(e.Targets)] {
			e.predictions = append(e.predictions, Prediction{Probability: row[1], Top: int32(row[2])})
		}
		e.gradient = make([]float32, len(e.shift))
		for _, row := range gradients[:len(e.Subject)] {
			vec.AddScaled(e.gradient, 1, row)
		}
		predictions, gradients = predictions[len(e.Targets):], gradients[len(e.Subject):]
	}
	return nil
}

func (s *Search) shiftedRow(e *evaluation) yat.Row {
	row := e.cached.row
	if s.site.Kind == yat.Input { // Shifting the input itself spares the compilation that an edit would cost.
		row.Input = row.Input.Edited(func(values []float32) {
			for _, position := range e.Subject {
				vec.AddScaled(values[position*len(e.shift):][:len(e.shift)], 1, e.shift)
			}
		})
		return row
	}
	for _, position := range e.Subject {
		row.Edits = append(row.Edits, yat.Edit{Site: s.site, Position: position, Shift: e.shift})
	}
	return row
}
