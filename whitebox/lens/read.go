package lens

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/whitebox/prototype"
	"github.com/yatbox/yatbox/yat"
)

// A Slot is one entry of a memory, and what it writes.
type Slot struct {
	Layer int `json:"layer"`
	Slot  int `json:"slot"`
	// Expert is the one that has the slot, in a mixture of experts.
	Expert *int `json:"expert,omitempty"`
	// Writes are the tokens that it promotes when its activation has this Sign, 1 or −1.
	Sign   int     `json:"sign"`
	Writes Ranking `json:"writes"`
	// Opposite is what it promotes with the other sign, if it can fire with both, as a gated slot can.
	Opposite Ranking `json:"opposite,omitempty"`
	// Words and OppositeWords are those of the tokens that stand out, if any do.
	Words         Words `json:"words,omitempty"`
	OppositeWords Words `json:"opposite_words,omitempty"`
	// Lens is the one that all these were read through.
	Lens Lens `json:"lens"`
	// Prototype is the text that the key stands for, if the model's file has prototypes or the slot is a refit's.
	Prototype *prototype.Prototype `json:"prototype,omitempty"`
	Names     []string             `json:"names,omitempty"` // A fact's slot has these for its key.
	Key       []float32            `json:"key,omitempty"`
	Gate      []float32            `json:"gate,omitempty"` // a gated slot's second key
	Value     []float32            `json:"value,omitempty"`
}

// Signed returns the slot with the tokens of a sign as its Writes, if it can fire with both.
func (s Slot) Signed(sign int) Slot {
	if s.Opposite != nil && sign == -s.Sign {
		s.Sign = sign
		s.Writes, s.Opposite = s.Opposite, s.Writes
		s.Words, s.OppositeWords = s.OppositeWords, s.Words
	}
	return s
}

// Written is what the slot writes with its Sign, for a reader: its clear words or, through a direct lens, its tokens.
func (s Slot) Written() string {
	if s.Lens != Jacobian {
		return s.Writes.String()
	}
	return cmp.Or(s.Words.String(), "nothing clear")
}

func (s Slot) String() string {
	text := fmt.Sprintf("layer %d slot %-4d%s writes %s", s.Layer, s.Slot, show.Expert(s.Expert), s.Written())
	if s.Opposite != nil {
		text += fmt.Sprintf(" when %s, and %s when %s",
			show.Sign(s.Sign), s.Signed(-s.Sign).Written(), show.Sign(-s.Sign))
	}
	if s.Prototype != nil {
		text += fmt.Sprintf("\n%18s %s", "its key:", s.Prototype)
	} else if s.Names != nil {
		text += fmt.Sprintf("\n%18s %q", "its names:", s.Names)
	}
	return text
}

// A Reading is some slots, or some whole experts, seen through a lens.
type Reading struct {
	Lens    Lens     `json:"lens"`
	Slots   []Slot   `json:"slots"`
	Experts []Expert `json:"experts,omitempty"`
}

func (r *Reading) String() string { return show.Lines(r.Slots) + show.Lines(r.Experts) }

// Options say what to read. The zero value is every slot's top 6 tokens, through the model's default lens.
type Options struct {
	Slots []int `json:"slots,omitempty" name:"slot" placeholder:"U" doc:"Default: all. In JSON, these come with their keys and values."`
	Lens  Lens  `json:"lens,omitempty" doc:"jacobian reads through the later layers, and is the default on pretrained models; exact reads the direct path; raw is the post's."`
	Top   int   `json:"top,omitempty" default:"6" minimum:"1" maximum:"100" doc:"How many tokens to show for a slot."`
}

// A Request names slots or experts of a layer, or asks for the slots that best write a token.
type Request struct {
	Layer *int `json:"layer,omitempty" placeholder:"L" doc:"Default: the last."`
	Options
	Writes  string `json:"writes,omitempty" placeholder:"T" doc:"Find the slots that best write this token: its text, or id:N."`
	Writers int    `json:"writers,omitempty" default:"5" minimum:"1" doc:"How many of those."`
	Experts []int  `json:"experts,omitempty" name:"expert" placeholder:"E" doc:"Read these whole experts, in place of slots."`
}

// Read returns slots: each one's key, its value, and the tokens that the value promotes.
// That is no attribution: what a slot does on one prompt takes a graph or an ablation to measure.
func Read(ctx context.Context, model *yat.Model, r Request) (*Reading, error) {
	var err error
	r.Lens, err = r.Lens.For(model)
	if err != nil {
		return nil, err
	}
	layer := *cmp.Or(r.Layer, new(model.LastLayer()))
	r.Top = cmp.Or(r.Top, 6)
	if r.Top < 0 || r.Writers < 0 {
		return nil, fmt.Errorf("top is %d, and the number of writers %d; each must be 1 or more", r.Top, r.Writers)
	}
	if len(r.Experts) > 0 {
		if len(r.Slots) > 0 || r.Writes != "" {
			return nil, errors.New("there are both experts and slots to read; ask for one or the other")
		}
		experts, err := r.readExperts(ctx, model, layer)
		return &Reading{Lens: r.Lens, Slots: []Slot{}, Experts: experts}, err
	}
	signs := map[int]int{}
	if r.Writes != "" {
		writers, err := r.writers(ctx, model, layer)
		if err != nil {
			return nil, err
		}
		r.Slots = nil
		for _, w := range writers {
			r.Slots = append(r.Slots, w.slot)
			signs[w.slot] = w.sign
		}
	}
	slots, err := r.read(ctx, model, layer)
	if err != nil {
		return nil, err
	}
	prototypes, err := prototype.Of(model)
	if err != nil && !errors.Is(err, prototype.ErrNone) {
		return nil, err
	}
	passages := prototype.Passages(model, layer)
	for i, s := range slots {
		s.Prototype = cmp.Or(prototypes.At(layer, s.Slot), passages[s.Slot])
		slots[i] = s.Signed(signs[s.Slot])
	}
	return &Reading{Lens: r.Lens, Slots: slots}, nil
}

// read describes the options' slots of a layer.
func (o Options) read(ctx context.Context, model *yat.Model, layer int) ([]Slot, error) {
	numbers, err := yat.SlotsOrAll(model, layer, o.Slots)
	if err != nil {
		return nil, err
	}
	block := model.Weights().Blocks[layer]
	bothSigns := slices.ContainsFunc(block.Memories, yat.Memory.Signed)
	written, opposite, err := o.Lens.writes(ctx, model, valuesOf(block, layer, numbers), o.Top, o.Top, bothSigns)
	if err != nil {
		return nil, err
	}
	slots := make([]Slot, len(numbers))
	for i, number := range numbers {
		memory, index := block.Locate(number)
		s := Slot{Layer: layer, Slot: number, Sign: 1, Lens: o.Lens, Writes: written[i].Tokens, Words: written[i].Words}
		s.Expert = model.Config().ExpertOf(number)
		s.Value = slices.Clone(memory.Values.Row(index))
		switch {
		case memory.Names != nil:
			s.Names = memory.Names.Of[index]
		case memory.Probe != nil:
			s.Key = memory.Probe.Column(index)
		case memory.Keys != nil:
			s.Key = memory.Keys.Column(index)
		}
		if memory.Signed() {
			s.Gate = memory.Gates.Column(index)
			s.Opposite, s.OppositeWords = opposite[i].Tokens, opposite[i].Words
		}
		slots[i] = s
	}
	return slots, nil
}

// Brief drops the slots' keys and values.
func (r *Reading) Brief() *Reading {
	for i := range r.Slots {
		r.Slots[i].Key, r.Slots[i].Gate, r.Slots[i].Value = nil, nil, nil
	}
	return r
}
