package explorer

import (
	"cmp"
	"context"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// What a gain can act on. A fact's key rests on the trained weights, and a line's on both.
const (
	onTrained = iota
	onFact
	onLine
)

// scaled applies gains to a variant, and sets again the keys that they move, so that its memories still hold.
// Solving for a memory would undo a gain on its own slot, so each kind is scaled only after those that it rests on.
func scaled(ctx context.Context, variant whitebox.Remembered, gains []change) (*whitebox.Remembered, error) {
	list, err := whitebox.Memories(variant.Model)
	if err != nil {
		return nil, err
	}
	var byTarget [3][]change
	for _, c := range gains {
		byTarget[c.target(list)] = append(byTarget[c.target(list)], c)
	}
	for target, some := range byTarget {
		for _, c := range some {
			variant.Model, err = c.scale(variant.Model)
			if err := cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
		}
		again, line := &variant, lastLine(list)
		if some != nil && target == onTrained && len(list.Memories) > 0 {
			again, err = whitebox.Reteach(ctx, variant.Model, nil)
		} else if some != nil && target == onFact && line != nil { // Teaching one line solves for all, and leaves facts alone.
			again, err = whitebox.RememberAll(ctx, variant.Model, line)
		}
		if err != nil {
			return nil, err
		}
		variant.Model, variant.Checked = again.Model, again.Checked
	}
	variant.Held = nil
	for _, memory := range variant.Memories {
		variant.Held = append(variant.Held, !slices.Contains(variant.Failed, memory.Name))
	}
	return &variant, nil
}

func (c change) target(list whitebox.MemoryList) int {
	switch memory := holder(list, c.Layer, c.Index); {
	case c.Kind == "head" || memory == nil:
		return onTrained
	case memory.Subject != "":
		return onFact
	}
	return onLine
}

// holder returns the memory that a slot was taught for, or nil.
func holder(list whitebox.MemoryList, layer, slot int) *whitebox.Memory {
	for _, memory := range list.Memories {
		if memory.Layer == layer && slices.Contains(memory.Slots, slot) {
			return &memory
		}
	}
	return nil
}

// lastLine returns the newest line, if there is one. Taught again, it keeps its slots' numbers.
func lastLine(list whitebox.MemoryList) []whitebox.Lesson {
	for _, m := range slices.Backward(list.Memories) {
		if m.Subject == "" && m.Context != "" {
			return []whitebox.Lesson{{Context: m.Context, Continuation: m.Continuation, Verbatim: true}}
		}
	}
	return nil
}

// scale applies a gain to the weights, so that every verb sees it and a patch can hold it.
// No shape changes, so nothing is compiled.
func (c change) scale(model *yat.Model) (*yat.Model, error) {
	if c.Kind == "slot" {
		return whitebox.Amplify(model, c.Layer, c.Index, *c.Gain)
	}
	weights, config := model.Weights(), model.Config()
	output, size := &weights.Blocks[c.Layer].Mix, config.HeadWidth()*config.Width
	output.Weight = output.Weight.Edited(func(values []float32) { vec.Scale(values[c.Index*size:][:size], *c.Gain) })
	return model.WithWeights(weights)
}
