package prompts

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// Progress is told how much of some work is done.
type Progress = func(done, total int)

// Quiet is the progress that reports nothing.
func Quiet(_, _ int) {}

// Record returns some sites at the positions that predict each pair's answer or, without an answer, at the prompt's
// last token. The edits apply to every pair. A direction's gate is read on the prompt alone, as in generation.
func Record(
	ctx context.Context, model *yat.Model, pairs []Pair, sites []yat.Site, edits ...yat.Edit,
) (yat.Recording, error) {
	if !yat.Gated(model) {
		return recordTogether(ctx, model, pairs, sites, edits)
	}
	all := yat.Recording{}
	for _, pair := range pairs {
		settled, err := yat.WithGatesRead(ctx, model, pair.Prompt)
		if err != nil {
			return nil, err
		}
		one, err := recordTogether(ctx, settled, []Pair{pair}, sites, edits)
		if err != nil {
			return nil, err
		}
		for site, rows := range one {
			all[site] = append(all[site], rows...)
		}
	}
	return all, nil
}

// recordTogether runs each distinct row once, so that two answers of one token to the same prompt share theirs.
func recordTogether(
	ctx context.Context, model *yat.Model, pairs []Pair, sites []yat.Site, edits []yat.Edit,
) (yat.Recording, error) {
	pass := yat.Pass{Record: sites, LastOnly: true, Recurring: true}
	rowOf := make([]int, len(pairs))
	seen := map[string]int{}
	for i, pair := range pairs {
		tokens := pair.Tokens()
		key := fmt.Sprint(tokens)
		if _, repeated := seen[key]; !repeated {
			seen[key] = len(pass.Rows)
			pass.Rows = append(pass.Rows, yat.Row{Tokens: tokens, Edits: edits})
		}
		rowOf[i] = seen[key]
		pass.LastOnly = pass.LastOnly && len(pair.Answer) <= 1
	}
	recording, err := model.Run(ctx, pass)
	if err != nil {
		return nil, err
	}
	byPair := yat.Recording{}
	for site, rows := range recording {
		for i, pair := range pairs {
			row := rows[rowOf[i]]
			byPair[site] = append(byPair[site], row.Slice(row.Rows()-max(len(pair.Answer), 1), row.Rows()))
		}
	}
	return byPair, nil
}

// Batches yields runs of pairs whose recordings are small enough to hold.
func Batches(pairs []Pair) iter.Seq[[]Pair] {
	const enoughTokens = 1 << 14
	return func(yield func([]Pair) bool) {
		start, tokens := 0, 0
		for i, pair := range pairs {
			tokens += len(pair.Prompt) + len(pair.Answer)
			if tokens < enoughTokens && i < len(pairs)-1 {
				continue
			}
			if !yield(pairs[start : i+1]) {
				return
			}
			start, tokens = i+1, 0
		}
	}
}

// An AnswerScore says how well a model predicts an answer that it is fed.
type AnswerScore struct {
	Loss float64 // the mean per token
	Top  bool    // Greedy decoding gives the answer.
}

// Score scores each pair's answer.
func Score(ctx context.Context, model *yat.Model, pairs []Pair, report Progress) ([]AnswerScore, error) {
	var all []AnswerScore
	for batch := range Batches(pairs) {
		recording, err := Record(ctx, model, batch, []yat.Site{model.Output()})
		if err != nil {
			return nil, err
		}
		answers := make([][]int32, len(batch))
		for i, pair := range batch {
			answers[i] = pair.Answer
		}
		scores, err := model.Score(ctx, recording[model.Output()], answers)
		if err != nil {
			return nil, err
		}
		for i, score := range scores {
			all = append(all, AnswerScore{Loss: vec.Mean(score.Loss), Top: slices.Equal(score.Top, answers[i])})
		}
		report(len(all), len(pairs))
	}
	return all, nil
}

// Replies returns the greedy reply to each pair's prompt, of at most so many tokens.
func Replies(ctx context.Context, model *yat.Model, pairs []Pair, tokens int, report Progress) ([]string, error) {
	const batchSize = 48
	// A batch is fastest if its prompts have one frame and are of like length.
	order := vec.Range(len(pairs))
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(pairs[a].Shared-pairs[b].Shared, len(pairs[a].Prompt)-len(pairs[b].Prompt))
	})
	replies, thinks := make([]string, len(pairs)), model.Thinks()
	done := 0
	for batch := range slices.Chunk(order, batchSize) {
		var rows []yat.Row
		for _, i := range batch {
			rows = append(rows, yat.Row{Tokens: pairs[i].Prompt})
		}
		added, err := model.Continue(ctx, rows, yat.Sampling{Tokens: tokens})
		if err != nil {
			return nil, err
		}
		for row, i := range batch {
			replies[i] = model.Tokenizer().Decode(added[row]...)
			if thinks { // Some models think whatever their template says, and only the answer counts.
				_, replies[i] = model.Splitter(pairs[i].Prompt).Split(replies[i])
			}
		}
		done += len(batch)
		report(done, len(pairs))
	}
	return replies, nil
}
