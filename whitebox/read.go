package whitebox

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Slot is one entry of a memory, and what it writes.
type Slot struct {
	Layer int `json:"layer"`
	Slot  int `json:"slot"`
	// Writes are the tokens that it promotes when its activation has this Sign, 1 or −1.
	Sign   int     `json:"sign"`
	Writes Ranking `json:"writes"`
	// Opposite is what it promotes with the other sign, if it can fire with both, as a gated slot can.
	Opposite Ranking `json:"opposite,omitempty"`
	// Prototype is the text that the key stands for, if the model's file has prototypes.
	Prototype *Prototype `json:"prototype,omitempty"`
	Key       []float32  `json:"key,omitempty"`
	Gate      []float32  `json:"gate,omitempty"` // a gated slot's second key
	Value     []float32  `json:"value,omitempty"`
}

func (s Slot) String() string {
	text := fmt.Sprintf("layer %d slot %-4d writes %s", s.Layer, s.Slot, s.Writes)
	if s.Opposite != nil {
		text += fmt.Sprintf(" when %s, and %s when %s", SignName(s.Sign), s.Opposite, SignName(-s.Sign))
	}
	if s.Prototype != nil {
		text += fmt.Sprintf("\n%18s %s", "its key:", s.Prototype)
	}
	return text
}

// SignName is "positive" or "negative".
func SignName(sign int) string {
	if sign < 0 {
		return "negative"
	}
	return "positive"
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
	return read(model, layer, o, nil)
}

// read gives the slots that are marked negative with that sign first.
func read(model *yat.Model, layer int, o ReadOptions, negative map[int]bool) (*Reading, error) {
	reading, top := &Reading{Lens: cmp.Or(o.Lens, Exact)}, cmp.Or(o.Top, 6)
	if top < 0 {
		return nil, fmt.Errorf("top is %d; it must be 1 or more", top)
	}
	prototypes, err := StoredPrototypes(model)
	if err != nil && !errors.Is(err, ErrNoPrototypes) {
		return nil, err
	}
	err = eachSlot(model, layer, o, func(slot int, memory yat.Memory, index int, scores []float32) {
		s := Slot{Layer: layer, Slot: slot, Sign: 1, Writes: rank(model, scores, top), Key: memory.Keys.Column(index), Value: slices.Clone(memory.Values.Row(index))}
		if s.Prototype = prototypes.At(layer, slot); gated(memory) {
			s.Gate = memory.Gates.Column(index)
			vec.Scale(scores, -1)
			s.Opposite = rank(model, scores, top)
		}
		if negative[slot] {
			s.Sign, s.Writes, s.Opposite = -1, s.Opposite, s.Writes
		}
		reading.Slots = append(reading.Slots, s)
	})
	if err != nil {
		return nil, err
	}
	return reading, nil
}

// gated reports whether a memory's slots fire as freely with either sign.
func gated(memory yat.Memory) bool { return memory.Gates != nil }

// Writers is [WritersOf] a token that is given by its text.
func Writers(model *yat.Model, layer int, token string, count int, o ReadOptions) (*Reading, error) {
	id, err := model.Token(token)
	if err != nil {
		return nil, err
	}
	return WritersOf(model, layer, id, count, o)
}

// WritersOf reads the count slots of a layer that best write a token, with either
// sign if they are gated. Slots that rank it higher come first, and then those in
// which it has the clearer lead.
func WritersOf(model *yat.Model, layer int, token int32, count int, o ReadOptions) (*Reading, error) {
	if err := checkIDs(model, token); err != nil {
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
	negative := map[int]bool{}
	err := eachSlot(model, layer, o, func(slot int, memory yat.Memory, _ int, scores []float32) {
		if negative[slot] = gated(memory) && scores[token] < 0; negative[slot] {
			vec.Scale(scores, -1)
		}
		w, rival := writer{slot: slot}, float32(math.Inf(-1))
		for other, score := range unpadded(model, scores) {
			if other == int(token) {
				continue
			}
			if rival = max(rival, score); score >= scores[token] {
				w.place++
			}
		}
		// Relative to the spread, because that is what is left when the slot is amplified.
		w.lead = float64(scores[token]-rival) / vec.Norm(vec.Centred(scores))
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
	return read(model, layer, o, negative)
}

// promoted is the token that a slot promotes most at an activation.
func (r readout) promoted(layer, slot int, activation float64) (int32, error) {
	memory, _ := r.slot(layer, slot)
	reading, err := read(r.model, layer, ReadOptions{Slots: []int{slot}, Top: 1}, map[int]bool{slot: gated(memory) && activation < 0})
	if err != nil {
		return 0, err
	}
	return reading.Slots[0].Writes[0].TokenID, nil
}

// eachSlot scores a few slots at a time, since all of GPT-2's would take 600 MB.
// The scores are visit's to change.
func eachSlot(model *yat.Model, layer int, o ReadOptions, visit func(slot int, memory yat.Memory, index int, scores []float32)) error {
	slots, err := slotsOrAll(model, layer, o.Slots)
	if err != nil {
		return err
	}
	out := readoutOf(model)
	for some := range slices.Chunk(slots, 256) {
		var values [][]float32
		for _, slot := range some {
			values = append(values, out.Blocks[layer].Direction(slot))
		}
		scores, err := out.scores(o.Lens, values...)
		if err != nil {
			return err
		}
		for i, slot := range some {
			memory, index := out.slot(layer, slot)
			if o.Lens == Raw {
				visit(slot, memory, index, slices.Clone(scores.Row(i)))
			} else {
				visit(slot, memory, index, vec.Centred(scores.Row(i)))
			}
		}
	}
	return nil
}

// slot returns the memory that holds a slot, which must exist, and its index there.
func (r readout) slot(layer, slot int) (yat.Memory, int) {
	home, index := r.Blocks[layer].Locate(slot)
	return home.Memory, index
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
