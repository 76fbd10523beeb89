package main

import (
	"cmp"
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

func (t tour) String() string {
	return fmt.Sprintf(`The model has %s.
Each FFN is a memory: its output is a sum of values, each weighted by how well the input matches a key.

1. Read. A slot's value promotes some tokens. These slots best write %q:

%s

2. Attribute. A logit is a sum, so it splits exactly:

%s

3. Amplify. Turn one slot up, and the model writes what that slot says:

%s

%s

4. Probe. The strongest slot fires harder on familiar text. Its mean weight:

%6.2f  on real text
%6.2f  on random tokens
%6.2f  on one token, repeated

Next: yatbox train --corpus YOUR.txt --out my.safetensors, or yatbox --help.`,
		t.model, t.Amplify.Token, t.Read, t.Attribute, t.Amplify, t.Takeover, t.Peak.Text, t.Peak.Random, t.Peak.Repeated)
}

func (c *tourCommand) Run(s *session) error {
	const length, mostText = 128, 4096
	model := c.open(s)
	tokenizer, layer := model.Tokenizer(), model.LastLayer()
	// known is what the model can read of a text, or else its first token.
	known := func(text string) string { return cmp.Or(data.DropUnknown(tokenizer, text), tokenizer.Decode(0)) }
	text := data.Soliloquy
	if c.Corpus != "" {
		text = must(s.text(c.Corpus))
	}
	text = known(strings.ToValidUTF8(text[:min(len(text), mostText)], ""))
	prompt := known("ROMEO:\nWhat")

	t := tour{model: model}
	t.Read = must(whitebox.Writers(model, layer, known("\n"), 8, whitebox.ReadOptions{}))
	t.Attribute = must(whitebox.Attribute(model, prompt))
	slot, sampling := must(whitebox.Flooder(s.ctx, model, layer, known("\n"))).Slot, yat.Sampling{Tokens: 100, Temperature: 0.8}
	t.Amplify = must(whitebox.Sweep(s.ctx, model, layer, slot, []float64{1, 10, 30, 100, 300, 1000}, prompt, sampling))
	t.Takeover = must(whitebox.Takeover(model, slot, prompt))
	peak := func(text string) float64 { return must(whitebox.Peak(s.ctx, model, layer, text)).Mean }
	t.Peak.Text, t.Peak.Random, t.Peak.Repeated = peak(text), peak(data.RandomText(tokenizer, 4*length, 0)), peak(strings.Repeat(known("q"), length))
	return s.print(t, nil)
}
