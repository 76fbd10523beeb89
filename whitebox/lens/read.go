package lens

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/prototype"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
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
	Prototype *prototype.Prototype `json:"prototype,omitempty"`
	Key       []float32            `json:"key,omitempty"`
	Gate      []float32            `json:"gate,omitempty"` // a gated slot's second key
	Value     []float32            `json:"value,omitempty"`
}

func (s Slot) String() string {
	text := fmt.Sprintf("layer %d slot %-4d writes %s", s.Layer, s.Slot, s.Writes)
	if s.Opposite != nil {
		text += fmt.Sprintf(" when %s, and %s when %s", show.Sign(s.Sign), s.Opposite, show.Sign(-s.Sign))
	}
	if s.Prototype != nil {
		text += fmt.Sprintf("\n%18s %s", "its key:", s.Prototype)
	}
	return text
}

// A Reading is some slots seen through a lens.
type Reading struct {
	Lens  Lens   `json:"lens"`
	Slots []Slot `json:"slots"`
}

func (r *Reading) String() string { return show.Lines(r.Slots) }

// Options say what to read. The zero value is every slot's top 6 tokens, through the [Exact] lens.
type Options struct {
	Slots []int `json:"slots,omitempty" name:"slot" placeholder:"U" doc:"Default: all. In JSON, these come with their keys and values."`
	Lens  Lens  `json:"lens,omitempty" doc:"exact, the default, folds in the final norm and measures against the mean token; raw is the post's."`
	Top   int   `json:"top,omitempty" default:"6" minimum:"1" maximum:"100" doc:"How many tokens to show for a slot."`
}

// A Request names slots of a layer, or asks for those that best write a token.
type Request struct {
	Layer *int `json:"layer,omitempty" placeholder:"L" doc:"Default: the last."`
	Options
	Writes  string `json:"writes,omitempty" placeholder:"T" doc:"Find the slots that best write this token: its text, or id:N."`
	Writers int    `json:"writers,omitempty" default:"5" minimum:"1" doc:"How many of those."`
	// Negative marks gated slots to read with that sign first.
	Negative map[int]bool `json:"-" kong:"-"`
}

// Read returns slots: each one's key, its value, and the tokens that the value promotes.
// That is the direct path only: what an early slot does through later layers takes an ablation to measure.
func Read(ctx context.Context, model *yat.Model, r Request) (_ *Reading, err error) {
	layer, reading, top := *cmp.Or(r.Layer, new(model.LastLayer())), &Reading{Lens: cmp.Or(r.Lens, Exact)}, cmp.Or(r.Top, 6)
	if top < 0 || r.Writers < 0 {
		return nil, fmt.Errorf("top is %d, and the number of writers %d; each must be 1 or more", top, r.Writers)
	}
	if r.Writes != "" {
		if r.Slots, r.Negative, err = r.writers(ctx, model, layer); err != nil {
			return nil, err
		}
	}
	prototypes, err := prototype.Of(model)
	if err != nil && !errors.Is(err, prototype.ErrNone) {
		return nil, err
	}
	return reading, r.eachSlot(ctx, model, layer, func(slot int, memory nn.Located, scores []float32) {
		index := slot - memory.First
		s := Slot{Layer: layer, Slot: slot, Sign: 1, Writes: Rank(model, scores, top), Prototype: prototypes.At(layer, slot)}
		if s.Key, s.Value = memory.Keys.Column(index), slices.Clone(memory.Values.Row(index)); memory.Signed() {
			vec.Scale(scores, -1)
			if s.Gate, s.Opposite = memory.Gates.Column(index), Rank(model, scores, top); r.Negative[slot] {
				s.Sign, s.Writes, s.Opposite = -1, s.Opposite, s.Writes
			}
		}
		reading.Slots = append(reading.Slots, s)
	})
}

// Brief drops the slots' keys and values.
func (r *Reading) Brief() *Reading {
	for i := range r.Slots {
		r.Slots[i].Key, r.Slots[i].Gate, r.Slots[i].Value = nil, nil, nil
	}
	return r
}

// writers finds the slots that best write a token, with either sign if they are gated. Those that
// rank it higher come first, and then those in which it has the clearer lead.
func (r Request) writers(ctx context.Context, model *yat.Model, layer int) (slots []int, negative map[int]bool, err error) {
	token, err := model.Token(r.Writes)
	if err != nil {
		return nil, nil, err
	}
	type writer struct {
		slot, place int
		lead        float64
	}
	var writers []writer
	negative = map[int]bool{}
	err = r.eachSlot(ctx, model, layer, func(slot int, memory nn.Located, scores []float32) {
		if negative[slot] = memory.Signed() && scores[token] < 0; negative[slot] {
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
	slices.SortStableFunc(writers, func(a, b writer) int { return cmp.Or(a.place-b.place, cmp.Compare(b.lead, a.lead)) })
	for _, w := range writers[:min(cmp.Or(r.Writers, 5), len(writers))] {
		slots = append(slots, w.slot)
	}
	return slots, negative, err
}

// eachSlot scores a few slots at a time, since all of GPT-2's would take 600 MB.
func (o Options) eachSlot(ctx context.Context, model *yat.Model, layer int, visit func(slot int, memory nn.Located, scores []float32)) error {
	slots, err := yat.SlotsOrAll(model, layer, o.Slots)
	if err != nil {
		return err
	}
	block := model.Weights().Blocks[layer]
	for some := range slices.Chunk(slots, 320) {
		var values [][]float32
		for _, slot := range some {
			values = append(values, block.Direction(slot))
		}
		scores, err := o.Lens.Scores(ctx, model, values...)
		if err != nil {
			return err
		}
		for i, slot := range some {
			if o.Lens != Raw {
				scores[i] = vec.Centred(scores[i])
			}
			memory, _ := block.Locate(slot)
			visit(slot, memory, scores[i])
		}
	}
	return nil
}
