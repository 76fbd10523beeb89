package yat

import (
	"context"
	"iter"
	"unicode/utf8"

	"github.com/yatbox/yatbox/internal/vec"
)

// A Piece is some generated text, and the tokens that spell it.
type Piece struct {
	Text   string  `json:"text"`
	Tokens []Drawn `json:"tokens"`
}

// A Drawn is a generated token. Its probability is the model's own, whatever the [Sampling].
type Drawn struct {
	Chance
	// Likeliest is as many of the tokens that could have come here as the sampling asks for.
	Likeliest []Chance `json:"likeliest,omitempty"`
}

// A Chance is a token with its probability.
type Chance struct {
	Token
	Probability float64 `json:"probability"`
}

// Write is [Model.Generate] for a row, yielding the text as it is made. A piece is one token, or
// the several that a character spans. Breaking out of the loop stops the work.
func (m *Model) Write(ctx context.Context, row Row, sampling Sampling) iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) {
		sampling.Paired = true // A seed then gives the same text here as in a sweep.
		var pending Piece
		wanted := true
		g, err := m.newGeneration([]Row{row}, sampling)
		if err == nil {
			err = g.run(ctx, func(_ int, token int32, logits []float32) bool {
				drawn := m.drawn(token, logits, sampling.Likeliest)
				pending = Piece{pending.Text + drawn.Token.Token, append(pending.Tokens, drawn)}
				if !endsInsideCharacter(pending.Text) {
					wanted = yield(pending, nil)
					pending = Piece{}
				}
				return wanted
			})
		}
		if wanted && (err != nil || pending.Tokens != nil) {
			yield(pending, err)
		}
	}
}

func (m *Model) drawn(token int32, logits []float32, likeliest int) Drawn {
	probabilities := vec.Softmax(logits, 1)
	chance := func(id int32) Chance { return Chance{Spell(m, id)[0], probabilities[id]} }
	drawn := Drawn{Chance: chance(token)}
	for _, id := range vec.Top(logits[:m.tokenizer.Size()], likeliest) {
		drawn.Likeliest = append(drawn.Likeliest, chance(int32(id)))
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
