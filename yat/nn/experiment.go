package nn

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
)

// An Experiment is rows to run, each with its edits, and what to read of them. It runs on the device, and gives one
// tensor for each readout. Those stay there until they are read.
//
// Rows may differ in length. Work that they have in common is done once: a start that all share, and all that comes
// before the first edit in which several rows differ from an earlier one. Layers after the last readout do not run.
type Experiment struct {
	Rows     []Row
	Readouts []Readout
	// From is the layer to start at. After layer 0, each row needs its Input.
	From int
	// Relevance takes gradients through a copy of the model that is linear at this input. In that copy, norms'
	// divisors, attention's pattern and each slot's gate are constants.
	Relevance bool
	// Recurring says that many experiments like this one follow, with other numbers of rows. Where shapes are
	// costly to compile, they then share a few shapes, at the cost of more padding.
	Recurring bool
	// Progress, if set, is told how many of the rows have run.
	Progress func(done, total int)
}

// A Readout reads one site at some places, where a place is a position in a row. A site is read after its edits.
// Unless it is reduced, the result has a vector for each place, in order.
type Readout struct {
	Site Site
	Of   Quantity
	// At lists the places. Nil means every position that runs, row by row.
	At []Span
	// Reduce, if set, turns the vectors into fewer numbers on the device.
	Reduce *Reduction
	// Metric marks the one readout of which gradients are taken. The metric is the sum, over its places, of the first
	// number that it gives for each.
	Metric bool
}

// A Quantity is what a readout reads at its site.
type Quantity string

// The quantities.
const (
	// Activations are the site's own vectors.
	Activations Quantity = ""
	// Logits reads a site of the stream out through the final norm and the unembedding. After the last layer that is
	// the model's prediction, and after any other it is the logit lens.
	Logits Quantity = "logits"
	// Gradients are those of the experiment's metric with respect to the site.
	Gradients Quantity = "gradients"
)

// A Span is the positions of a row from one up to, not including, another.
type Span struct {
	Row  int `json:"row"`
	From int `json:"from"`
	To   int `json:"to"`
}

// Length is the number of places in the span.
func (s Span) Length() int { return s.To - s.From }

// LastOf returns the last position of each row.
func LastOf(rows []Row) []Span {
	spans := make([]Span, len(rows))
	for i, row := range rows {
		spans[i] = Span{i, len(row.Tokens) - 1, len(row.Tokens)}
	}
	return spans
}

// AllOf returns, for each row, the positions that run from one on.
func AllOf(rows []Row, from int) []Span {
	spans := make([]Span, len(rows))
	for i, row := range rows {
		spans[i] = Span{i, min(max(from, row.First()), len(row.Tokens)), len(row.Tokens)}
	}
	return spans
}

// Places counts the places in some spans.
func Places(spans []Span) (count int) {
	for _, span := range spans {
		count += span.Length()
	}
	return count
}

// Spans returns where a readout of the experiment reads.
func (e Experiment) Spans(r Readout) []Span {
	if r.At == nil {
		return AllOf(e.Rows, 0)
	}
	return r.At
}

// Top is the last layer that runs.
func (e Experiment) Top() (layer int) {
	for _, r := range e.Readouts {
		layer = max(layer, r.Site.Layer)
	}
	return layer
}

// Differentiates reports whether any readout is of gradients.
func (e Experiment) Differentiates() bool {
	return slices.ContainsFunc(e.Readouts, func(r Readout) bool { return r.Of == Gradients })
}

// ShowsPattern reports whether a row's pattern is read or edited.
func (e Experiment) ShowsPattern(row Row) bool {
	return slices.ContainsFunc(e.Readouts, func(r Readout) bool { return r.Site.Kind == Pattern }) ||
		slices.ContainsFunc(row.Edits, func(edit Edit) bool { return edit.Site.Kind == Pattern })
}

// LongestRun is the most tokens of a row that run at once, because attention's scores grow with their square.
// A longer row runs in pieces, and has no pattern to read and no gradients.
const LongestRun = 1024

// CheckExperiment returns an error unless the experiment can be run.
func (w *Weights) CheckExperiment(e Experiment) error {
	if len(e.Rows) == 0 || len(e.Readouts) == 0 {
		return errors.New("a run needs at least one row, and one site to read")
	}
	for _, r := range e.Readouts {
		if err := w.checkLayerOf(r.Site, e.From); err != nil {
			return err
		}
	}
	if err := w.checkRows(e); err != nil {
		return err
	}
	for _, r := range e.Readouts {
		if err := w.checkReadout(e, r); err != nil {
			return err
		}
	}
	return checkMetric(e)
}

func (w *Weights) checkLayerOf(site Site, from int) error {
	return cmp.Or(w.CheckSite(site), bounds.Check("the first layer of the pass", from, 0, site.Layer))
}

func (w *Weights) checkRows(e Experiment) error {
	top, differentiates := e.Top(), e.Differentiates()
	resumed := slices.ContainsFunc(e.Rows, func(row Row) bool { return row.Past != nil })
	twinned := w.Twinned()
	for i, row := range e.Rows {
		if err := w.checkRow(row, e.From, top); err != nil {
			return err
		}
		if twinned && (resumed || len(row.Tokens) > LongestRun) {
			return fmt.Errorf("a row of a blend has no past, and at most %d tokens", LongestRun)
		}
		if i > 0 && row.EditedLike(e.Rows[i-1]) {
			continue
		}
		for _, edit := range row.Edits {
			if err := cmp.Or(w.checkEdit(edit, row, e.Rows[:i]), w.checkLayerOf(edit.Site, e.From)); err != nil {
				return err
			}
		}
		showsPattern := e.ShowsPattern(row)
		if showsPattern && resumed {
			return errors.New("the pattern can be recorded or edited only in rows that have no past")
		}
		if showsPattern || differentiates {
			const what = "the length of a row whose pattern or gradients are read"
			if err := bounds.Check(what, row.Running(), 1, LongestRun); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Weights) checkReadout(e Experiment, r Readout) error {
	for _, span := range r.At {
		if err := bounds.Check("a readout's row", span.Row, 0, len(e.Rows)-1); err != nil {
			return err
		}
		row := e.Rows[span.Row]
		if span.From < row.First() || span.From > span.To || span.To > len(row.Tokens) {
			return fmt.Errorf("a readout's positions are %d up to %d; in row %d they must be within %d up to %d",
				span.From, span.To, span.Row, row.First(), len(row.Tokens))
		}
	}
	places := Places(e.Spans(r))
	axes := w.Axes(r.Site, 0)
	switch {
	case r.Of != Activations && r.Of != Logits && r.Of != Gradients:
		return fmt.Errorf("a readout can't be of %q; use logits or gradients, or leave it out", r.Of)
	case r.Of == Logits && axes.Unit != Dimension:
		return fmt.Errorf("the site %q is not in the stream, so it has no logits", r.Site.Kind)
	case r.Site.Kind == Pattern && (r.Reduce != nil || r.Metric):
		return errors.New("the pattern can be read, but not reduced or used as a metric")
	}
	if err := bounds.Check("the number of places in a readout", places, 1, math.MaxInt32); err != nil {
		return err
	}
	return r.Reduce.Check(places, w.WidthOf(r, 0))
}

func checkMetric(e Experiment) error {
	if !e.Differentiates() {
		return nil
	}
	metrics := slices.DeleteFunc(slices.Clone(e.Readouts), func(r Readout) bool { return !r.Metric })
	if len(metrics) != 1 || metrics[0].Of == Gradients || metrics[0].Reduce == nil || metrics[0].Reduce.Pool != Apart {
		return errors.New("gradients need one readout as their metric, which reduces a site or logits at each place")
	}
	metric := metrics[0]
	for _, r := range e.Readouts {
		if r.Of == Gradients && r.Site.Layer > metric.Site.Layer {
			return bounds.Check("the layer of a gradient", r.Site.Layer, 0, metric.Site.Layer)
		}
	}
	spans := slices.SortedFunc(slices.Values(metric.At), func(a, b Span) int {
		return cmp.Or(a.Row-b.Row, a.From-b.From, a.To-b.To)
	})
	for i := 1; i < len(spans); i++ {
		if spans[i].Row == spans[i-1].Row && spans[i].From < spans[i-1].To {
			return fmt.Errorf("the metric reads position %d of row %d twice", spans[i].From, spans[i].Row)
		}
	}
	return nil
}
