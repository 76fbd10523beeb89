package prototype

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// passagesName names the attachment by the keys' checksum, so that it is still found after a gain is applied or the
// slots are renumbered.
func passagesName(m yat.Memory) string { return fmt.Sprintf("passages-%016x", m.Keys.Checksum()) }

// WithPassages returns the model with a JSON list of [Prototype], one for each key of a refit's memory.
func WithPassages(model *yat.Model, m yat.Memory, passages json.RawMessage) *yat.Model {
	return model.WithAttachment(passagesName(m), &yat.Attachment{JSON: passages})
}

// Passages returns the prototypes of the refits that are spliced into a layer, which must exist, by slot.
func Passages(model *yat.Model, layer int) map[int]*Prototype {
	bySlot := map[int]*Prototype{}
	for _, m := range model.Weights().Blocks[layer].Located() {
		if m.Kind != nn.Prototype {
			continue
		}
		var passages []Prototype
		kept, _ := model.Attachment(passagesName(m.Memory))
		if json.Unmarshal(kept.JSON, &passages) != nil || len(passages) != m.Slots() {
			continue
		}
		for i := range passages {
			passages[i].Layer = layer
			passages[i].Slot = m.First + i
			bySlot[m.First+i] = &passages[i]
		}
	}
	return bySlot
}

// Refitted reports whether a refit is spliced into any layer.
func Refitted(model *yat.Model) bool {
	return slices.ContainsFunc(model.Weights().Blocks, func(b nn.Block) bool {
		return slices.ContainsFunc(b.Memories, func(m yat.Memory) bool { return m.Kind == nn.Prototype })
	})
}
