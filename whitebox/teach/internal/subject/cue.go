// Package subject reads a model's state at the subject of a prompt, and searches
// for the shift of that state which brings out an answer.
package subject

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// Blank marks where a template's subject goes.
const Blank = "{}"

// Fill puts the subject in every blank.
func Fill(template, subject string) string { return strings.ReplaceAll(template, Blank, subject) }

// A Cue is a prompt followed by all of its answer but the last token, so that
// its last positions predict the answer.
type Cue struct {
	Tokens, Answer []int32
	Ends           []int // the position of the subject's last token, for each mention
	Kept           int   // how many of its last places are to predict what they do without a shift
	Stem           int   // how many of its first tokens other cues may share
}

// Asked is the number of tokens before the answer.
func (c Cue) Asked() int { return len(c.Tokens) - max(len(c.Answer)-1, 0) }

// Prompt is the cue without its answer.
func (c Cue) Prompt() Cue { return Cue{Tokens: c.Tokens[:c.Asked()], Stem: c.Stem} }

// Then is the cue with a longer answer.
func (c Cue) Then(tokens ...int32) Cue {
	if asked := c.Asked(); len(tokens) > 0 {
		c.Answer = slices.Concat(c.Answer, tokens)
		c.Tokens = slices.Concat(c.Tokens[:asked], c.Answer[:len(c.Answer)-1])
	}
	return c
}

// Within is [Frame.Pose] for a built-in template, less the characters that the model
// lacks. If that does not fit the context, it is the fallback.
func Within(model *yat.Model, template, subject string, fallback Cue) Cue {
	before, after, _ := strings.Cut(template, Blank)
	known := func(text string) string { return tokenizers.DropUnknown(model.Tokenizer(), text) }
	cue, err := Frame{}.Pose(model, known(before)+Blank+known(after), subject, "")
	if err != nil {
		return fallback
	}
	return cue
}

// End is the position of the subject's last mention.
func (c Cue) End() int { return c.Ends[len(c.Ends)-1] }

// UpToSubject is the cue cut off after its subject, with no answer.
func (c Cue) UpToSubject() Cue { return Cue{Tokens: c.Tokens[:c.End()+1], Ends: c.Ends} }

// Read returns each site's vector at the end of each cue's subject.
func Read(ctx context.Context, model *yat.Model, cues []Cue, sites ...yat.Site) (yat.Recording, error) {
	pass := yat.Pass{Recurring: true, Record: sites, LastOnly: true}
	for _, cue := range cues {
		pass.Rows = append(pass.Rows, yat.Row{Tokens: cue.UpToSubject().Tokens})
	}
	return model.Run(ctx, pass)
}

// An Outcome is how a model answers a cue.
type Outcome struct {
	Loss float64 // the answer's mean, per token
	Top  bool    // greedy decoding gives the answer
}

// Ask scores each cue's answer. It runs each distinct row once, so two one-token
// answers to a prompt share theirs, and holds only a few hundred rows at a time.
func Ask(ctx context.Context, model *yat.Model, cues []Cue, progress func(done, total int)) (outcomes []Outcome, err error) {
	for some := range Batches(cues) {
		var rows []yat.Row
		rowOf, seen, answers := make([]int, len(some)), map[string]int{}, make([][]int32, len(some))
		for i, cue := range some {
			key := fmt.Sprint(cue.Tokens)
			if _, ok := seen[key]; !ok {
				seen[key], rows = len(rows), append(rows, yat.Row{Tokens: cue.Tokens})
			}
			rowOf[i], answers[i] = seen[key], cue.Answer
		}
		recording, err := model.Run(ctx, yat.Pass{Recurring: true, Rows: rows, Record: []yat.Site{model.Output()}, LastOnly: Single(some)})
		if err != nil {
			return nil, err
		}
		outputs := make([]*yat.Tensor, len(some))
		for i, row := range rowOf {
			outputs[i] = recording[model.Output()][row]
		}
		scores, err := model.Score(ctx, outputs, answers)
		if err != nil {
			return nil, err
		}
		for i, score := range scores {
			outcomes = append(outcomes, Outcome{vec.Mean(score.Loss), slices.Equal(score.Top, answers[i])})
		}
		progress(len(outcomes), len(cues))
	}
	return outcomes, nil
}

// Single reports whether every answer is one token, so that only last positions matter.
func Single(cues []Cue) bool {
	return !slices.ContainsFunc(cues, func(c Cue) bool { return len(c.Answer) > 1 })
}

// Batches yields runs of cues whose recordings are small enough to hold.
func Batches(cues []Cue) iter.Seq[[]Cue] {
	const enoughTokens = 1 << 14
	return func(yield func([]Cue) bool) {
		start, tokens := 0, 0
		for i, cue := range cues {
			if tokens += len(cue.Tokens); tokens >= enoughTokens || i == len(cues)-1 {
				if !yield(cues[start : i+1]) {
					return
				}
				start, tokens = i+1, 0
			}
		}
	}
}
