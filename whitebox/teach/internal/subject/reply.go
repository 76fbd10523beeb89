package subject

import (
	"cmp"
	"context"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// Replies returns the greedy reply to each cue, of at most so many tokens. Cues go together that share a stem and are of like length.
func Replies(ctx context.Context, model *yat.Model, cues []Cue, most int, progress func(done, total int)) ([]string, error) {
	const together = 48
	order, replies, done := vec.Range(len(cues)), make([]string, len(cues)), 0
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Or(cues[a].Stem-cues[b].Stem, len(cues[a].Tokens)-len(cues[b].Tokens)) })
	for some := range slices.Chunk(order, together) {
		var rows []yat.Row
		for _, i := range some {
			rows = append(rows, yat.Row{Tokens: cues[i].Tokens})
		}
		added, err := model.Continue(ctx, rows, yat.Sampling{Tokens: most})
		if err != nil {
			return nil, err
		}
		for row, i := range some {
			replies[i] = model.Tokenizer().Decode(added[row]...)
		}
		done += len(some)
		progress(done, len(cues))
	}
	return replies, nil
}
