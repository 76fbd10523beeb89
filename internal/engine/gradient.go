package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// Gradients differentiates a metric with respect to the sites that a pass records.
//
// Each layer is run again from a [tape] as the gradient passes back through it, so one
// small program serves any depth.
func (m Model) Gradients(ctx context.Context, back nn.Backward) (*nn.Derivatives, error) {
	end := cmp.Or(back.At, nn.Residual.At(m.Config.Layers-1))
	if err := m.checkBackward(back, end); err != nil {
		return nil, err
	}
	lowest := slices.MinFunc(back.Record, func(a, b nn.Site) int { return a.Layer - b.Layer }).Layer
	forward := back.Pass
	forward.Record = append(slices.Clone(back.Record), end)
	values, batches := blank(forward), m.batches(back.Pass, vec.Range(len(back.Rows)))
	defer m.startTapes(batches, lowest, end.Layer)()
	if err := m.each(ctx, batches, func(b *batch) error { return b.run(ctx, forward, values) }); err != nil {
		return nil, err
	}
	seeds, err := m.seeds(ctx, back, values[end])
	if err != nil {
		return nil, err
	}
	d := &nn.Derivatives{Values: nn.Recording{}, Gradients: blank(back.Pass)}
	for _, site := range back.Record {
		d.Values[site] = values[site]
	}
	return d, m.each(ctx, batches, func(b *batch) (err error) {
		gradient, from := b.gather(seeds), end.Kind
		defer func() { device.Release(gradient) }()
		for layer := end.Layer; layer >= lowest && err == nil; layer, from = layer-1, nn.Residual {
			p, c := b.frameCall(layer, false, back.Record)
			c.own(b.tape.give(layer)...)
			err = cmp.Or(b.backward(layer, backwardProgram{p, from, back.Relevance, layer > lowest}, c, &gradient, d.Gradients), ctx.Err())
		}
		return err
	})
}

func (m Model) checkBackward(back nn.Backward, end nn.Site) error {
	if back.Metric == nil || back.LastOnly || end.Kind == nn.Pattern {
		return errors.New("a backward pass needs a metric, of the logits or of a site other than the pattern, and records every position")
	}
	whole := back.Pass
	whole.Record = append(slices.Clone(back.Record), end)
	err := cmp.Or(m.CheckPass(back.Pass), m.CheckPass(whole),
		bounds.Check("the layer of a gradient", back.Top(), 0, end.Layer),
		bounds.Check("the number of places", len(back.Places), 1, math.MaxInt32))
	for _, place := range back.Places {
		if err = cmp.Or(err, bounds.Check("a place's row", place.Row, 0, len(back.Rows)-1)); err == nil {
			row := back.Rows[place.Row]
			err = bounds.Check("a place's position", place.Position, row.First(), len(row.Tokens)-1)
		}
	}
	for _, row := range back.Rows {
		err = cmp.Or(err, bounds.Check("the number of tokens in a row of a backward pass", row.Running(), 1, longestRun))
	}
	return err
}

// backward takes a gradient back through a layer, keeps it at the tapped sites, and releases the call.
func (b *batch) backward(layer int, p backwardProgram, c *call, gradient *device.Array, kept nn.Recording) error {
	defer c.release()
	outputs, err := c.run(p, *gradient)
	if err != nil {
		return err
	}
	if last := len(outputs) - 1; p.onward {
		device.Release(*gradient)
		*gradient, outputs = outputs[last], outputs[:last]
	}
	return b.keep(kept, layer, p.tapped, outputs)
}

// seeds returns the metric's gradient at the site that it reads, for each row.
func (m Model) seeds(ctx context.Context, back nn.Backward, read []*nn.Tensor) ([]*nn.Tensor, error) {
	at := func(rows []*nn.Tensor, place nn.Place) []float32 {
		return rows[place.Row].Row(place.Position - back.Rows[place.Row].First())
	}
	vectors := make([][]float32, len(back.Places))
	for i, place := range back.Places {
		vectors[i] = at(read, place)
	}
	gradients, err := m.metricGradient(ctx, back, nn.Matrix(vectors...))
	if err != nil {
		return nil, err
	}
	seeds := make([]*nn.Tensor, len(read))
	for i, row := range read {
		seeds[i] = nn.Filled(0, row.Shape()...)
	}
	for i, place := range back.Places {
		vec.AddScaled(at(seeds, place), 1, gradients.Row(i))
	}
	return seeds, nil
}

func (m Model) metricGradient(ctx context.Context, back nn.Backward, vectors *nn.Tensor) (_ *nn.Tensor, err error) {
	read, ofLogits := vectors, back.At == nn.Site{}
	if ofLogits {
		if read, err = m.Logits(ctx, vectors); err != nil {
			return nil, err
		}
	}
	gradient := back.Metric(read)
	if gradient == nil || !slices.Equal(gradient.Shape(), read.Shape()) || !gradient.Finite() {
		return nil, fmt.Errorf("the metric's gradient must be finite, and have the shape %v", read.Shape())
	}
	if !ofLogits {
		return gradient, nil
	}
	outputs, err := m.runHead(ctx, headBackwardProgram{m.head(back.Relevance)}, vectors, func(from, to, height int) device.Array {
		return m.someRows(gradient, from, to, height)
	}, m.Config.Width)
	if err != nil {
		return nil, err
	}
	return outputs[0], nil
}
