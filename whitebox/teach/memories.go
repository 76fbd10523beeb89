package teach

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach/internal/subject"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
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
	text := "(no text was kept)"
	if m.Context != "" {
		text = fmt.Sprintf("%q → %q", m.Context, m.Continuation)
	} else if m.Direction != nil {
		text = m.Direction.String()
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

// A ledger is a model's memories taken apart, to be changed and written again.
type ledger struct {
	entries []entry
	facts   *yat.Placed  // a slot for each subject
	texts   *yat.Placed  // a slot for each token
	others  []yat.Placed // written memories that have no records
	listed  []Memory     // the others and then the entries, as they were when read
}

// An entry is the stored record of a memory.
type entry struct {
	Lesson
	Slots []int `json:"slots"` // counted within the ledger's facts or texts
	// Gains, if any slot was scaled, has a factor for each. They outlast solving for the memory again.
	Gains []float64 `json:"gains,omitempty"`
	Fails bool      `json:"fails,omitempty"` // A fact did not hold when it was last run.
	value []float32 // of a fact's slot
}

func (e entry) isFact() bool { return e.Subject != "" }

var errDamagedRecords = errors.New("the records of the model's memories don't fit its slots; teach the original model again")

func ledgerOf(model *yat.Model) (*ledger, error) {
	l := &ledger{listed: []Memory{}}
	if records := model.Written().Records; records != nil && json.Unmarshal(records, &l.entries) != nil {
		return nil, errDamagedRecords
	}
	hasFacts := slices.ContainsFunc(l.entries, entry.isFact)
	hasTexts := slices.ContainsFunc(l.entries, func(e entry) bool { return !e.isFact() })
	firsts := map[*yat.Placed]int{}
	for layer, block := range model.Weights().Blocks {
		for _, memory := range block.Located() {
			switch placed := (&yat.Placed{Layer: layer, Memory: memory.Memory}); {
			case !memory.Written:
			case holdsFacts(memory.Memory) && hasFacts && l.facts == nil:
				l.facts, firsts[placed] = placed, memory.First
			case memory.Kind == nn.Local && hasTexts && l.texts == nil:
				l.texts, firsts[placed] = placed, memory.First
			default:
				l.others = append(l.others, *placed)
				l.listed = append(l.listed, Memory{Name: l.otherName(len(l.others) - 1), Layer: layer, Slots: movedUp(vec.Range(memory.Slots()), memory.First), Direction: steered(*placed)})
			}
		}
	}
	for i, e := range l.entries {
		home := l.texts
		if e.isFact() {
			home = l.facts
		}
		if home == nil || len(e.Slots) == 0 || slices.Min(e.Slots) < 0 || slices.Max(e.Slots) >= home.Slots() ||
			e.Gains != nil && len(e.Gains) != len(e.Slots) || e.Continuation == "" || e.isFact() && !strings.Contains(e.Context, subject.Blank) {
			return nil, errDamagedRecords
		}
		l.entries[i].value = home.Values.Row(e.Slots[0])
		l.listed = append(l.listed, Memory{e.Name, e.prompt(), e.Continuation, e.Subject, e.Aliases, e.Chat, home.Layer, movedUp(e.Slots, firsts[home]), nil})
	}
	return l, nil
}

func (l *ledger) otherName(index int) string {
	if s := l.others[index].Steering; s != nil {
		return s.Name
	}
	return fmt.Sprint("unnamed-", index+1)
}

func movedUp(slots []int, by int) []int {
	moved := make([]int, len(slots))
	for i, slot := range slots {
		moved[i] = slot + by
	}
	return moved
}

// into returns the model with just the ledger's memories.
func (l *ledger) into(model *yat.Model) (_ *yat.Model, err error) {
	written := yat.Written{Memories: slices.Clone(l.others)}
	for _, placed := range []*yat.Placed{l.facts, l.texts} {
		if placed != nil {
			written.Memories = append(written.Memories, *placed)
		}
	}
	if len(l.entries) > 0 {
		if written.Records, err = json.Marshal(l.entries); err != nil {
			return nil, err
		}
	}
	return model.WithWritten(written)
}

// nameFor makes a name that is easy to type from a lesson's subject or first words.
func nameFor(lesson Lesson, taken map[string]bool) string {
	const mostWords, mostLetters = 4, 32
	words := strings.FieldsFunc(strings.ToLower(cmp.Or(lesson.Subject, lesson.Continuation)), func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark)
	})
	stem := cmp.Or(fmt.Sprintf("%.*s", mostLetters, strings.Join(words[:min(len(words), mostWords)], "-")), "memory")
	name := stem
	for n := 2; taken[name] || strings.HasPrefix(name, "unnamed-"); n++ {
		name = strings.Replace(stem, "unnamed", "memory", 1) + "-" + strconv.Itoa(n)
	}
	return name
}

// someOf lists the first few names, and counts the rest.
func someOf(names []string) string {
	const most = 20
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
