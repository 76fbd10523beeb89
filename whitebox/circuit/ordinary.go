package circuit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/ordinary"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Means has each slot's mean activation on some text, as a tensor [1, slots] for each layer. They stay on the device
// until they are read.
type Means []*yat.Tensor

type ordinaryMeansKey struct{}

// OrdinaryMeans is [MeansOn] a built-in passage of 220 English words. They are much of a graph's work, so they are kept
// with the model, and in the cache folder.
func OrdinaryMeans(ctx context.Context, model *yat.Model) (Means, error) {
	if known, ok := model.Memo().Load(ordinaryMeansKey{}); ok {
		return known.(Means), nil
	}
	means, err := cachedMeans(ctx, model)
	if err != nil {
		return nil, err
	}
	model.Memo().Store(ordinaryMeansKey{}, means)
	return means, nil
}

func cachedMeans(ctx context.Context, model *yat.Model) (Means, error) {
	const large = 32 << 20 // A smaller model measures them in a moment, and one with added slots is seldom seen twice.
	if model.Size() < large || model.Size() != yat.Bare(model).Size() {
		return measureOrdinaryMeans(ctx, model)
	}
	path := cache.Path("means", model.Fingerprint(), ordinary.Passage)
	stored, err := cache.Tensor(path, func() (*yat.Tensor, error) {
		means, err := measureOrdinaryMeans(ctx, model)
		if err != nil {
			return nil, err
		}
		return nn.Stacked(means...), nil
	})
	if err != nil {
		return nil, err
	}
	return yat.Apply(model, splitRowsProgram{}, stored)
}

type splitRowsProgram struct{}

func (splitRowsProgram) Build(in *ops.Inputs) []*graph.Node {
	matrix := in.Next()
	return graph.Split(matrix, 0, matrix.Shape().Dim(0))
}

func measureOrdinaryMeans(ctx context.Context, model *yat.Model) (Means, error) {
	text, err := ordinary.For(ctx, model)
	if err != nil {
		return nil, err
	}
	return MeansOn(ctx, model, text)
}

// MeansOn measures each slot's mean on a text, with the sink left out. Of a long text it reads 16 windows, evenly
// spread.
func MeansOn(ctx context.Context, model *yat.Model, text string) (Means, error) {
	const mostWindows = 16
	tokens, err := model.Tokenizer().Encode(text)
	if err != nil {
		return nil, err
	}
	if len(model.Start())+len(tokens) <= model.Sink() {
		return nil, errors.New("the text for the means is empty; give a few hundred words")
	}
	var e yat.Experiment
	windows := slices.Collect(slices.Chunk(tokens, model.TextWindow()))
	for i := range min(len(windows), mostWindows) {
		window := windows[max(i, i*len(windows)/mostWindows)]
		e.Rows = append(e.Rows, yat.Row{Tokens: slices.Concat(model.Start(), window)})
	}
	afterSink := nn.AllOf(e.Rows, model.Sink())
	for _, site := range everyLayer(model.Config().Layers, yat.Slots) {
		e.Readouts = append(e.Readouts, yat.Readout{Site: site, At: afterSink, Reduce: nn.Mean()})
	}
	return model.Measure(ctx, e)
}

// check returns an error unless the means are nil or fit the model.
func (m Means) check(model *yat.Model) error {
	for layer := 0; m != nil && layer < model.Config().Layers; layer++ {
		if len(m) != model.Config().Layers || !slices.Equal(m[layer].Shape(), []int{1, model.Slots(layer)}) {
			return fmt.Errorf("the means don't fit the slots of layer %d; measure them on this model", layer)
		}
	}
	return nil
}
