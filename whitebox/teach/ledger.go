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

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A ledger is a model's written memories and their records, taken out of the model to be changed and put back.
type ledger struct {
	entries []entry
	facts   *yat.Placed  // a slot for each subject
	texts   *yat.Placed  // a slot for each token
	others  []yat.Placed // written memories that have no records: directions, and slots from files of version 1
	listed  []Memory     // the others and then the entries, as they were when the ledger was read
}

// An entry is the stored record of a text or a fact.
type entry struct {
	Lesson
	// Slots are counted within the ledger's facts or texts.
	Slots []int `json:"slots"`
	// Gains, if any slot was scaled, has a factor for each. They outlast solving for the memory again.
	Gains []float64 `json:"gains,omitempty"`
	// Fails says that a fact did not hold when it was last checked.
	Fails bool `json:"fails,omitempty"`

	values [][]float32 // the saved value of each slot; nil until the entry has been solved for
}

var errDamagedRecords = errors.New(
	"the records of the model's memories don't fit its slots; teach the original model again")

func ledgerOf(model *yat.Model) (*ledger, error) {
	l := &ledger{listed: []Memory{}}
	if records := model.Written().Records; records != nil && json.Unmarshal(records, &l.entries) != nil {
		return nil, errDamagedRecords
	}
	hasFacts := slices.ContainsFunc(l.entries, entry.isFact)
	hasTexts := slices.ContainsFunc(l.entries, func(e entry) bool { return !e.isFact() })
	firstSlots := map[*yat.Placed]int{}
	for layer, block := range model.Weights().Blocks {
		for _, memory := range block.Located() {
			placed := &yat.Placed{Layer: layer, Memory: memory.Memory}
			firstSlots[placed] = memory.First
			switch {
			case !memory.Written:
			case holdsFacts(memory.Memory) && hasFacts && l.facts == nil:
				l.facts = placed
			case memory.Kind == nn.Local && hasTexts && l.texts == nil:
				l.texts = placed
			default:
				l.addOther(*placed, memory.First)
			}
		}
	}
	for i := range l.entries {
		e := &l.entries[i]
		home := l.texts
		if e.isFact() {
			home = l.facts
		}
		if home == nil || !e.fits(home.Slots()) {
			return nil, errDamagedRecords
		}
		for _, slot := range e.Slots {
			e.values = append(e.values, home.Values.Row(slot))
		}
		l.listed = append(l.listed, Memory{
			Name: e.Name, Context: e.prompt(), Continuation: e.Continuation, Subject: e.Subject, Aliases: e.Aliases,
			Chat: e.Chat, Layer: home.Layer, Slots: offset(e.Slots, firstSlots[home]),
		})
	}
	return l, nil
}

// fits reports whether a stored entry is sound, for a memory of so many slots.
func (e entry) fits(slots int) bool {
	return len(e.Slots) > 0 && slices.Min(e.Slots) >= 0 && slices.Max(e.Slots) < slots &&
		(e.Gains == nil || len(e.Gains) == len(e.Slots)) &&
		e.Continuation != "" && (!e.isFact() || strings.Contains(e.Context, prompts.Blank))
}

func (l *ledger) addOther(placed yat.Placed, firstSlot int) {
	l.others = append(l.others, placed)
	memory := Memory{
		Name: l.otherName(len(l.others) - 1), Layer: placed.Layer, Slots: offset(vec.Range(placed.Slots()), firstSlot),
	}
	if isDirection(placed) {
		memory.Direction = &Steered{Strength: placed.Strength.Values()[0], Gate: placed.Steering.Gate}
	}
	l.listed = append(l.listed, memory)
}

func isDirection(placed yat.Placed) bool { return placed.Steering != nil }

func (l *ledger) otherName(index int) string {
	if isDirection(l.others[index]) {
		return l.others[index].Steering.Name
	}
	return fmt.Sprint("unnamed-", index+1)
}

func offset(slots []int, by int) []int {
	moved := make([]int, len(slots))
	for i, slot := range slots {
		moved[i] = slot + by
	}
	return moved
}

// into returns the model with the ledger's memories in place of its own.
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

// withoutTexts returns the model with the ledger's facts and directions.
func (l *ledger) withoutTexts(model *yat.Model) (*yat.Model, error) {
	return (&ledger{others: l.others, facts: l.facts}).into(model)
}

// find returns the entry that teaches the same as another, or nil.
func (l *ledger) find(like entry) *entry {
	for i := range l.entries {
		e := &l.entries[i]
		if e.Continuation == like.Continuation && e.Subject == like.Subject && e.key() == like.key() {
			return e
		}
	}
	return nil
}

// drop removes some entries, notes their subjects in a revision, and returns their names.
func (l *ledger) drop(change *revision, unwanted func(entry) bool) (names []string) {
	var kept []entry
	for _, e := range l.entries {
		if unwanted(e) {
			names = append(names, e.Name)
			change.touch(e.names())
		} else {
			kept = append(kept, e)
		}
	}
	l.entries = kept
	return names
}

// nameFor makes a name that is easy to type from a lesson's subject or first words.
func nameFor(lesson Lesson, taken map[string]bool) string {
	const mostWords, mostLetters = 4, 32
	words := strings.FieldsFunc(strings.ToLower(cmp.Or(lesson.Subject, lesson.Continuation)), func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark)
	})
	base := fmt.Sprintf("%.*s", mostLetters, strings.Join(words[:min(len(words), mostWords)], "-"))
	base = cmp.Or(base, "memory")
	name := base
	// Names that start with "unnamed-" are kept for slots without records.
	for n := 2; taken[name] || strings.HasPrefix(name, "unnamed-"); n++ {
		name = strings.Replace(base, "unnamed", "memory", 1) + "-" + strconv.Itoa(n)
	}
	return name
}
