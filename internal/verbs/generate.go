package verbs

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/direction"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

const generateDetails = `The flags for sampling default to the model's own settings, in its generation_config.json. ` +
	`If it has none, the temperature is 0.8 and the others are off. A chat ends when the context is full. ` +
	`Plain text goes on, and the model then sees only its end.

A model that thinks has its reasoning printed to standard error, and its answer to standard output. By default the ` +
	`reasoning may take 8,192 tokens, and then the answer 200. --tokens alone limits the two together.`

const defaultTokens = 200

type generateRequest struct {
	whitebox.Query
	Prompts Path           `json:"-" placeholder:"F" doc:"Continue each prompt of a file, in one batch."`
	Field   records.Fields `json:"-" placeholder:"NAME" doc:"The field of its records that holds the prompt."`

	Length  int  `json:"tokens,omitempty" name:"tokens" minimum:"1" maximum:"1000" doc:"The most to add. Default: 200."`
	Endless bool `json:"endless,omitempty" doc:"Go on past the model's end token."`

	ThinkTokens int `json:"think_tokens,omitempty" minimum:"1" maximum:"32768" doc:"The most for reasoning."`

	Temperature *float64 `json:"temperature,omitempty" placeholder:"T" doc:"Divides the logits; 0 is greedy."`
	TopK        *int     `json:"top_k,omitempty" placeholder:"K" doc:"Draw from the K likeliest tokens; 0 is all."`
	TopP        *float64 `json:"top_p,omitempty" placeholder:"P" doc:"Draw from the likeliest that hold this share."`
	MinP        *float64 `json:"min_p,omitempty" placeholder:"P" doc:"Drop tokens under this share of the likeliest."`
	Seed        uint64   `json:"seed,omitempty" placeholder:"S" doc:"Fixes the random draws."`

	RepetitionPenalty *float64 `json:"repetition_penalty,omitempty" placeholder:"R" doc:"Over 1, discourages repeats."`

	Amplify []amplification `json:"-" placeholder:"L:U=GAIN" doc:"Multiply the value of slot U of layer L."`
	Stream  bool            `json:"stream,omitempty" kong:"-" doc:"Send a line of JSON for each piece of text."`
	sweep
}

// sampling returns the model's own settings, with those of the request in their place.
func (r generateRequest) sampling(model *yat.Model) yat.Sampling {
	s := model.OwnSampling(yat.Sampling{Temperature: 0.8, Seed: r.Seed, Endless: r.Endless})
	s.Tokens = cmp.Or(r.Length, defaultTokens)
	if r.IsChat() && model.Thinks() && r.swept == nil { // A sweep shows only the start of each text.
		s.ReasoningTokens = r.ThinkTokens
		if r.Length == 0 {
			s.ReasoningTokens = cmp.Or(r.ThinkTokens, yat.ReasoningRoom)
		}
	}
	s.Temperature = *cmp.Or(r.Temperature, &s.Temperature)
	s.TopK = *cmp.Or(r.TopK, &s.TopK)
	s.TopP = *cmp.Or(r.TopP, &s.TopP)
	s.MinP = *cmp.Or(r.MinP, &s.MinP)
	s.RepetitionPenalty = *cmp.Or(r.RepetitionPenalty, &s.RepetitionPenalty)
	return s
}

// generated is the whole of a text, or a part of its stream. Only the first part has the prompt's tokens.
type generated struct {
	yat.Piece
	PromptTokens []yat.Token `json:"prompt_tokens,omitempty"`
	// Sweep takes the place of the text, if a direction has several strengths.
	Sweep direction.Sweep `json:"sweep,omitempty"`
	// Replies takes its place for a file of prompts, and Skipped names those that can't be used.
	Replies replies         `json:"replies,omitempty"`
	Skipped records.Skipped `json:"skipped,omitempty"`
	// Slid says that plain text outgrew the context, so that the model no longer saw its start.
	Slid bool `json:"slid,omitempty"`
	// ContextFull says that a chat's reply was cut short, because it filled the context.
	ContextFull bool `json:"context_full,omitempty"`
}

// Aside is the part of the text that a person sees apart from the answer.
func (g generated) Aside() string { return g.Reasoning }

func (g generated) String() string {
	if g.Sweep != nil {
		return g.Sweep.String()
	}
	if g.Replies != nil {
		return g.Replies.String() + g.Skipped.Note()
	}
	return g.Text
}

func generate(ctx context.Context, model *yat.Model, r generateRequest) (generated, error) {
	model, err := amplified(ctx, model, r.Amplify)
	if err != nil {
		return generated{}, err
	}
	front := frontOf(ctx)
	if keys := model.UnappliedSampling(); keys != nil {
		front.Note("yatbox does not apply these settings of the model's: " + strings.Join(keys, ", "))
	}
	if r.Prompts != "" {
		return r.generateMany(ctx, model)
	}
	row, prompt, err := r.Row(model)
	if err != nil {
		return generated{}, err
	}
	sampling := r.sampling(model)
	room := model.Room(row.Tokens)
	wanted := sampling.Most()
	if r.IsChat() {
		sampling = sampling.Within(room)
	}
	write := r.writeText
	if r.swept != nil {
		write = r.writeSweep
	}
	whole := generated{Piece: yat.Piece{Tokens: []yat.Drawn{}}, PromptTokens: yat.Spell(model, row.Tokens...)}
	added, err := write(ctx, model, row, sampling, &whole)
	if err != nil {
		return whole, err
	}

	whole.Slid = prompt.Dropped > 0 || added > room
	whole.ContextFull = r.IsChat() && added == room && room < wanted
	if whole.Reasoning != "" && whole.Text == "" && !whole.ContextFull && sampling.CutShort(whole.Tokens) {
		front.Note("the reply was cut short before its answer; allow more with --think-tokens, or give --think=false")
	}
	switch size := model.Config().Context; {
	case whole.Slid:
		front.Note(fmt.Sprintf("the text outgrew the context of %d tokens, so its start slid out of view", size))
	case whole.ContextFull:
		front.Note(fmt.Sprintf("the reply was cut short, as the chat fills the model's context of %d tokens", size))
	default:
		return whole, nil
	}
	if r.Stream && r.swept == nil {
		err = front.Emit(generated{Slid: whole.Slid, ContextFull: whole.ContextFull})
	}
	return whole, err
}

// writeText fills in the text, and emits it piece by piece if that is wanted. It returns the number of new tokens.
func (r generateRequest) writeText(
	ctx context.Context, model *yat.Model, row yat.Row, sampling yat.Sampling, whole *generated,
) (int, error) {
	front := frontOf(ctx)
	if front.Person && !r.IsChat() {
		whole.Text = r.Prompt
	}
	part := *whole // The prompt comes with the first piece, so that a request that is refused prints nothing.
	var text, reasoning strings.Builder
	pieces := model.Write(ctx, row, sampling)
	if r.IsChat() {
		pieces = model.Apart(row.Tokens, pieces)
	}
	for piece, err := range pieces {
		if err == nil && (r.Stream || front.Person) {
			before := part.Text
			part.Piece = piece
			part.Text = before + piece.Text
			err = front.Emit(part)
			part = generated{}
		}
		if err != nil {
			return 0, err
		}
		text.WriteString(piece.Text)
		reasoning.WriteString(piece.Reasoning)
		whole.Tokens = append(whole.Tokens, piece.Tokens...)
	}
	whole.Reasoning = reasoning.String()
	whole.Text += text.String()
	return len(whole.Tokens), nil
}

// writeSweep fills in a text for each strength. It returns the number of tokens in the longest.
func (r generateRequest) writeSweep(
	ctx context.Context, model *yat.Model, row yat.Row, sampling yat.Sampling, whole *generated,
) (longest int, err error) {
	whole.Sweep, err = r.swept.Sweep(ctx, model, row, sampling, r.strengths...)
	for _, sample := range whole.Sweep {
		longest = max(longest, sample.Tokens)
	}
	return longest, err
}

// An amplification is the flag LAYER:SLOT=GAIN.
type amplification teach.Gain

func (a *amplification) UnmarshalText(text []byte) error {
	if _, err := fmt.Sscanf(string(text)+"\n", "%d:%d=%g\n", &a.Layer, &a.Index, &a.Factor); err != nil {
		return fmt.Errorf("%q is not LAYER:SLOT=GAIN, such as 2:248=12", text)
	}
	return nil
}

func amplified(ctx context.Context, model *yat.Model, amplifications []amplification) (*yat.Model, error) {
	if len(amplifications) == 0 {
		return model, nil
	}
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
