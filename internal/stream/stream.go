// Package stream cuts a text of any size into windows of tokens, in memory that does not grow with it.
package stream

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/yat"
)

// A literal is a text that was given as a string. Unlike a file's, its line ends and
// its NULs are meant, and stay as they are.
type literal struct {
	*strings.Reader
	text string
}

// Literal returns a text that is read just as it is.
func Literal(text string) io.Reader { return literal{strings.NewReader(text), text} }

// A Cutter says how to cut a text.
type Cutter struct {
	Model *yat.Model
	// Length is a window's tokens, and Width how many numbers will be kept of each.
	Length, Width int
	// Unknown stands −1−c in for a character c that the model lacks, which is otherwise an error.
	Unknown bool
}

// Windows yields a few windows at a time, of which the last may be short, and reports the progress.
// If the text can be read twice, a fault at its end is refused before the work.
func (c Cutter) Windows(ctx context.Context, text io.Reader) iter.Seq2[[][]int32, error] {
	const mostNumbers, mostTokens = 1 << 24, 4096
	atOnce, report := max(min(mostNumbers/c.Width, mostTokens)/c.Length, 1)*c.Length, progress.Of(ctx, "reading tokens")
	return func(yield func([][]int32, error) bool) {
		total, err := c.count(ctx, text)
		done, pending := 0, []int32(nil)
		hand := func(tokens []int32) bool {
			if err = ctx.Err(); err != nil || !yield(slices.Collect(slices.Chunk(tokens, c.Length)), nil) {
				return false
			}
			done += len(tokens)
			report(done, total)
			return true
		}
		wanted := err == nil
		if wanted {
			err = cmp.Or(c.each(text, func(tokens []int32) bool {
				for pending = append(pending, tokens...); wanted && len(pending) >= atOnce; pending = pending[atOnce:] {
					wanted = hand(pending[:atOnce])
				}
				return wanted
			}), err)
		}
		if wanted && err == nil && len(pending) > 0 {
			hand(pending)
		}
		if err != nil {
			yield(nil, err)
		}
	}
}

// count is 0 for a text that can be read only once.
func (c Cutter) count(ctx context.Context, text io.Reader) (count int, err error) {
	seeker, ok := text.(io.Seeker)
	if !ok {
		return 0, nil
	}
	start, err := seeker.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, nil // a pipe
	}
	err = c.each(text, func(tokens []int32) bool { count += len(tokens); return ctx.Err() == nil })
	_, seekErr := seeker.Seek(start, io.SeekStart)
	return count, cmp.Or(err, ctx.Err(), seekErr)
}

// each visits the tokens of a text, a bounded number at a time, until visit returns false.
func (c Cutter) each(text io.Reader, visit func([]int32) bool) error {
	pieces, read := textfile.Stream(text), 0
	if given, ok := text.(literal); ok && given.text != "" {
		pieces = func(yield func(string, error) bool) { yield(given.text, nil) }
	}
	for piece, err := range pieces {
		var tokens []int32
		if err == nil {
			tokens, err = c.encode(piece, read)
		}
		if read += len(tokens); err != nil || !visit(tokens) {
			return err
		}
	}
	return nil
}

func (c Cutter) encode(piece string, read int) (ids []int32, err error) {
	tokenizer := c.Model.Tokenizer()
	if read == 0 {
		ids, err = tokenizer.Encode(piece)
		ids = ids[c.Model.Started(ids):] // Every window gets its own.
	} else {
		ids, err = tokenizers.Continuation(tokenizer, piece)
	}
	unknown, lacks := errors.AsType[*tokenizers.UnknownCharError](err)
	if !lacks {
		return ids, err
	} else if unknown.Position += read; !c.Unknown {
		return nil, err
	}
	ids, chars, err := tokenizers.Lookup(tokenizer, piece)
	for i, id := range ids {
		if id < 0 {
			ids[i] = -1 - []rune(chars[i])[0]
		}
	}
	return ids, err
}

// Give passes results to a receiver, if there is one.
func Give[T any](receive func([]T) error, results []T) error {
	if receive == nil || len(results) == 0 {
		return nil
	}
	return receive(results)
}

// AppendTo returns a receiver that keeps all.
func AppendTo[T any](all *[]T) func([]T) error {
	return func(more []T) error {
		*all = append(*all, more...)
		return nil
	}
}
