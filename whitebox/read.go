package whitebox

import (
	"cmp"
	"context"
	"fmt"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// Package [lens] documents these in full.
type (
	// A Lens says how a vector in the residual stream is read as scores of tokens.
	Lens = lens.Lens
	// A Slot is one entry of a memory, and what it writes.
	Slot = lens.Slot
	// A Scored is a token with a score.
	Scored = lens.Scored
	// ReadOptions choose the slots, the lens, and how many tokens to show.
	ReadOptions = lens.Options
)

// The lenses.
const (
	Jacobian = lens.Jacobian
	Exact    = lens.Exact
	Raw      = lens.Raw
)

// Read returns the slots of a layer: each one's key, its value, and the tokens that the value promotes.
func Read(model *yat.Model, layer int, o ReadOptions) (*lens.Reading, error) {
	return lens.Read(context.Background(), model, lens.Request{Layer: &layer, Options: o})
}

// Writers reads the count slots of a layer that best write a token.
func Writers(model *yat.Model, layer int, token string, count int, o ReadOptions) (*lens.Reading, error) {
	if _, err := model.Token(token); err != nil || count < 1 {
		return nil, cmp.Or(err, fmt.Errorf("the number of writers is %d; it must be 1 or more", count))
	}
	return lens.Read(context.Background(),
		model, lens.Request{Layer: &layer, Options: o, Writes: token, Writers: count})
}

// promoted is the token that a slot promotes most at an activation.
func promoted(ctx context.Context, model *yat.Model, layer, slot int, activation float32) (int32, error) {
	reading, err := lens.Read(ctx, model, lens.Request{Layer: &layer, Slots: []int{slot}, Lens: Exact, Top: 1})
	if err != nil {
		return 0, err
	}
	return reading.Slots[0].Signed(cmp.Compare(activation, 0)).Writes[0].TokenID, nil
}

// Legible is [yat.Spell] for a reader. A token that is only a part of a character is spelt as that whole character.
func Legible(model *yat.Model, ids []int32) []yat.Token {
	whole := make([]string, len(ids))
	for c := range show.Characters(model.Pieces(ids)) {
		for i := c.First; i <= c.Last; i++ {
			whole[i] += c.Text
		}
	}
	tokens := yat.Spell(model, ids...)
	for i := range tokens {
		tokens[i].Token = cmp.Or(whole[i], tokens[i].Token)
	}
	return tokens
}
