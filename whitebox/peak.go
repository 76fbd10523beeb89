package whitebox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A TokenPeak is the slot that one token fires most strongly.
type TokenPeak struct {
	Token string  `json:"token"`
	Peak  float64 `json:"peak"`
	Slot  int     `json:"slot"`
}

// Peaks is the peak weight of every token of a text.
type Peaks struct {
	Layer  int         `json:"layer"`
	Mean   float64     `json:"mean"`
	Tokens []TokenPeak `json:"tokens"`
}

func (p *Peaks) String() string {
	return fmt.Sprintf("mean peak weight %.4f over %d tokens, in layer %d", p.Mean, len(p.Tokens), p.Layer)
}

// Peak returns the largest activation among a layer's slots at each token: the
// post's measure of how familiar a text is. [Novelty] is a better one. Text
// longer than the context is read in consecutive windows.
func Peak(ctx context.Context, model *yat.Model, layer int, text string) (*Peaks, error) {
	tokens, err := encodeText(model, text)
	if err != nil {
		return nil, err
	}
	peaks := &Peaks{Layer: layer, Tokens: make([]TokenPeak, 0, len(tokens))}
	err = model.Stream(ctx, yat.Slots.At(layer), slices.Chunk(tokens, model.Span()), func(window []int32, slots *yat.Tensor) {
		for position, token := range model.Pieces(window) {
			slot := vec.ArgMax(slots.Row(position))
			peak := float64(slots.Row(position)[slot])
			peaks.Tokens = append(peaks.Tokens, TokenPeak{token, peak, slot})
			peaks.Mean += peak / float64(len(tokens))
		}
	})
	if err != nil {
		return nil, err
	}
	return peaks, nil
}

func encodeText(model *yat.Model, text string) ([]int32, error) {
	if text == "" {
		return nil, errors.New("the text is empty; give at least one character")
	}
	return model.Tokenizer().Encode(text)
}
