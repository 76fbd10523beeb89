package stream

import (
	"context"
	"fmt"
	"iter"

	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/yat"
)

// Prompts cuts encoded prompts into rows for experiments of a moderate size, of which each reads so many numbers
// for a row. It yields each list of rows with the index of its first prompt, and reports progress.
func Prompts(ctx context.Context, prompts [][]int32, numbers func(tokens []int32) int) iter.Seq2[int, []yat.Row] {
	const mostTokens, mostNumbers = 1 << 14, 1 << 25
	report := progress.Of(ctx, "reading")
	return func(yield func(int, []yat.Row) bool) {
		for first := 0; first < len(prompts); {
			report(first, len(prompts))
			end, tokens, read := first, 0, 0
			for ; end < len(prompts) && tokens < mostTokens && read < mostNumbers; end++ {
				tokens += len(prompts[end])
				read += numbers(prompts[end])
			}
			if !yield(first, yat.Rows(prompts[first:end]...)) {
				return
			}
			first = end
		}
		report(len(prompts), len(prompts))
	}
}

// Shared is how many tokens two sequences begin with alike.
func Shared(a, b []int32) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}

// Whole returns a text's tokens, if they fit the context.
func Whole(model *yat.Model, text yat.Text) ([]int32, error) {
	t, err := model.Tokenize(text)
	if context := model.Config().Context; len(t.IDs) > context {
		return nil, fmt.Errorf("it has %d tokens, and the model's context is %d; shorten it", len(t.IDs), context)
	}
	return t.IDs, err
}
