package explorer

import (
	"context"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// scanOwnText indexes text that the model samples, which suits any model and needs no download.
// Each round has its own seed, so a cached index goes on with the text that it would have had.
func scanOwnText(ctx context.Context, model *yat.Model, index *whitebox.Index, progress func(done, total int)) error {
	const rows, windows = 16, 256
	opening := model.Start()
	if len(opening) == 0 {
		newline, _ := model.Token("\n") // A model that lacks one opens with its token 0.
		opening = []int32{newline}
	}
	batch := make([]yat.Row, rows)
	for i := range batch {
		batch[i].Tokens = opening
	}
	for total := windows * model.TextWindow(); index.Tokens() < total; progress(index.Tokens(), total) {
		text, err := model.Continue(ctx, batch, yat.Sampling{Tokens: model.TextWindow(), Temperature: 0.9, Seed: uint64(index.Tokens()), Endless: true})
		if err != nil {
			return err
		}
		if err := index.Add(ctx, text...); err != nil {
			return err
		}
	}
	return nil
}
