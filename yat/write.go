package yat

import (
	"context"
	"iter"
	"math"
	"unicode/utf8"

	"github.com/yatbox/yatbox/internal/engine"
	"github.com/yatbox/yatbox/internal/vec"
)

// A Piece is some generated text, and the tokens that spell it.
type Piece struct {
	Text   string  `json:"text"`
	Tokens []Drawn `json:"tokens"`
	// [Model.Apart] sets these. Text is then only the answer's part of the piece. Written is the piece as the model
	// wrote it, with any tags, if that is not the same.
	Reasoning string  `json:"reasoning,omitempty"`
	Written   *string `json:"written,omitempty"`
}

// A Drawn is a generated token. Its probability is the model's own, whatever the [Sampling].
type Drawn struct {
	Chance
	// Reasoning says that [Model.Apart] found the token in the reasoning, or in one of its tags.
	Reasoning bool `json:"reasoning,omitempty"`
	// Likeliest is as many of the tokens that could have come here as the sampling asks for.
	Likeliest []Chance `json:"likeliest,omitempty"`
}

// A Chance is a token with its probability.
type Chance struct {
	Token
	Probability float64 `json:"probability"`
}

// Write is [Model.Generate] for a row, yielding the text as it is made. A piece is one token, or the several that a
// character spans. Breaking out of the loop stops the work.
//
// Concurrent calls share one batch if their models have the same weights, whatever their edits, facts, directions and
// sampling. No call's failure or cancellation changes another's text.
func (m *Model) Write(ctx context.Context, row Row, sampling Sampling) iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) {
		var pending Piece
		wanted := true
		err := m.write(ctx, row, sampling, func(drawn Drawn) bool {
			pending.Text += drawn.Token.Token
			pending.Tokens = append(pending.Tokens, drawn)
			if !endsInsideCharacter(pending.Text) {
				wanted = yield(pending, nil)
				pending = Piece{}
			}
			return wanted
		})
		if wanted && (err != nil || pending.Tokens != nil) {
			yield(pending, err)
		}
	}
}

func (m *Model) write(ctx context.Context, row Row, sampling Sampling, deliver func(Drawn) bool) error {
	sampling.Paired = true // A seed then gives the same text here as in a sweep.
	drafts, runner, err := m.newDrafts(ctx, []Row{row}, sampling)
	if err != nil {
		return err
	}
	runtime, err := m.Runtime()
	if err != nil {
		return err
	}
	batch := runtime.batches.open(runner, m.tokenizer.Size())
	defer runtime.batches.close(batch)
	return batch.generate(ctx, drafts[0], deliver)
}

func (m *Model) drawn(choice engine.Choice, likeliest int) Drawn {
	drawn := Drawn{Chance: Chance{Spell(m, choice.Token)[0], math.Exp(choice.LogProbability)}}
	if likeliest == 0 {
		return drawn
	}
	logits := choice.Logits.Row(0)
	probabilities := vec.Softmax(logits, 1)
	drawn.Probability = probabilities[choice.Token] // The device's own figure may be rounded to above the likeliest.
	for _, id := range vec.Top(logits[:min(len(logits), m.tokenizer.Size())], likeliest) {
		drawn.Likeliest = append(drawn.Likeliest, Chance{Spell(m, int32(id))[0], probabilities[id]})
	}
	return drawn
}

func endsInsideCharacter(text string) bool {
	for i := len(text) - 1; i >= max(len(text)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(text[i]) {
			return !utf8.FullRuneInString(text[i:])
		}
	}
	return false
}
