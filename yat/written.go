package yat

import (
	"encoding/json"
	"slices"
	"strings"
)

// Written is all that has been taught to a model beside its own weights.
type Written struct {
	// Memories are those marked [Memory.Written], layer by layer.
	Memories []Placed `json:"memories"`
	// Records says what their slots mean. Package whitebox keeps it.
	Records json.RawMessage `json:"records,omitempty"`
}

// A Placed is a memory and its layer.
type Placed struct {
	Layer int `json:"layer"`
	Memory
}

const (
	recordsAttachment = "memories"
	// An attachment that lasts until an edit waits under this prefix while the model has written memories.
	suspended = "suspended:"
)

// Written returns what the model has been taught.
func (m *Model) Written() Written {
	w := Written{Records: m.attachments[recordsAttachment].JSON}
	for layer, block := range m.Weights().Blocks {
		for _, memory := range block.Memories {
			if memory.Written {
				w.Memories = append(w.Memories, Placed{layer, memory})
			}
		}
	}
	return w
}

// WithWritten returns the model with w in place of all that it has been taught.
// Its own weights don't change, so training state is only set aside, and comes
// back when nothing written is left.
func (m *Model) WithWritten(w Written) (*Model, error) {
	weights := m.weightsWithout(func(memory Memory) bool { return memory.Written })
	for _, placed := range w.Memories {
		if err := m.CheckLayer(placed.Layer); err != nil {
			return nil, err
		}
		placed.Written = true
		block := &weights.Blocks[placed.Layer]
		block.Memories = append(block.Memories, placed.Memory)
	}
	edited, err := m.WithWeights(weights)
	if err != nil {
		return nil, err
	}
	for name, attachment := range m.attachments {
		if name = strings.TrimPrefix(name, suspended); attachment.UntilEdit {
			if len(w.Memories) > 0 {
				name = suspended + name
			}
			edited = edited.WithAttachment(name, &attachment)
		}
	}
	if w.Records == nil {
		return edited.WithAttachment(recordsAttachment, nil), nil
	}
	return edited.WithAttachment(recordsAttachment, &Attachment{JSON: w.Records}), nil
}

func (m *Model) weightsWithout(unwanted func(Memory) bool) Weights {
	weights := m.Weights()
	for i := range weights.Blocks {
		weights.Blocks[i].Memories = slices.DeleteFunc(weights.Blocks[i].Memories, unwanted)
	}
	return weights
}
