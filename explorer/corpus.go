package explorer

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// scanText indexes what is left of a text. It takes one window at a time, where
// [whitebox.Index.Scan] takes enough to fill every core, so a request finds little in its way.
func scanText(ctx context.Context, model *yat.Model, index *whitebox.Index, text string, progress func(done, total int)) error {
	var tokens []int32
	for piece, err := range data.Stream(strings.NewReader(text)) {
		more, encodeErr := model.Tokenizer().Encode(piece)
		if err := cmp.Or(err, encodeErr, ctx.Err()); err != nil {
			return err
		}
		tokens = append(tokens, more...)
		progress(0, 0)
	}
	for window := range slices.Chunk(tokens[min(index.Tokens(), len(tokens)):], model.TextWindow()) {
		if err := index.Add(ctx, window); err != nil {
			return err
		}
		progress(index.Tokens(), len(tokens))
	}
	return nil
}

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
