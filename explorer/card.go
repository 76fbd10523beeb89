package explorer

import (
	"context"
	"errors"

	"github.com/yatbox/yatbox/whitebox"
)

type cardRequest struct {
	Layer int `json:"layer"`
	Slot  int `json:"slot"`
	// Measure asks for the slot's effect, which takes a run of the model on 4,096 tokens.
	Measure bool `json:"measure"`
}

// card describes a slot of the unchanged model, or one that the request's lessons add.
func card(ctx context.Context, c call, r cardRequest) (*whitebox.Card, error) {
	if c.model.CheckSlot(r.Layer, r.Slot) != nil {
		return taughtCard(ctx, c, r)
	}
	index := c.index.index.Load()
	if r.Measure {
		if index.Tokens() == 0 {
			return nil, errors.New("none of the corpus has been read yet; try again in a moment")
		}
		if _, err := index.Measure(ctx, r.Layer, []int{r.Slot}, nil); err != nil {
			return nil, err
		}
	}
	cards, err := index.Cards(r.Layer, r.Slot)
	if err != nil {
		return nil, err
	}
	return &cards[0], nil
}

func taughtCard(ctx context.Context, c call, r cardRequest) (*whitebox.Card, error) {
	model, err := c.changed(ctx)
	if err != nil {
		return nil, err
	}
	reading, err := whitebox.Read(model, r.Layer, whitebox.ReadOptions{Slots: []int{r.Slot}})
	if err != nil {
		return nil, err
	}
	return &whitebox.Card{Slot: reading.Slots[0], Contexts: []whitebox.Context{}}, nil
}
