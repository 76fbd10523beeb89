package teach

import (
	"context"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/yat"
)

// Cost is how much an edit raises the validation loss. A large model is measured
// on the start of the split only: about 8,000 tokens for GPT-2 small.
func Cost(ctx context.Context, before, after *yat.Model, corpus *data.Corpus) (float64, error) {
	const multiplications = 1e12
	windows, err := corpus.ValidationWindows(before.TextWindow())
	if err != nil {
		return 0, err
	}
	windows = windows[:min(len(windows), 1+multiplications/(before.Size()*before.TextWindow()))]
	was, err := before.Loss(ctx, windows)
	if err != nil {
		return 0, err
	}
	is, err := after.Loss(ctx, windows)
	return is - was, err
}
