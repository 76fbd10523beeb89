package whitebox

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Slot is one entry of a memory, and what it writes.
type Slot struct {
	Layer  int       `json:"layer"`
	Slot   int       `json:"slot"`
	Writes Ranking   `json:"writes"`
	Key    []float32 `json:"key,omitempty"`
	Gate   []float32 `json:"gate,omitempty"` // SwiGLU's second key
	Value  []float32 `json:"value,omitempty"`
}

func (s Slot) String() string {
	return fmt.Sprintf("layer %d slot %-4d writes %s", s.Layer, s.Slot, s.Writes)
}

// A Reading is some slots seen through a lens.
type Reading struct {
	Lens  Lens   `json:"lens"`
	Slots []Slot `json:"slots"`
}

func (r *Reading) String() string { return lines(r.Slots) }

func lines[T fmt.Stringer](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return strings.Join(texts, "\n")
}

// ReadOptions say what [Read] reports. The zero value is every slot's top 6
// tokens through the [Exact] lens.
type ReadOptions struct {
	Slots []int
	Lens  Lens
	Top   int
}

// Read returns the slots of a layer: each one's key, its value, and the tokens
// that the value promotes. That is the direct path only: what an early slot
// does through later layers takes [Ablate] to measure.
func Read(model *yat.Model, layer int, o ReadOptions) (*Reading, error) {
	reading := &Reading{Lens: cmp.Or(o.Lens, Exact)}
	if o.Top < 0 {
		return nil, fmt.Errorf("top is %d; it must be 1 or more", o.Top)
	}
	err := eachSlot(model, layer, o, func(slot int, memory yat.Memory, index int, scores []float32) {
		read := Slot{
			Layer: layer, Slot: slot, Writes: rank(model, scores, cmp.Or(o.Top, 6)),
			Key: memory.Keys.Column(index), Value: slices.Clone(memory.Values.Row(index)),
		}
		if memory.Gates != nil {
			read.Gate = memory.Gates.Column(index)
		}
		reading.Slots = append(reading.Slots, read)
	})
	if err != nil {
		return nil, err
	}
	return reading, nil
}

// Writers reads the count slots of a layer that best write a token. Slots that
// rank it higher come first, and then those in which it has the clearer lead.
func Writers(model *yat.Model, layer int, token string, count int, o ReadOptions) (*Reading, error) {
	id, err := model.Token(token)
	if err != nil {
		return nil, err
	}
	if count < 1 {
		return nil, fmt.Errorf("the number of writers is %d; it must be 1 or more", count)
	}
	type writer struct {
		slot, place int
		lead        float64
	}
	var writers []writer
	err = eachSlot(model, layer, o, func(slot int, _ yat.Memory, _ int, scores []float32) {
		w, rival := writer{slot: slot}, float32(math.Inf(-1))
		for other, score := range scores {
			if other == int(id) {
				continue
			}
			if rival = max(rival, score); score >= scores[id] {
				w.place++
			}
		}
		// Relative to the spread, because that is what is left when the slot is amplified.
		w.lead = float64(scores[id]-rival) / vec.Norm(vec.Centred(scores))
		writers = append(writers, w)
	})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(writers, func(a, b writer) int { return cmp.Or(a.place-b.place, cmp.Compare(b.lead, a.lead)) })
	o.Slots = nil
	for _, w := range writers[:min(count, len(writers))] {
		o.Slots = append(o.Slots, w.slot)
	}
	return Read(model, layer, o)
}

// eachSlot scores a few slots at a time, since all of GPT-2's would take 600 MB.
func eachSlot(model *yat.Model, layer int, o ReadOptions, visit func(slot int, memory yat.Memory, index int, scores []float32)) error {
	slots, err := slotsOrAll(model, layer, o.Slots)
	if err != nil {
		return err
	}
	out := readoutOf(model)
	for some := range slices.Chunk(slots, 256) {
		var values [][]float32
		for _, slot := range some {
			memory, index := out.slot(layer, slot)
			values = append(values, memory.Values.Row(index))
		}
		scores, err := out.scores(o.Lens, values...)
		if err != nil {
			return err
		}
		for i, slot := range some {
			memory, index := out.slot(layer, slot)
			visit(slot, memory, index, scores.Row(i))
		}
	}
	return nil
}

// slot returns the memory that holds a slot, which must exist, and its index there.
func (r readout) slot(layer, slot int) (yat.Memory, int) {
	memory, index, _ := r.model.Locate(layer, slot)
	return r.Blocks[layer].Memories[memory], index
}

// slotsOrAll checks a list of slots. An empty one stands for the whole layer.
func slotsOrAll(model *yat.Model, layer int, slots []int) ([]int, error) {
	if err := model.CheckLayer(layer); err != nil {
		return nil, err
	}
	for _, slot := range slots {
		if err := model.CheckSlot(layer, slot); err != nil {
			return nil, err
		}
	}
	if len(slots) == 0 {
		return vec.Range(model.Slots(layer)), nil
	}
	return slots, nil
}
