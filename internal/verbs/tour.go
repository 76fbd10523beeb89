package verbs

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

type tour struct {
	Read      *lens.Reading         `json:"read"`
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
		t.model, t.Amplify.Token, t.Read, t.Attribute, t.Amplify, t.Takeover,
		t.Peak.Text, t.Peak.Random, t.Peak.Repeated)
}

func takeTour(ctx context.Context, model *yat.Model, c Corpus) (*tour, error) {
	const mostText = 4096
	t := &tour{model: model}
	text, err := c.Or(ctx, model, data.Soliloquy)
	if err == nil {
		err = t.explain(ctx)
	}
	if err != nil {
		return nil, err
	}
	return t, t.probe(ctx, strings.ToValidUTF8(text[:min(len(text), mostText)], ""))
}

// known is what the model can read of a text, or else its first token.
func (t *tour) known(text string) string {
	return cmp.Or(tokenizers.DropUnknown(t.model.Tokenizer(), text), t.model.Tokenizer().Decode(0))
}

func (t *tour) explain(ctx context.Context) (err error) {
	layer := t.model.LastLayer()
	prompt := t.known("ROMEO:\nWhat")
	newline := t.known("\n")
	t.Read, err = whitebox.Writers(t.model, layer, newline, 8, whitebox.ReadOptions{})
	if err != nil {
		return err
	}
	t.Attribute, err = whitebox.AttributeAt(ctx, t.model, whitebox.AttributeRequest{Prompt: prompt})
	if err != nil {
		return err
	}
	flooder, err := whitebox.Flooder(ctx, t.model, layer, newline)
	if err != nil {
		return err
	}
	gains := []float64{1, 10, 30, 100, 300, 1000}
	sampling := yat.Sampling{Tokens: 100, Temperature: 0.8}
	t.Amplify, err = whitebox.Sweep(ctx, t.model, layer, flooder.Slot, gains, prompt, sampling)
	if err != nil {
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
