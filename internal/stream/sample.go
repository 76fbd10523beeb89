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
	const mostCached = 128 << 20 // keys' and values' entries
	c, done := model.Config(), rows
	atOnce := max(mostCached/(length*2*c.Layers*c.KVHeads()*c.HeadWidth()), 1)
	for first := 0; first < rows; first += atOnce {
		some := openings[first:min(first+atOnce, rows)]
		sampling := yat.Sampling{Tokens: length - 1, Temperature: 0.9, Seed: seed + uint64(first)<<32, Endless: true}
		err := model.ContinueEach(ctx, some, sampling, func(row int, token int32) bool {
			if texts[first+row], done = append(texts[first+row], token), done+1; row == len(some)-1 {
				report(done, rows*length)
			}
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return texts, nil
}
