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
func (x *indexer) scanText(ctx context.Context, index *whitebox.Index, progress func(done, total int)) error {
	var tokens []int32
	for piece, err := range data.Stream(strings.NewReader(x.options.Corpus)) {
		more, encodeErr := x.model.Tokenizer().Encode(piece)
		if len(tokens) > 0 {
			more, encodeErr = data.Continuation(x.model.Tokenizer(), piece)
		}
		if err := cmp.Or(err, encodeErr, ctx.Err()); err != nil {
			return err
		}
		tokens = append(tokens, more...)
		progress(0, 0)
	}
	for window := range slices.Chunk(tokens[min(index.Tokens(), len(tokens)):], x.model.TextWindow()) {
		if err := x.add(ctx, index, window); err != nil {
			return err
		}
		progress(index.Tokens(), len(tokens))
	}
	return nil
}

func (x *indexer) add(ctx context.Context, index *whitebox.Index, window []int32) error {
	return x.traffic.inLull(ctx, func(ctx context.Context) error { return index.Add(ctx, window) })
}

// scanOwnText indexes text that the model samples, which suits any model and needs no download. The first
// rounds are short, so that cards soon show something. Each has its own seed, so a cached index goes on
// with the text that it would have had.
func (x *indexer) scanOwnText(ctx context.Context, index *whitebox.Index, progress func(done, total int)) error {
	const windows, shortest = 16, 8
	window := x.model.TextWindow()
	for written, length := 0, 0; written < windows*window; written += length { // in each row
		length = min(max(written, shortest), window-written%window)
		before, round := written*sampledRows, length*sampledRows
		if index.Tokens() >= before+round {
			continue
		}
		// Writing a round counts as half of its work, and reading it as the other half.
		report := func(tokens int) { progress(before+tokens/2, windows*window*sampledRows) }
		texts, err := sample(ctx, x.model, length, uint64(before), report)
		for row := (index.Tokens() - before) / length; row < sampledRows && err == nil; row++ {
			err = x.add(ctx, index, texts[row])
			report(round + index.Tokens() - before)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

const sampledRows = 16

// sample writes so many tokens in each row. It reports after every token, which is where it gives way to requests.
func sample(ctx context.Context, model *yat.Model, length int, seed uint64, report func(tokens int)) ([][]int32, error) {
	opening := model.Start()
	if len(opening) == 0 {
		newline, _ := model.Token("\n") // A model that lacks one opens with its token 0.
		opening = []int32{newline}
	}
	rows, texts := slices.Repeat([]yat.Row{{Tokens: opening}}, sampledRows), make([][]int32, sampledRows)
	sampling := yat.Sampling{Tokens: length, Temperature: 0.9, Seed: seed, Endless: true}
	return texts, model.ContinueEach(ctx, rows, sampling, func(row int, token int32) bool {
		if texts[row] = append(texts[row], token); row == sampledRows-1 {
			report(sampledRows * len(texts[row]))
		}
		return true
	})
}
