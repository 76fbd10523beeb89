package explorer

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/whitebox"
)

// scanText indexes what is left of a text. It takes one window at a time, where
// [whitebox.Index.Scan] takes enough to fill every core, so a request finds little in its way.
func (x *indexer) scanText(ctx context.Context, index *whitebox.Index, progress func(done, total int)) error {
	var tokens []int32
	for piece, err := range textfile.Stream(strings.NewReader(x.options.Corpus)) {
		more, encodeErr := x.model.Tokenizer().Encode(piece)
		if len(tokens) > 0 {
			more, encodeErr = tokenizers.Continuation(x.model.Tokenizer(), piece)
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
		report := func(tokens, _ int) { progress(before+tokens/2, windows*window*sampledRows) }
		texts, err := stream.Sample(ctx, x.model, sampledRows, length, uint64(before), report)
		for row := (index.Tokens() - before) / length; row < sampledRows && err == nil; row++ {
			err = x.add(ctx, index, texts[row])
			report(round+index.Tokens()-before, 0)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

const sampledRows = 16
