package diff

import (
	"context"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/progress"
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

// slopesAt returns the terms of the slope at a point: those of the blend's shares in order, and then the embeddings'.
func (l *line) slopesAt(ctx context.Context, t float64) ([]float32, error) {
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
		return nil, err
	}
	var slopes []float32
	for _, result := range results[:len(l.blend.Shares)] {
		slopes = append(slopes, result.Values()...)
	}
	slopes = append(slopes, float32(vec.Sum(results[len(l.blend.Shares)].Values())))
	return vec.Scaled(slopes, 1/float64(len(metric.At))), nil
}

// A split is a gap's parts.
type split struct {
	shares map[yat.Site][]float32
	// other is what the unembedding, the norms and all else change, while the heads and slots are still the base's.
	embeddings, other float64
	points            int
}

// split integrates the slopes. It doubles the number of points until the parts add up to the gap, or there are 63.
func (l *line) split(ctx context.Context) (*split, error) {
	const tolerance, fewestIntervals, mostIntervals = 0.01, 4, 64
	start, err := l.blend.Measure(ctx, yat.Experiment{Rows: l.rowsAt(0), Readouts: []yat.Readout{l.logOdds(l.tuned, 1)}})
	if err != nil {
		return nil, err
	}
	s := &split{other: vec.Mean(start[0].Values()) - l.inBase(), shares: map[yat.Site][]float32{}}
	report := progress.Of(ctx, "integrating")
	slopes := map[int][]float32{} // by their place among the most points
	var parts []float32
	for intervals := fewestIntervals; intervals <= mostIntervals; intervals *= 2 {
		parts = nil
		for k := 1; k < intervals; k++ {
			t, weight := fejer(k, intervals)
			place := k * mostIntervals / intervals
			if slopes[place] == nil {
				if slopes[place], err = l.slopesAt(ctx, t); err != nil {
					return nil, err
				}
				report(len(slopes), intervals-1)
			}
			if parts == nil {
				parts = make([]float32, len(slopes[place]))
			}
			vec.AddScaled(parts, weight, slopes[place])
		}
		if math.Abs(vec.Sum(parts)+s.other-l.gap()) <= tolerance*math.Abs(l.gap()) {
			break
		}
	}
	s.points = len(slopes)
	for _, site := range l.blend.Shares {
		s.shares[site], parts = parts[:l.blend.Units(site)], parts[l.blend.Units(site):]
	}
	s.embeddings = float64(parts[0])
	return s, nil
}

// fejer returns point k of Fejér's second rule for an integral from 0 to 1, and its weight. The rule has n − 1 points,
// and keeps them all when n is doubled.
func fejer(k, n int) (point, weight float64) {
	angle := math.Pi * float64(k) / float64(n)
	for j := 1.0; j < float64(n); j += 2 {
		weight += math.Sin(j*angle) / j
	}
	return (1 - math.Cos(angle)) / 2, 2 * math.Sin(angle) * weight / float64(n)
}
