package whitebox

import (
	"context"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// Flooder returns the slot of a layer that, amplified, best fills text with a token.
//
// The best of [Writers] need not be it: a slot acts only where it fires. So the
// leading writers all continue the token itself at a high gain, in one batch.
func Flooder(ctx context.Context, model *yat.Model, layer int, token string) (Slot, error) {
	const candidates, gain, draws, length = 8, 200, 4, 48
	writers, err := Writers(model, layer, token, candidates, ReadOptions{})
	if err != nil {
		return Slot{}, err
	}
	prompt, err := model.Encode(token)
	if err != nil {
		return Slot{}, err
	}
	var rows []yat.Row
	for _, writer := range writers.Slots {
		edit, _ := model.Gain(layer, writer.Slot, gain)
		rows = append(rows, slices.Repeat([]yat.Row{{Tokens: prompt, Edits: []yat.Edit{edit}}}, draws)...)
	}
	added, err := model.Continue(ctx, rows, yat.Sampling{Tokens: length, Temperature: 1})
	if err != nil {
		return Slot{}, err
	}
	shares := make([]float32, len(writers.Slots))
	for i, tokens := range added {
		shares[i/draws] += float32(vec.Share(prompt[len(prompt)-1], tokens))
	}
	return writers.Slots[vec.ArgMax(shares)], nil
}
