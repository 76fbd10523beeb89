package whitebox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/whitebox/index"
	"github.com/yatbox/yatbox/yat"
)

// Latents lists the slots of a layer, which must exist, that belong to autoencoders.
func Latents(model *yat.Model, layer int) (latents []int) {
	for _, m := range model.Weights().Blocks[layer].Located() {
		for i := 0; m.Replaces && i < m.Slots(); i++ {
			latents = append(latents, m.First+i)
		}
	}
	return latents
}

// A SplitRequest is a card, and the text that it was made from.
type SplitRequest struct {
	Card Card   `json:"card"`
	Text string `json:"text"`
}

// A Meaning is a latent that is the strongest at some of a slot's contexts.
type Meaning struct {
	Latent   int             `json:"latent"`
	Contexts []index.Context `json:"contexts"`
}

// Split groups a card's contexts by the latent of its layer that fires hardest at
// each. The largest group comes first.
func Split(ctx context.Context, model *yat.Model, r SplitRequest) (meanings []Meaning, err error) {
	if err := model.CheckLayer(r.Card.Layer); err != nil {
		return nil, err
	}
	latents := Latents(model, r.Card.Layer)
	if len(latents) == 0 {
		return nil, fmt.Errorf("layer %d has no autoencoder; splice one in", r.Card.Layer)
	}
	tokens, err := model.Tokenizer().Encode(r.Text)
	if err != nil || len(r.Card.Contexts) == 0 {
		return nil, err
	}
	var rows []yat.Row
	for _, c := range r.Card.Contexts {
		if c.Position >= len(tokens) || tokens[c.Position] != c.TokenIDs[c.At] {
			return nil, errors.New("the card is of another text; give the one that it was made from")
		}
		windowStart := c.Position - c.Position%model.TextWindow()
		rows = append(rows, yat.Row{Tokens: slices.Concat(model.Start(), tokens[windowStart:c.Position+1])})
	}
	fired, err := lastSlots(ctx, model, r.Card.Layer, rows)
	if err != nil {
		return nil, err
	}
	for i, c := range r.Card.Contexts {
		latent := slices.MaxFunc(latents, func(u, v int) int { return cmp.Compare(fired.Row(i)[u], fired.Row(i)[v]) })
		at := slices.IndexFunc(meanings, func(m Meaning) bool { return m.Latent == latent })
		if at < 0 {
			at = len(meanings)
			meanings = append(meanings, Meaning{Latent: latent})
		}
		meanings[at].Contexts = append(meanings[at].Contexts, c)
	}
	slices.SortStableFunc(meanings, func(a, b Meaning) int { return len(b.Contexts) - len(a.Contexts) })
	return meanings, nil
}
