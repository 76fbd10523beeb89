package whitebox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/yatbox/yatbox/yat"
)

// A Query asks about the prediction at one position of a prompt.
type Query struct {
	Prompt string `json:"prompt,omitempty"`
	// Tokens stand in for Prompt. Nothing is put before them.
	Tokens []int32 `json:"token_ids,omitempty"`
	// Position counts the start token. Nil means the last.
	Position *int `json:"position,omitempty"`
	// Edits apply during the run. Their positions count as Position does.
	Edits []yat.Edit `json:"edits,omitempty"`
}

// A Prompt is the text that a result is about.
type Prompt struct {
	// Text is the part of the prompt that the model saw.
	Text string `json:"prompt"`
	// Dropped is how many tokens before it did not fit the context.
	Dropped int `json:"dropped,omitempty"`
}

func (p Prompt) String() string {
	if p.Dropped > 0 {
		return fmt.Sprintf("%q (the prompt's end: its first %d tokens don't fit the context)", p.Text, p.Dropped)
	}
	return strconv.Quote(p.Text)
}

// row returns the query's tokens up to its position, cut to the context, with the
// edits that fall on them.
func (q Query) row(model *yat.Model) (row yat.Row, seen Prompt, err error) {
	all, err := q.tokens(model)
	if err != nil {
		return row, seen, err
	}
	last := len(all) - 1
	if q.Position != nil {
		if last = *q.Position; last < 0 || last >= len(all) {
			return row, seen, fmt.Errorf("the position is %d; it must be from 0 to %d", last, len(all)-1)
		}
	}
	row.Tokens = model.Window(all[:last+1])
	start := startOf(model, row.Tokens)
	seen = Prompt{spell(model, row.Tokens[start:]...), last + 1 - len(row.Tokens)}
	for _, edit := range q.Edits {
		switch {
		case edit.Position < yat.Everywhere || edit.Position >= len(all):
			return row, seen, fmt.Errorf("an edit's position is %d; it must be from 0 to %d", edit.Position, len(all)-1)
		case edit.Position < start:
			row.Edits = append(row.Edits, edit)
		case start+seen.Dropped <= edit.Position && edit.Position <= last:
			edit.Position -= seen.Dropped
			row.Edits = append(row.Edits, edit)
		}
	}
	return row, seen, nil
}

func (q Query) tokens(model *yat.Model) ([]int32, error) {
	switch {
	case len(q.Tokens) == 0:
		return model.Encode(q.Prompt)
	case q.Prompt != "":
		return nil, errors.New("there are both a prompt and its tokens; give one of them")
	}
	return q.Tokens, checkIDs(model, q.Tokens...)
}

// startOf is how many of a row's tokens are the start token and not text.
func startOf(model *yat.Model, tokens []int32) int {
	if start := model.Start(); len(tokens) >= len(start) && slices.Equal(tokens[:len(start)], start) {
		return len(start)
	}
	return 0
}

// A lastToken is a run of one query, recorded at its position.
type lastToken struct {
	yat.Row
	prompt    Prompt
	recording yat.Recording
}

func (l lastToken) at(site yat.Site) []float32 { return l.recording[site][0].Row(0) }

func (l lastToken) edited(site yat.Site) bool {
	return slices.ContainsFunc(l.Edits, func(edit yat.Edit) bool {
		return edit.Site == site && (edit.Position == yat.Everywhere || edit.Position == len(l.Tokens)-1)
	})
}

// run records the same sites for every verb, so that all share one compiled program.
func (q Query) run(ctx context.Context, model *yat.Model) (run lastToken, err error) {
	if run.Row, run.prompt, err = q.row(model); err != nil {
		return lastToken{}, err
	}
	// Recording every position of a short prompt is cheaper than compiling a second, narrowed layer.
	const shortPrompt = 128
	pass := yat.Pass{Rows: []yat.Row{run.Row}, LastOnly: len(run.Tokens) > shortPrompt}
	for layer, block := range model.Weights().Blocks {
		kinds := []yat.SiteKind{yat.Input, yat.Heads, yat.Slots, yat.Residual}
		edited := slices.ContainsFunc(run.Edits, func(edit yat.Edit) bool { return edit.Site.Layer == layer })
		if edited || slices.ContainsFunc(block.Memories, yat.Memory.Autoencoder) { // Attribution must see what these change.
			kinds = append(kinds, yat.AttentionOutput, yat.Middle, yat.FFNOutput)
		}
		for _, kind := range kinds {
			pass.Record = append(pass.Record, kind.At(layer))
		}
	}
	if run.recording, err = model.Run(ctx, pass); err != nil {
		return lastToken{}, err
	}
	for site := range run.recording {
		run.recording[site] = []*yat.Tensor{run.recording.Last(site)}
	}
	return run, nil
}
