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
	// Measure asks for the slot's effect, which takes a run of the model on 4,096 tokens.
	Measure bool `json:"measure,omitempty"`
}

type slotCard struct {
	whitebox.Card
	// Taught is the memory that the slot was written for, if it was not trained.
	Taught *teach.Memory `json:"taught,omitempty"`
}

// card describes a slot of the unchanged model, or one that the request's lessons add.
func (e *Explorer) card(ctx context.Context, model *yat.Model, r cardRequest) (_ *slotCard, err error) {
	index := e.index.index.Load()
	switch {
	case model.CheckSlot(r.Layer, r.Slot) != nil:
		var changed *teach.Remembered
		if changed, err = e.changed(ctx); err == nil {
			model = changed.Model
			index, err = whitebox.NewIndex(model, whitebox.IndexOptions{Layers: []int{r.Layer}, Slots: []int{r.Slot}})
		}
	case r.Measure && index.Tokens() == 0:
		err = errors.New("none of the corpus has been read yet; try again in a moment")
	case r.Measure:
		_, err = index.Measure(ctx, r.Layer, []int{r.Slot})
		e.index.measurements.Add(1)
	}
	if err != nil {
		return nil, err
	}
	cards, err := index.CardsAt(ctx, r.Layer, r.Slot)
	if err != nil {
		return nil, err
	}
	memories, err := whitebox.Memories(model)
	return &slotCard{cards[0], memories.Holder(r.Layer, r.Slot)}, err
}
