package teach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/yat"
)

// A Forgetting chooses memories by name or by slot. The zero value chooses all.
type Forgetting struct {
	Names []string `json:"names,omitempty" name:"name" placeholder:"N" sep:"none" doc:"A memory to forget, as the memories command lists it. Default: all."`
	// A slot from a file of version 1 goes alone, since nothing says what it belongs to.
	Slots []int `json:"slots,omitempty" name:"slot" placeholder:"U" doc:"Forget the memories that use this slot of the last layer."`
}

// Forgotten is a model without some memories.
type Forgotten struct {
	Model    *yat.Model `json:"-"`
	Memories []Memory   `json:"memories"` // as they were
	Slots    int        `json:"slots"`    // how many fewer the model has
	Checked
}

func (f *Forgotten) String() string {
	text := fmt.Sprintf("forgot %s; removed %d slots", someOf(namesOf(f.Memories)), f.Slots)
	if f.Total == 0 {
		return text
	}
	return text + "; " + f.Checked.String()
}

// Forget removes memories whole, and solves for and checks those that remain.
// Later slots move down. With every memory gone, the model is what it was before.
func Forget(ctx context.Context, model *yat.Model, f Forgetting) (*Forgotten, error) {
	l, err := ledgerOf(model)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(ctx.Err(), f.check(model, l.listed)); err != nil {
		return nil, err
	}
	// chooses reports whether the request covers one of a memory's slots.
	chooses := func(memory Memory, slot int) bool {
		return len(f.Names)+len(f.Slots) == 0 || slices.Contains(f.Names, memory.Name) ||
			memory.Layer == model.LastLayer() && slices.Contains(f.Slots, slot)
	}
	result := &Forgotten{}
	kept := &ledger{facts: l.facts}
	var change revision
	for i, memory := range l.listed {
		var keptSlots []int
		for index, slot := range memory.Slots {
			if !chooses(memory, slot) {
				keptSlots = append(keptSlots, index)
			}
		}
		whole := len(keptSlots) == len(memory.Slots)
		if !whole {
			result.Memories = append(result.Memories, memory)
			change.touch(append([]string{memory.Subject}, memory.Aliases...))
		}
		switch {
		case i < len(l.others) && len(keptSlots) > 0: // A memory without records may lose just some of its slots.
			kept.others = append(kept.others, yat.Placed{Layer: memory.Layer, Memory: l.others[i].Keeping(keptSlots)})
		case i >= len(l.others) && whole:
			kept.entries = append(kept.entries, l.entries[i-len(l.others)])
		}
	}
	if result.Model, result.Checked, err = kept.solve(ctx, model, change); err != nil {
		return nil, err
	}
	for layer := range model.Config().Layers {
		result.Slots += model.Slots(layer) - result.Model.Slots(layer)
	}
	return result, nil
}

func (f Forgetting) check(model *yat.Model, memories []Memory) error {
	for _, slot := range f.Slots {
		if err := model.CheckSlot(model.LastLayer(), slot); err != nil {
			return err
		}
		if (MemoryList{memories}).Holder(model.LastLayer(), slot) == nil {
			return fmt.Errorf("slot %d was trained, not remembered; amplify it by 0 to silence it", slot)
		}
	}
	if len(memories) == 0 {
		return errors.New("the model has no remembered slots to forget")
	}
	names := namesOf(memories)
	for _, name := range f.Names {
		if !slices.Contains(names, name) {
			return fmt.Errorf("no memory is named %q; the model has %s", name, someOf(names))
		}
	}
	return nil
}

func namesOf(memories []Memory) (names []string) {
	for _, memory := range memories {
		names = append(names, memory.Name)
	}
	return names
}
