package stream

import (
	"context"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// Prompts runs encoded prompts a few at a time, and visits each in order with a matrix for each site. That has the
// prompt's last token alone or, with a list of where each starts, its tokens from there on. What all begin with,
// such as a chat's system message, runs once.
func Prompts(ctx context.Context, model *yat.Model, prompts [][]int32, starts []int, sites []yat.Site, visit func(prompt int, vectors []*yat.Tensor) error) error {
	const mostTokens, mostNumbers = 1 << 13, 1 << 25
	past, err := sharedPast(ctx, model, prompts, starts)
	if err != nil {
		return err
	}
	width, report := 0, progress.Of(ctx, "reading")
	for _, site := range sites {
		width += model.Axes(site, 0).Width()
	}
	for done := 0; done < len(prompts); {
		report(done, len(prompts))
		pass := yat.Pass{Record: sites, LastOnly: starts == nil}
		for tokens, numbers := 0, 0; done+len(pass.Rows) < len(prompts) && tokens < mostTokens && numbers < mostNumbers; {
			row := yat.Row{Tokens: prompts[done+len(pass.Rows)], Past: past}
			if pass.Rows, tokens = append(pass.Rows, row), tokens+row.Running(); pass.LastOnly {
				numbers += width
			} else {
				numbers = tokens * width
			}
		}
		recording, err := model.Run(ctx, pass)
		if err != nil {
			return err
		}
		for i, row := range pass.Rows {
			vectors := make([]*yat.Tensor, len(sites))
			for s, site := range sites {
				if vectors[s] = recording[site][i]; starts != nil {
					vectors[s] = vectors[s].Slice(starts[done]-row.First(), row.Running())
				}
			}
			if err := visit(done, vectors); err != nil {
				return err
			}
			done++
		}
	}
	report(len(prompts), len(prompts))
	return nil
}

// sharedPast is nil where it would save less than its own pass costs.
func sharedPast(ctx context.Context, model *yat.Model, prompts [][]int32, starts []int) (*yat.Past, error) {
	const leastSaved = 256
	length, tokens := len(prompts[0]), 0
	for _, prompt := range prompts {
		length, tokens = min(length, Shared(prompts[0], prompt), len(prompt)-1), tokens+len(prompt)
	}
	if starts != nil {
		length = min(length, slices.Min(starts))
	}
	if saved := length * len(prompts); saved < max(leastSaved, tokens/16) || yat.Gated(model) {
		return nil, nil
	}
	sites := yat.Sites(vec.Range(model.Config().Layers), yat.Keys, yat.Values)
	recording, err := model.Run(ctx, yat.Pass{Rows: yat.Rows(prompts[0][:length]), Record: sites})
	return recording.Past(0, length), err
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
