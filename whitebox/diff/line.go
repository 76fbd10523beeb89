package diff

import (
	"context"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A line leads from the base to the tuned model. At a point t from 0 to 1, each embedding, head and slot is t of its
// tuned version and 1 − t of the base's. The behaviour's slope at t is a sum with a term for each of those, so the
// terms' integrals split the gap.
type line struct {
	blend *yat.Blend
	tuned *yat.Model
	behaviour
	// from has each example's embeddings in the base, and change has what the tuned model adds to those.
	from, change []*yat.Tensor
}

func newLine(ctx context.Context, blend *yat.Blend, tuned, base *yat.Model, b behaviour) (*line, error) {
	pass := yat.Pass{Rows: b.rows(), Record: []yat.Site{yat.Input.At(0)}}
	before, err := base.Run(ctx, pass)
	if err != nil {
		return nil, err
	}
	after, err := tuned.Run(ctx, pass)
	if err != nil {
		return nil, err
	}
	l := &line{blend: blend, tuned: tuned, behaviour: b, from: before[yat.Input.At(0)]}
	for i, to := range after[yat.Input.At(0)] {
		l.change = append(l.change, nn.NewTensor(vec.Minus(to.Values(), l.from[i].Values()), to.Shape()...))
	}
	return l, nil
}

// rowsAt returns the behaviour's rows at a point.
func (l *line) rowsAt(t float64) []yat.Row {
	var edits []yat.Edit
	for _, site := range l.blend.Shares {
		shares := slices.Repeat([]float32{float32(t)}, l.blend.Units(site))
		edits = append(edits, yat.Edit{Site: site, Position: yat.Everywhere, Scale: shares})
	}
	rows := l.rows()
	for i := range rows {
		rows[i].Edits = edits
		rows[i].Input = l.from[i].Edited(func(values []float32) { vec.AddScaled(values, t, l.change[i].Values()) })
	}
	return rows
}

// pointAt measures the behaviour and the terms of its slope: the blend's shares' in order, and then the embeddings'.
func (l *line) pointAt(ctx context.Context, t float64) (Point, error) {
	e := yat.Experiment{Rows: l.rowsAt(t)}
	all := nn.AllOf(e.Rows, 0)
	tokens := nn.Places(all)
	sum := nn.Sums(make([]int, tokens), slices.Repeat([]float64{1}, tokens), 1)
	for _, site := range l.blend.Shares {
		e.Readouts = append(e.Readouts, yat.Readout{Site: site, Of: nn.Gradients, At: all, Reduce: sum})
	}
	embeddings := yat.Readout{Site: yat.Input.At(0), Of: nn.Gradients, Reduce: nn.Along(nn.Stacked(l.change...))}
	metric := l.logOdds(l.tuned, 1)
	metric.Metric = true
	e.Readouts = append(e.Readouts, embeddings, metric)
	results, err := l.blend.Measure(ctx, e)
	if err != nil {
		return Point{}, err
	}
	var slopes []float32
	for _, result := range results[:len(l.blend.Shares)] {
		slopes = append(slopes, result.Values()...)
	}
	slopes = append(slopes, float32(vec.Sum(results[len(l.blend.Shares)].Values())))
	vec.Scale(slopes, 1/float64(len(metric.At)))
	return Point{At: t, LogOdds: vec.Mean(results[len(results)-1].Values()), slopes: slopes}, nil
}
