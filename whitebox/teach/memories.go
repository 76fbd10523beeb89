package teach

import (
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/yat"
)

// A Memory is something that a model was taught, and the slots that hold it.
// Slots from files of version 1 have no text, and are named unnamed-1 and so on.
type Memory struct {
	Name         string   `json:"name"`
	Context      string   `json:"context"`
	Continuation string   `json:"continuation"`
	Subject      string   `json:"subject,omitempty"` // of a fact
	Aliases      []string `json:"aliases,omitempty"`
	Chat         bool     `json:"chat,omitempty"` // The context is a user's turn.
	Layer        int      `json:"layer"`
	// Slots may be shared: by texts that start alike, and by the facts about one subject.
	Slots []int `json:"slots"`
	// Direction is set for a steering vector.
	Direction *Steered `json:"direction,omitempty"`
}

func (m Memory) String() string {
	var text string
	switch {
	case m.Context != "":
		text = fmt.Sprintf("%q → %q", m.Context, m.Continuation)
	case m.Direction != nil:
		text = m.Direction.String()
	default:
		text = "(no text was kept)"
	}
	if m.Chat {
		text += " in chat"
	}
	if len(m.Aliases) > 0 {
		text += fmt.Sprintf(", also as %q", m.Aliases)
	}
	slots := fmt.Sprintf("%d slots from %d", len(m.Slots), m.Slots[0])
	if len(m.Slots) == 1 {
		slots = fmt.Sprint("slot ", m.Slots[0])
	}
	return fmt.Sprintf("%s: %s, in layer %d, %s", m.Name, text, m.Layer, slots)
}

// Steered is how a direction stands in a model.
type Steered struct {
	Strength float32 `json:"strength"`
	Gate     string  `json:"gate,omitempty"`
}

func (s Steered) String() string {
	if s.Gate != "" {
		return fmt.Sprintf("a direction at strength %g, if the prompt matches %s", s.Strength, s.Gate)
	}
	return fmt.Sprintf("a direction at strength %g", s.Strength)
}

// A MemoryList is a model's memories, oldest first.
type MemoryList struct {
	Memories []Memory `json:"memories"`
}

func (l MemoryList) String() string {
	if len(l.Memories) == 0 {
		return "the model has no memories"
	}
	return show.Lines(l.Memories)
}

// Holder returns the memory that a slot was taught for, or nil.
func (l MemoryList) Holder(layer, slot int) *Memory {
	for _, memory := range l.Memories {
		if memory.Layer == layer && slices.Contains(memory.Slots, slot) {
			return &memory
		}
	}
	return nil
}

// Memories lists what a model has been taught.
func Memories(model *yat.Model) (MemoryList, error) {
	l, err := ledgerOf(model)
	if err != nil {
		return MemoryList{}, err
	}
	return MemoryList{l.listed}, nil
}

// someOf lists the first few names, and counts the rest.
func someOf(names []string) string {
	const most = 20
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
