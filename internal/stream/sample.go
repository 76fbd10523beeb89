package stream

import (
	"context"
	"math/rand/v2"

	"github.com/yatbox/yatbox/yat"
)

// Sample returns rows of text that the model writes itself, which suits any model and needs no download. Each
// goes on from a random token, or a chat model would begin them all with its system message. It reports
// how many tokens it has, and does no work while report runs.
func Sample(ctx context.Context, model *yat.Model, rows, length int, seed uint64, report func(done, total int)) ([][]int32, error) {
	rng, openings, texts := rand.New(rand.NewPCG(seed, 0)), make([]yat.Row, rows), make([][]int32, rows)
	for i := range openings {
		const commonest = 8192 // A vocabulary starts with its commonest tokens.
		texts[i] = []int32{rng.Int32N(min(int32(model.Tokenizer().Size()), commonest))}
		openings[i].Tokens = append(model.Start(), texts[i]...)
	}
	if length == 1 {
		return texts, nil
	}
	sampling := yat.Sampling{Tokens: length - 1, Temperature: 0.9, Seed: seed, Endless: true}
	return texts, model.ContinueEach(ctx, openings, sampling, func(row int, token int32) bool {
		if texts[row] = append(texts[row], token); row == rows-1 {
			report(rows*len(texts[row]), rows*length)
		}
		return true
	})
}
