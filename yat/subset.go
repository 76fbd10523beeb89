package yat

import (
	"cmp"
	"fmt"

	"github.com/yatbox/yatbox/internal/bounds"
)

// Subset returns the model whose FFNs have only the listed slots, renumbered in that
// order. There is a list for each layer, all of one length. Added memories stay whole.
func (m *Model) Subset(slots [][]int) (*Model, error) {
	if len(slots) != m.config.Layers {
		return nil, fmt.Errorf("there are slots for %d layers, not %d", len(slots), m.config.Layers)
	}
	weights := m.Weights()
	for layer, kept := range slots {
		count := max(len(slots[0]), 1)
		err := bounds.Check("the number of slots to keep in a layer", len(kept), count, count)
		for _, slot := range kept {
			err = cmp.Or(err, bounds.Check("the slot", slot, 0, m.config.Slots-1))
		}
		if err != nil {
			return nil, err
		}
		ffn := &weights.Blocks[layer].Memories[0]
		ffn.Store = ffn.Subset(kept)
	}
	narrowed := *m
	narrowed.config.Slots = len(slots[0])
	narrowed.config.Routing = weights.Blocks[0].Memories[0].Routing
	return narrowed.WithWeights(weights)
}
