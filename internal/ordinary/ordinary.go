// Package ordinary has a short passage of everyday text, which shows what a slot usually does.
package ordinary

import (
	"context"
	_ "embed"

	"github.com/yatbox/yatbox/yat"
)

// Passage is 220 English words on many topics.
//
//go:embed passage.txt
var Passage string

// For returns the [Passage], or one that the model writes itself if it lacks some of those letters.
func For(ctx context.Context, model *yat.Model) (string, error) {
	if _, err := model.Tokenizer().Encode(Passage); err == nil {
		return Passage, nil
	}
	return model.Generate(ctx, model.Tokenizer().Decode(0), yat.Sampling{Tokens: 512, Temperature: 1, Endless: true})
}

// Tokens is [For] as tokens.
func Tokens(ctx context.Context, model *yat.Model) ([]int32, error) {
	text, err := For(ctx, model)
	if err != nil {
		return nil, err
	}
	return model.Tokenizer().Encode(text)
}
