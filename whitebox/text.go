package whitebox

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/yat"
)

// An encoder turns one piece of a text into tokens.
type encoder func(piece string, opens bool) ([]int32, error)

func encoderOf(model *yat.Model) encoder {
	return func(piece string, opens bool) ([]int32, error) {
		if opens {
			return model.Tokenizer().Encode(piece)
		}
		return data.Continuation(model.Tokenizer(), piece)
	}
}

// A literal is a text that was given as a string. Unlike a file's, its line ends and
// its NULs are meant, and stay as they are.
type literal struct {
	*strings.Reader
	text string
}

func literally(text string) io.Reader { return literal{strings.NewReader(text), text} }

func stream(text io.Reader) iter.Seq2[string, error] {
	if given, ok := text.(literal); ok && given.text != "" {
		return func(yield func(string, error) bool) { yield(given.text, nil) }
	}
	return data.Stream(text)
}

// pieces yields the tokens of a text, a bounded number at a time.
func pieces(text io.Reader, encode encoder) iter.Seq2[[]int32, error] {
	return func(yield func([]int32, error) bool) {
		read := 0
		for piece, err := range stream(text) {
			var tokens []int32
			if err == nil {
				tokens, err = encode(piece, read == 0)
			}
			if unknown, ok := errors.AsType[*data.UnknownCharError](err); ok {
				unknown.Position += read
			}
			if read += len(tokens); !yield(tokens, err) || err != nil {
				return
			}
		}
	}
}

// countTokens reads a text once ahead of the model, if it can be read again, so that
// a fault at its end is refused before the work. Otherwise the count is 0.
func countTokens(ctx context.Context, text io.Reader, encode encoder) (count int, err error) {
	seeker, ok := text.(io.Seeker)
	if !ok {
		return 0, nil
	}
	start, err := seeker.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, nil // a pipe
	}
	for tokens, err := range pieces(text, encode) {
		if err != nil {
			return 0, err
		}
		if count += len(tokens); ctx.Err() != nil {
			return 0, ctx.Err()
		}
	}
	_, err = seeker.Seek(start, io.SeekStart)
	return count, err
}

// batches cuts a text into windows of a length, of which the last may be shorter,
// and yields so many of them at a time.
func batches(text io.Reader, encode encoder, length, count int) iter.Seq2[[][]int32, error] {
	return func(yield func([][]int32, error) bool) {
		cut := func(tokens []int32) [][]int32 { return slices.Collect(slices.Chunk(tokens, length)) }
		var pending []int32
		for tokens, err := range pieces(text, encode) {
			if err != nil {
				yield(nil, err)
				return
			}
			for pending = append(pending, tokens...); len(pending) >= length*count; pending = pending[length*count:] {
				if !yield(cut(pending[:length*count]), nil) {
					return
				}
			}
		}
		if len(pending) > 0 {
			yield(cut(pending), nil)
		}
	}
}

// windowsAtOnce is enough windows to keep a backend busy, and few enough that so
// many activations for each of their tokens stay small.
func windowsAtOnce(length, activations int) int {
	const mostActivations, mostTokens = 1 << 24, 4096
	return max(min(mostActivations/activations, mostTokens)/length, 1)
}

// recordSlots runs windows of text, and returns the slots of some layers at each of
// their tokens, without the start token.
func recordSlots(ctx context.Context, model *yat.Model, windows [][]int32, layers ...int) (yat.Recording, error) {
	var pass yat.Pass
	for _, window := range windows {
		pass.Rows = append(pass.Rows, yat.Row{Tokens: slices.Concat(model.Start(), window)})
	}
	for _, layer := range layers {
		pass.Record = append(pass.Record, yat.Slots.At(layer))
	}
	recording, err := model.Run(ctx, pass)
	for _, rows := range recording {
		for i, row := range rows {
			rows[i] = row.Slice(len(model.Start()), row.Rows())
		}
	}
	return recording, err
}

// give passes results to a receiver, if there is one.
func give[T any](receive func([]T) error, results []T) error {
	if receive == nil || len(results) == 0 {
		return nil
	}
	return receive(results)
}

func appendTo[T any](all *[]T) func([]T) error {
	return func(more []T) error {
		*all = append(*all, more...)
		return nil
	}
}
