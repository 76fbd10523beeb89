package teach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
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
	result, change := &Forgotten{}, revision{subjects: map[string]bool{}}
	others, entries := l.others, l.entries
	l.others, l.entries = nil, nil
	for i, memory := range l.listed {
		whole := len(f.Names)+len(f.Slots) == 0 || slices.Contains(f.Names, memory.Name)
		chosen := func(slot int) bool {
			return whole || memory.Layer == model.LastLayer() && slices.Contains(f.Slots, slot)
		}
		gone := slices.ContainsFunc(memory.Slots, chosen)
		if gone {
			result.Memories = append(result.Memories, memory)
			Lesson{Subject: memory.Subject, Aliases: memory.Aliases}.mark(change.subjects)
		}
		if i < len(others) {
			l.keepSlots(others[i], func(index int) bool { return !chosen(memory.Slots[index]) })
		} else if !gone {
			l.entries = append(l.entries, entries[i-len(others)])
		}
	}
	if result.Model, result.Checked, err = l.solve(ctx, model, change); err != nil {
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
		if !slices.ContainsFunc(memories, func(m Memory) bool { return m.Layer == model.LastLayer() && slices.Contains(m.Slots, slot) }) {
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

// keepSlots keeps part of a memory that has no records.
func (l *ledger) keepSlots(placed yat.Placed, wanted func(index int) bool) {
	if kept := slices.DeleteFunc(vec.Range(placed.Slots()), func(i int) bool { return !wanted(i) }); len(kept) > 0 {
		placed.Memory = placed.Keeping(kept)
		l.others = append(l.others, placed)
	}
}
