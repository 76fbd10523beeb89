package explorer

import (
	"context"
	"errors"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

type cardRequest struct {
	Layer int `json:"layer,omitempty"`
	Slot  int `json:"slot,omitempty"`
	// Sign is the one to lead with, 1 or −1, if the slot can fire with both. By default it is the stronger.
	Sign int `json:"sign,omitempty"`
	// Measure asks for the slot's effect, which takes a run of the model on 4,096 tokens.
	Measure bool `json:"measure,omitempty"`
}

type slotCard struct {
	whitebox.Card
	// Taught is the memory that the slot was written for, if it was not trained.
	Taught *teach.Memory `json:"taught,omitempty"`
}

// card describes a slot of the unchanged model, or one that the request's lessons add.
func (e *Explorer) card(ctx context.Context, model *yat.Model, r cardRequest) (*slotCard, error) {
	if model.CheckSlot(r.Layer, r.Slot) != nil {
		return e.addedCard(ctx, r)
	}
	index := e.index.index.Load()
	if r.Measure {
		if index.Tokens() == 0 {
			return nil, errors.New("none of the corpus has been read yet; try again in a moment")
		}
		if _, err := index.Measure(ctx, r.Layer, []int{r.Slot}); err != nil {
			return nil, err
		}
		e.index.measurements.Add(1)
	}
	return cardIn(ctx, model, index, r)
}

// addedCard describes a slot that only the changed model has. No text has been read for it.
func (e *Explorer) addedCard(ctx context.Context, r cardRequest) (*slotCard, error) {
	changed, err := e.changed(ctx)
	if err != nil {
		return nil, err
	}
	model := e.index.lens.For(changed.Model)
	empty, err := whitebox.NewIndex(model, whitebox.IndexOptions{Layers: []int{r.Layer}, Slots: []int{r.Slot}})
	if err != nil {
		return nil, err
	}
	return cardIn(ctx, model, empty, r)
}

func cardIn(ctx context.Context, model *yat.Model, index *whitebox.Index, r cardRequest) (*slotCard, error) {
	cards, err := index.CardsAt(ctx, r.Layer, r.Slot)
	if err != nil {
		return nil, err
	}
	cards, err = index.WithPatterns(ctx, []whitebox.Card{cards[0].Signed(r.Sign)})
	if err != nil {
		return nil, err
	}
	memories, err := whitebox.Memories(model)
	return &slotCard{cards[0], memories.Holder(r.Layer, r.Slot)}, err
}
