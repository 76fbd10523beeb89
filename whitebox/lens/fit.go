package lens

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// The lens is fitted on so many rows of so many tokens. It leaves out the first positions, where attention rests.
const fitRows, fitLength, sinkLength = 48, 48, 4

// A model over this width is fitted on half the rows and a sample of its slots, for time and memory.
const wide = 1024

func nameOf(site yat.Site) string { return fmt.Sprint(site.Kind, "-", site.Layer) }

// jacobian returns J [D, D] for the [yat.Residual] or the [yat.Middle] of a layer: adding v there adds about J·v to the final stream.
func (f *Fit) jacobian(ctx context.Context, site yat.Site) (*yat.Tensor, error) {
	return f.part(ctx, nameOf(site), func() error { return f.solve(ctx, site.Kind) })
}

// means returns the mean stream after each layer, [layers, D].
func (f *Fit) means(ctx context.Context) (*yat.Tensor, error) {
	return f.part(ctx, "means", func() error { return f.solve(ctx, yat.Residual) })
}

// solve multiplies the layers' mean slopes together, from the last down.
func (f *Fit) solve(ctx context.Context, kind yat.SiteKind) error {
	count := fitRows
	if f.model.Config().Width > wide {
		count /= 2
	}
	rows, err := rowsOf(ctx, f.model, f.text, count, 0)
	if err != nil {
		return err
	}
	layers, width, report := f.model.Config().Layers, f.model.Config().Width, progress.Of(ctx, "fitting the lens")
	slopes, means := map[yat.SiteKind][]*yat.Tensor{}, make([][]float32, layers)
	for _, from := range map[yat.SiteKind][]yat.SiteKind{yat.Residual: {yat.Input}, yat.Middle: {yat.Input, yat.Middle}}[kind] {
		err := yat.MeanJacobians(ctx, f.model, rows, from, skipped(rows), func(slope, mean *yat.Tensor) {
			means[len(slopes[from])], slopes[from] = mean.Values(), append(slopes[from], slope)
			report(len(slopes[from]), layers)
		})
		if err != nil {
			return err
		}
	}
	j := yat.Filled(0, width, width)
	for d := range width {
		j.Row(d)[d] = 1
	}
	before := func(slope *yat.Tensor) *yat.Tensor {
		product, failure := f.model.Multiply(ctx, j.AllRows(), slope, yat.Product{Transposed: true})
		if err = cmp.Or(err, failure); err != nil {
			return j
		}
		return yat.Matrix(product...)
	}
	made := map[string]*yat.Tensor{"means": yat.Matrix(means...)}
	for layer, slope := range slices.Backward(slopes[yat.Input]) {
		if made[nameOf(yat.Residual.At(layer))] = j; kind == yat.Middle {
			made[nameOf(kind.At(layer))] = before(slopes[kind][layer])
		}
		j, slopes[yat.Input][layer] = before(slope), nil
	}
	if err == nil && !j.Finite() {
		err = errors.New("the lens is not finite on this model; use --lens exact")
	} else if err == nil {
		for name, t := range made {
			f.keep(name, t)
		}
	}
	return err
}

func skipped(rows []yat.Row) int { return min(sinkLength, len(rows[0].Tokens)/2) }

// rowsOf draws rows of one length evenly from a text. The model samples any that the text is too short for.
func rowsOf(ctx context.Context, model *yat.Model, text string, count int, seed uint64) (rows []yat.Row, err error) {
	tokens, err := model.Tokenizer().Encode(text)
	if err != nil {
		return nil, err
	}
	length := min(fitLength, model.Config().Context) - len(model.Start())
	var windows [][]int32
	for i := range min(len(tokens)/length, count) {
		windows = append(windows, tokens[max(i, i*(len(tokens)/length)/count)*length:][:length])
	}
	if len(windows) < count {
		sampled, err := stream.Sample(ctx, yat.Bare(model), count-len(windows), length, seed, progress.Of(ctx, "sampling text"))
		if windows = append(windows, sampled...); err != nil {
			return nil, err
		}
	}
	for _, window := range windows {
		rows = append(rows, yat.Row{Tokens: slices.Concat(model.Start(), window)})
	}
	return rows, nil
}

// carried takes vectors that are added at a site to the final stream.
func (f *Fit) carried(ctx context.Context, site yat.Site, vectors [][]float32) ([][]float32, error) {
	j, err := f.jacobian(ctx, site)
	if err != nil {
		return nil, err
	}
	return f.model.Multiply(ctx, vectors, j, yat.Product{Transposed: true})
}

// across removes from vectors their part along the final stream's mean, which only rescales every logit.
func across(mean []float32, vectors [][]float32) [][]float32 {
	for _, v := range vectors {
		vec.AddScaled(v, -vec.Dot(v, mean)/(vec.Dot(mean, mean)+math.SmallestNonzeroFloat32), mean)
	}
	return vectors
}

// read returns what vectors at a site do to the final stream, but for rescaling it.
func (f *Fit) read(ctx context.Context, site yat.Site, vectors [][]float32) ([][]float32, error) {
	carried, err := f.carried(ctx, site, vectors)
	if err != nil {
		return nil, err
	}
	means, err := f.means(ctx)
	if err != nil {
		return nil, err
	}
	return across(f.model.Weights().FinalNorm.Visible(means.Row(f.model.LastLayer())), carried), nil
}
