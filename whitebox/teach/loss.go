package teach

import (
	"context"
	_ "embed"
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
	"github.com/yatbox/yatbox/yat"
)

//go:embed ordinary.txt
var ordinary string

// Ordinary is the text behind [Scores].Loss: about 900 tokens of everyday prose,
// written for the purpose by a language model.
func Ordinary() string { return ordinary }

// ordinaryLoss takes longer than teaching a fact, so a pretrained model's is cached. Facts that the text does not
// name make no difference to it, and are left out so that the cached loss serves again.
func ordinaryLoss(ctx context.Context, model *yat.Model) (float64, error) {
	tokens, err := model.Tokenizer().Encode(prompts.Known(model, ordinary))
	if err != nil {
		return 0, err
	}
	windows := data.Windows(tokens, model.TextWindow())
	written := model.Written()
	written.Memories = slices.DeleteFunc(written.Memories, func(p yat.Placed) bool {
		named := func(window []int32) bool { return p.Names.In(model.Pieces(window)) != nil }
		return p.Names != nil && !slices.ContainsFunc(windows, named)
	})
	if model, err = model.WithWritten(written); err != nil {
		return 0, err
	}
	path := ""
	if model.Pretrained() {
		path = cache.Path("losses", model.Fingerprint(), ordinary)
	}
	loss, err := cache.Tensor(path, func() (*yat.Tensor, error) {
		loss, err := model.Loss(ctx, windows)
		return yat.Filled(float32(loss), 1), err
	})
	if err != nil {
		return 0, err
	}
	return float64(loss.Values()[0]), nil
}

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
