package subject

import (
	"context"
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// passages go on from a subject to something else, at the steps that they are listed
// under. Without them a value takes over all the text after its subject.
var passages = map[int]string{2: ", and so she opened the", 4: "! I did not want to go", 6: ". It rained all day, and we"}

// A passage is some tokens, and what the model expects after the last few of them when no subject comes first.
type passage struct {
	tokens   []int32
	expected [][]float32
}

// readPassage returns nil if the model's vocabulary or context has no room for the text.
func readPassage(ctx context.Context, model *yat.Model, text string) (*passage, error) {
	const neutral, places = "That was all", 4
	known := func(text string) string { return data.DropUnknown(model.Tokenizer(), text) }
	tokens, err := model.Tokenizer().Encode(known(text))
	if err != nil || len(tokens) < places {
		return nil, err
	}
	whole, err := model.Encode(known(neutral + text))
	if err != nil || len(whole) > model.Config().Context {
		return nil, err
	}
	site := model.Output()
	recording, err := model.Run(ctx, yat.Pass{Rows: yat.Rows(whole), Record: []yat.Site{site}})
	if err != nil {
		return nil, err
	}
	logits, err := model.Logits(ctx, recording[site][0].Slice(len(whole)-places, len(whole)))
	if err != nil {
		return nil, err
	}
	p := &passage{tokens: tokens}
	for place := range places {
		p.expected = append(p.expected, vec.Convert[float32](vec.Softmax(logits.Row(place), 1)))
	}
	return p, nil
}

// after is the passage following a cue's subject. Its answer only marks the places to read.
func (p *passage) after(cue Cue) Cue {
	upTo := cue.UpToSubject()
	return Cue{Tokens: slices.Concat(upTo.Tokens, p.tokens), Answer: make([]int32, len(p.expected)), Ends: upTo.Ends}
}

// loss is the mean divergence from what was expected.
func (p *passage) loss(logits [][]float32) {
	for i, row := range logits {
		Softmax(row)
		vec.AddScaled(row, -1, p.expected[i])
		vec.Scale(row, passageWeight/float64(len(logits)))
	}
}
