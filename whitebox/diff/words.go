package diff

import (
	"context"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// favoured reads the mean gap between two models' final streams in words. A narrow fine-tune leaves its topic there on
// any text. There are none unless they stand out as no random vector's would.
func favoured(ctx context.Context, base *yat.Model, reader lens.Lens, streams [2]*yat.Tensor) (lens.Words, error) {
	const mostWords = 10
	var means [2][]float32
	for i, stream := range streams {
		mean, err := base.Reduce(ctx, stream, nn.Activations, nn.Mean())
		if err != nil {
			return nil, err
		}
		means[i] = mean.Values()
	}
	gap := lens.AddedAfter(base.LastLayer(), yat.Matrix(vec.Minus(means[0], means[1])))
	written, err := reader.Writes(ctx, base, gap, 1, mostWords)
	if err != nil {
		return nil, err
	}
	return written[0].Words, nil
}
