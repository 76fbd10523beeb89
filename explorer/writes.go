package explorer

import (
	"context"
	"sync"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// writes holds the tokens that each slot promotes, for searching. A pretrained model's
// take a minute to read, so one goroutine reads a few at a time while others look.
type writes struct {
	model  *yat.Model
	mu     sync.RWMutex
	layers [][]whitebox.Slot // each layer's first slots
}

func newWrites(model *yat.Model) *writes {
	return &writes{model: model, layers: make([][]whitebox.Slot, model.Config().Layers)}
}

// of returns a slot, with no tokens if it is yet to be read.
func (w *writes) of(layer, slot int) whitebox.Slot {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if slot < len(w.layers[layer]) {
		return w.layers[layer][slot]
	}
	return whitebox.Slot{Layer: layer, Slot: slot}
}

func (w *writes) progress() (done, total int) {
	for layer, read := range w.layers {
		done, total = done+len(read), total+w.model.Slots(layer)
	}
	return done, total
}

func (w *writes) complete() bool {
	done, total := w.progress()
	return done == total
}

// readMore goes from the last layer down, as late slots write most plainly. Some must be left.
func (w *writes) readMore(ctx context.Context) error {
	const atOnce = 64 // few enough not to hold a request up
	layer := w.model.LastLayer()
	for len(w.layers[layer]) == w.model.Slots(layer) {
		layer--
	}
	left := vec.Range(w.model.Slots(layer))[len(w.layers[layer]):]
	reading, err := lens.Read(ctx, w.model, lens.Request{Layer: &layer, Slots: left[:min(atOnce, len(left))]})
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.layers[layer] = append(w.layers[layer], reading.Brief().Slots...)
	return nil
}
