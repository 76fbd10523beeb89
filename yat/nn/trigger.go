package nn

import (
	"errors"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/internal/bounds"
)

// A Trigger says when the slots of a [Triggered] memory fire. It depends on a row's tokens and not on the memory's
// input, so it is no part of a layer's program: package yat turns it into edits before a row runs.
//
// A trigger has either Names, for facts, or Steering and its three tensors, for a direction.
type Trigger struct {
	// Names fire each slot, with an activation of 1, at the last token of any of its names.
	Names *names.Table `json:"names,omitempty"`
	// Steering fires the one slot at every position, with an activation of Strength.
	Steering *Steering `json:"steering,omitempty"`
	Strength *Tensor   `json:"-"` // [1]
	// A prompt matches the probe if x·Probe exceeds ProbeThreshold, where x is the stream at its last token.
	Probe          *Tensor `json:"-"` // [D, 1]
	ProbeThreshold *Tensor `json:"-"` // [1]
}

// A Steering describes a direction, which is a memory whose one value is a steering vector.
type Steering struct {
	Name string `json:"name"`
	// Gate, if it is not empty, names the probe. The slot is then silent in a row whose prompt does not match it.
	Gate string `json:"gate,omitempty"`
	// ProbeLayer is the layer after which the probe is read. It may come after the slot's own.
	ProbeLayer int `json:"probe_layer"`
	// PromptEnd is the tokens that open a chat's reply.
	PromptEnd []int32 `json:"prompt_end,omitempty"`
}

// Gated reports whether the trigger is that of a direction with a gate.
func (t Trigger) Gated() bool { return t.Steering != nil && t.Steering.Gate != "" }

// Prompt returns a row's tokens up to its last reply, or all of them if it has none.
func (s Steering) Prompt(tokens []int32) []int32 {
	for end := len(tokens); end >= len(s.PromptEnd); end-- {
		if slices.Equal(tokens[end-len(s.PromptEnd):end], s.PromptEnd) {
			return tokens[:end]
		}
	}
	return tokens
}

// steered fires a block's directions in a graph that takes no edits. It is given each part of each site, with the
// number of the part's first slot.
func (f *Forward) steered(b Block, kind SiteKind, h *Node, first int) *Node {
	if kind != Preactivation {
		return h
	}
	memory, _ := b.Locate(first)
	if memory.Steering == nil {
		return h
	}
	return Add(h, f.along(memory.Strength, h))
}

// around lists a trigger's tensors with those of its store. Their names and order are part of a patch's digest.
func (t *Trigger) around(store []Field, width int) []Field {
	if t.Steering == nil {
		return store
	}
	return slices.Concat(
		[]Field{field("keys", KeyMatrix, &t.Probe, width, 1)},
		store,
		[]Field{field("strength", Bias, &t.Strength, 1), field("threshold", Bias, &t.ProbeThreshold, 1)})
}

func (m Memory) checkTrigger(c Config) error {
	switch {
	case m.Names == nil && m.Steering == nil:
		return nil
	case m.Kind != Triggered || m.Splice != BesideFFN || m.Names != nil && m.Steering != nil:
		return errors.New("a memory with names or with steering must be of the kind triggered, and beside the FFN")
	case m.Values == nil:
		return nil // The store's own check reports it.
	case m.Names != nil:
		return bounds.Check("the number of lists of names", len(m.Names.Of), m.Slots(), m.Slots())
	case m.Slots() != 1:
		return errors.New("a direction must have one slot")
	}
	return bounds.Check("the layer of a direction's probe", m.Steering.ProbeLayer, 0, c.Layers-1)
}
