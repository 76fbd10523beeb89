package whitebox

import (
	"context"
	"fmt"
	"strconv"

	"github.com/yatbox/yatbox/yat"
)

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

// A lastToken is a run of one prompt, recorded at its last position.
type lastToken struct {
	prompt    Prompt
	tokens    []int32
	recording yat.Recording
}

func (l lastToken) at(site yat.Site) []float32 { return l.recording[site][0].Row(0) }

// runPrompt records the same sites for every verb, so that all share one compiled program.
func runPrompt(model *yat.Model, prompt string) (lastToken, error) {
	all, err := model.Encode(prompt)
	if err != nil {
		return lastToken{}, err
	}
	run := lastToken{tokens: model.Window(all)}
	run.prompt = Prompt{model.Tokenizer().Decode(run.tokens[len(model.Start()):]...), len(all) - len(run.tokens)}

	// Recording every position of a short prompt is cheaper than compiling a second, narrowed layer.
	const shortPrompt = 128
	pass := yat.Pass{Rows: yat.Rows(run.tokens), LastOnly: len(run.tokens) > shortPrompt}
	for layer := range model.Config().Layers {
		for _, kind := range []yat.SiteKind{yat.Input, yat.Heads, yat.Slots, yat.Residual} {
			pass.Record = append(pass.Record, kind.At(layer))
		}
	}
	if run.recording, err = model.Run(context.Background(), pass); err != nil {
		return lastToken{}, err
	}
	for site := range run.recording {
		run.recording[site] = []*yat.Tensor{run.recording.Last(site)}
	}
	return run, nil
}
