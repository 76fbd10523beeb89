package circuit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"weak"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/internal/ordinary"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// Means is each slot's mean activation on some text, by layer.
type Means [][]float32

// OrdinaryMeans is [MeansOn] a built-in passage of 220 English words. They are
// much of a graph's work, so they are kept for the last few models, and in the cache folder.
func OrdinaryMeans(ctx context.Context, model *yat.Model) (means Means, err error) {
	means, known := recentMeans.Get(weak.Make(model))
	if !known {
		if means, err = storedMeans(ctx, model); err == nil {
			recentMeans.Add(weak.Make(model), means)
		}
	}
	return means, err
}

var recentMeans, _ = lru.New[weak.Pointer[yat.Model], Means](4) // Only a size under 1 fails.

func storedMeans(ctx context.Context, model *yat.Model) (means Means, err error) {
	const large = 32 << 20 // A smaller model measures them in a moment, and one with added slots is seldom seen twice.
	if model.Size() < large || model.Size() != yat.Bare(model).Size() {
		return ordinaryMeans(ctx, model)
	}
	path := cache.Path("means", model.Fingerprint(), ordinary.Passage)
	stored, err := cache.Tensor(path, func() (*yat.Tensor, error) {
		means, err := ordinaryMeans(ctx, model)
		if err != nil {
			return nil, err
		}
		return yat.Matrix(means...), nil
	})
	if err != nil {
		return nil, err
	}
	return stored.AllRows(), nil
}

func ordinaryMeans(ctx context.Context, model *yat.Model) (Means, error) {
	text, err := ordinary.For(ctx, model)
	if err != nil {
		return nil, err
	}
	return MeansOn(ctx, model, text)
}

// MeansOn measures each slot's mean on a text, the sink left out. Of a long
// text it reads 16 windows, evenly spread.
func MeansOn(ctx context.Context, model *yat.Model, text string) (Means, error) {
	tokens, err := model.Tokenizer().Encode(text)
	if err != nil {
		return nil, err
	}
	sunk := model.Sink() - len(model.Start())
	if len(tokens) <= sunk {
		return nil, errors.New("the text for the means is empty; give a few hundred words")
	}
	means := make(Means, model.Config().Layers)
	for layer := range means {
		means[layer] = make([]float32, model.Slots(layer))
	}
	windows, count := slices.Collect(slices.Chunk(tokens, model.TextWindow())), 0
	for i := range min(len(windows), 16) {
		windows[i] = windows[max(i, i*len(windows)/16)]
		count += len(windows[i]) - sunk
	}
	for some := range slices.Chunk(windows[:min(len(windows), 16)], 4) {
		recording, err := yat.RunText(ctx, model, some, everyLayer(len(means), yat.Slots))
		if err != nil {
			return nil, err
		}
		for site, rows := range recording {
			for _, row := range rows {
				for position := sunk; position < row.Rows(); position++ {
					vec.AddScaled(means[site.Layer], 1/float64(count), row.Row(position))
				}
			}
		}
	}
	return means, nil
}

func (m Means) check(model *yat.Model) error {
	for layer := range model.Config().Layers {
		if len(m) != model.Config().Layers || len(m[layer]) != model.Slots(layer) {
			return fmt.Errorf("the means don't fit the slots of layer %d; measure them on this model", layer)
		}
	}
	return nil
}
