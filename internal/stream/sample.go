package stream

import (
	"context"
	"math/rand/v2"

	"github.com/yatbox/yatbox/yat"
)

// Sample returns rows of text that the model writes itself, which suits any model and needs no download. Each row
// starts from a random token, because a chat model would otherwise begin them all with its system message.
// Sample calls report with the number of tokens so far, and does no work while report runs.
func Sample(
	ctx context.Context, model *yat.Model, rows, length int, seed uint64, report func(done, total int),
) ([][]int32, error) {
	rng := rand.New(rand.NewPCG(seed, 0))
	openings := make([]yat.Row, rows)
	texts := make([][]int32, rows)
	for i := range openings {
		const commonest = 8192 // A vocabulary starts with its commonest tokens.
		texts[i] = []int32{rng.Int32N(min(int32(model.Tokenizer().Size()), commonest))}
		openings[i].Tokens = append(model.Start(), texts[i]...)
	}
	if length == 1 {
		return texts, nil
	}
	const mostCached = 128 << 20 // entries of the key-value cache
	c := model.Config()
	done := rows
	atOnce := max(mostCached/(length*2*c.Layers*c.KVHeads()*c.HeadWidth()), 1)
	for first := 0; first < rows; first += atOnce {
		some := openings[first:min(first+atOnce, rows)]
		sampling := yat.Sampling{Tokens: length - 1, Temperature: 0.9, Seed: seed + uint64(first)<<32, Endless: true}
		err := model.ContinueEach(ctx, some, sampling, func(row int, token int32) bool {
			texts[first+row] = append(texts[first+row], token)
			done++
			if row == len(some)-1 {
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
