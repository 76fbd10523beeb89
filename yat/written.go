package yat

import (
	"encoding/json"
	"slices"
)

// Written is all that has been taught to a model beside its own weights.
type Written struct {
	// Memories are those marked [Memory.Written], layer by layer.
	Memories []Placed `json:"memories"`
	// Records says what their slots mean. Package teach keeps it.
	Records json.RawMessage `json:"records,omitempty"`
}

// A Placed is a memory and its layer.
type Placed struct {
	Layer int `json:"layer"`
	Memory
}

const recordsAttachment = "memories"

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
func (m *Model) WithWritten(w Written) (*Model, error) {
	weights := m.without(written).Weights()
	for _, placed := range w.Memories {
		if err := m.CheckLayer(placed.Layer); err != nil {
			return nil, err
		}
		placed.Written = true
		block := &weights.Blocks[placed.Layer]
		// They go where the old ones were, before any autoencoder that followed them.
		old := m.weights.Blocks[placed.Layer].Memories
		after := 0
		if first := slices.IndexFunc(old, written); first >= 0 {
			after = len(slices.DeleteFunc(slices.Clone(old[first:]), written))
		}
		block.Memories = slices.Insert(block.Memories, len(block.Memories)-after, placed.Memory)
	}
	edited, err := m.WithWeights(weights)
	if err != nil {
		return nil, err
	}
	if w.Records == nil {
		return edited.WithAttachment(recordsAttachment, nil), nil
	}
	return edited.WithAttachment(recordsAttachment, &Attachment{JSON: w.Records}), nil
}

func written(memory Memory) bool { return memory.Written }

// Unspliced returns the model without its autoencoders, which are there for a run and not to be kept.
func (m *Model) Unspliced() *Model {
	return m.without(func(memory Memory) bool { return memory.Replaces })
}

// Bare returns a model without the memories and autoencoders that were added to it.
func Bare(m *Model) *Model { return m.without(func(Memory) bool { return true }) }

// without drops some of the memories that were added to the model.
func (m *Model) without(unwanted func(Memory) bool) *Model {
	weights := m.weights.Clone()
	for i := range weights.Blocks {
		block := &weights.Blocks[i]
		block.Memories = append(block.Memories[:1], slices.DeleteFunc(block.Memories[1:], unwanted)...)
	}
	return m.holding(weights)
}
