package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

type startCommands struct {
	Tour   tourCommand   `cmd:"" help:"Read, attribute, amplify and probe a model."`
	Doctor doctorCommand `cmd:"" help:"Say which backends work here, and how to get the rest."`
}

type tourCommand struct {
	modelFlags
	Corpus string `placeholder:"F" help:"Text like the model's own. Default: a speech from Hamlet."`
	textFlags
}

type tour struct {
	Read      *whitebox.Reading     `json:"read"`
	Attribute *whitebox.Attribution `json:"attribute"`
	Amplify   *whitebox.GainSweep   `json:"amplify"`
	Takeover  *whitebox.Threshold   `json:"takeover"`
	Peak      struct {
		Text     float64 `json:"text"`
		Random   float64 `json:"random"`
		Repeated float64 `json:"repeated"`
	} `json:"peak"`
	model *yat.Model
}

func (t *tour) String() string {
	return fmt.Sprintf(`The model has %s.
Each FFN is a memory: its output is a sum of values, each weighted by how well the input matches a key.

1. Read. A slot's value promotes some tokens. These slots best write %q:

%s

2. Attribute. A logit is a sum, so it splits exactly:

%s

3. Amplify. Turn one slot up, and the model writes what that slot says:

%s

%s

4. Probe. Does the strongest slot fire harder on familiar text? Its mean weight:

%6.2f  on real text
%6.2f  on random tokens
%6.2f  on one token, repeated

Next: yatbox train --corpus YOUR.txt --out my.safetensors, or yatbox --help.`,
		t.model, t.Amplify.Token, t.Read, t.Attribute, t.Amplify, t.Takeover, t.Peak.Text, t.Peak.Random, t.Peak.Repeated)
}

func (c *tourCommand) Run(s *session) error {
	const mostText = 4096
	text := data.Soliloquy
	if c.Corpus != "" {
		var err error
		if text, err = c.whole(s, c.Corpus); err != nil {
			return err
		}
	}
	model, err := c.load(s)
	if err != nil {
		return err
	}
	t := &tour{model: model}
	if err := t.explain(s.ctx); err != nil {
		return err
	}
	return s.print(t, t.probe(s.ctx, strings.ToValidUTF8(text[:min(len(text), mostText)], "")))
}

// known is what the model can read of a text, or else its first token.
func (t *tour) known(text string) string {
	return cmp.Or(data.DropUnknown(t.model.Tokenizer(), text), t.model.Tokenizer().Decode(0))
}

func (t *tour) explain(ctx context.Context) (err error) {
	layer, prompt, newline := t.model.LastLayer(), t.known("ROMEO:\nWhat"), t.known("\n")
	if t.Read, err = whitebox.Writers(t.model, layer, newline, 8, whitebox.ReadOptions{}); err != nil {
		return err
	}
	if t.Attribute, err = whitebox.Attribute(t.model, prompt); err != nil {
		return err
	}
	flooder, err := whitebox.Flooder(ctx, t.model, layer, newline)
	if err != nil {
		return err
	}
	gains, sampling := []float64{1, 10, 30, 100, 300, 1000}, yat.Sampling{Tokens: 100, Temperature: 0.8}
	if t.Amplify, err = whitebox.Sweep(ctx, t.model, layer, flooder.Slot, gains, prompt, sampling); err != nil {
		return err
	}
	t.Takeover, err = whitebox.Takeover(t.model, flooder.Slot, prompt)
	return err
}

func (t *tour) probe(ctx context.Context, text string) error {
	const length = 128
	for mean, text := range map[*float64]string{
		&t.Peak.Text:     t.known(text),
		&t.Peak.Random:   data.RandomText(t.model.Tokenizer(), 4*length, 0),
		&t.Peak.Repeated: strings.Repeat(t.known("q"), length),
	} {
		peaks, err := whitebox.Peak(ctx, t.model, t.model.LastLayer(), text)
		if err != nil {
			return err
		}
		*mean = peaks.Mean
	}
	return nil
}
