package verbs

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/direction"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
)

type generateRequest struct {
	whitebox.Query
	Length      int             `json:"tokens,omitempty" name:"tokens" default:"200" maximum:"1000" doc:"The most tokens to add."`
	Endless     bool            `json:"endless,omitempty" doc:"Go on past the model's end token."`
	Temperature float64         `json:"temperature,omitempty" default:"0.8" doc:"0 is greedy."`
	TopP        float64         `json:"top_p,omitempty" placeholder:"P" doc:"Draw only from the likeliest tokens that hold this much of the probability. Default: all."`
	Seed        uint64          `json:"seed,omitempty" placeholder:"S" doc:"Fixes the random draws."`
	Amplify     []amplification `json:"-" placeholder:"L:U=GAIN" doc:"Multiply the value of slot U of layer L."`
	Stream      bool            `json:"stream,omitempty" kong:"-" doc:"Send a line of JSON for each piece of text, as it is written."`
	sweep
}

type amplification teach.Gain

func (a *amplification) UnmarshalText(text []byte) error {
	if _, err := fmt.Sscanf(string(text)+"\n", "%d:%d=%g\n", &a.Layer, &a.Index, &a.Factor); err != nil {
		return fmt.Errorf("%q is not LAYER:SLOT=GAIN, such as 2:248=12", text)
	}
	return nil
}

// generated is the whole of a text, or a part of its stream. Only the first part has the prompt's tokens.
type generated struct {
	yat.Piece
	PromptTokens []yat.Token `json:"prompt_tokens,omitempty"`
	// Sweep takes the place of the text, if a direction has several strengths.
	Sweep direction.Sweep `json:"sweep,omitempty"`
}

func (g generated) String() string {
	if g.Sweep != nil {
		return g.Sweep.String()
	}
	return g.Text
}

func generate(ctx context.Context, model *yat.Model, r generateRequest) (generated, error) {
	row, _, err := r.Row(model)
	if err == nil && len(r.Amplify) > 0 {
		model, err = amplified(ctx, model, r.Amplify)
	}
	if err != nil {
		return generated{}, err
	}
	// The prompt comes with the first piece, so that a request that is refused prints nothing.
	front, whole := frontOf(ctx), generated{Piece: yat.Piece{Tokens: []yat.Drawn{}}, PromptTokens: yat.Spell(model, row.Tokens...)}
	sampling := yat.Sampling{Tokens: r.Length, Temperature: r.Temperature, TopP: r.TopP, Seed: r.Seed, Endless: r.Endless}
	if d := r.swept.Direction; d != nil {
		whole.Sweep, err = d.Sweep(ctx, model, row, sampling, r.swept.Strengths...)
		return whole, err
	}
	if front.Person && !r.IsChat() {
		whole.Text = r.Prompt
	}
	var text strings.Builder
	part := whole
	for piece, err := range model.Write(ctx, row, sampling) {
		if err == nil && (r.Stream || front.Person) {
			part.Text, part.Tokens = part.Text+piece.Text, piece.Tokens
			err, part = front.Emit(part), generated{}
		}
		if err != nil {
			return whole, err
		}
		text.WriteString(piece.Text)
		whole.Tokens = append(whole.Tokens, piece.Tokens...)
	}
	whole.Text += text.String()
	return whole, nil
}

func amplified(ctx context.Context, model *yat.Model, amplifications []amplification) (*yat.Model, error) {
	var gains []teach.Gain
	for _, a := range amplifications {
		gains = append(gains, teach.Gain(a))
	}
	scaled, err := teach.Scale(ctx, model, gains...)
	if err != nil {
		return nil, err
	}
	return scaled.Model, nil
}

type tokenized struct {
	Tokens []yat.Token `json:"tokens"`
	// Start says that the first is the model's start token.
	Start bool `json:"start"`
	// Dropped is how many of the prompt's first tokens don't fit the context.
	Dropped int        `json:"dropped"`
	Turns   []yat.Turn `json:"turns,omitempty"`
	// Text is all the tokens spelt out, and Ends is at which of its bytes each one ends.
	Text string `json:"text"`
	Ends []int  `json:"ends"`
}

func (t *tokenized) String() string {
	text := "position      id  token"
	for position, token := range t.Tokens {
		text += fmt.Sprintf("\n%8d  %6d  %q", position, token.TokenID, token.Token)
	}
	return text
}

func tokens(_ context.Context, model *yat.Model, text yat.Text) (*tokenized, error) {
	t, err := model.Tokenize(text)
	return &tokenized{yat.Spell(model, t.IDs...), model.Started(t.IDs) > 0, len(t.IDs) - len(model.Window(t.IDs)), t.Turns, t.Text, t.Ends}, err
}

type evaluation struct {
	ValLoss     float64      `json:"val_loss"`
	BitsPerByte float64      `json:"bits_per_byte"`
	Backend     backend.Name `json:"backend"`
}

func (e *evaluation) String() string {
	return fmt.Sprintf("validation loss %.4f (%.3f bits per byte)", e.ValLoss, e.BitsPerByte)
}

func evaluate(ctx context.Context, model *yat.Model, c Corpus) (*evaluation, error) {
	corpus, err := c.tokenized(ctx, model)
	runtime, runtimeErr := model.Runtime()
	if err := cmp.Or(err, runtimeErr); err != nil {
		return nil, err
	}
	loss, err := model.ValidationLoss(ctx, corpus)
	return &evaluation{loss, corpus.BitsPerByte(loss, model.Span()), runtime.Backend().Kind}, err
}
