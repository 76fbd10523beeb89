// Package teach writes texts and facts into a model, and scores the result.
//
// A text or a fact can be a memory in new slots, which can be listed and forgotten. A fact can also be a change to
// the model's own weights, by ROME or MEMIT (Meng et al., 2022 and 2023).
//
// [Teach], [Edit], [Forget] and [Reteach] fit values. [Stack], [Scale] and [WithDirection] only apply what was saved.
package teach

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// Limits on what is taught.
const (
	MaxRemembered = 8192    // tokens of text in one call
	MaxTextSlots  = 1 << 15 // tokens of text in one model
)

// A Teaching is what [Teach] is asked to write.
type Teaching struct {
	Lessons []Lesson `json:"lessons"`
	// Layer is where facts go. Nil means [FactLayer]. Texts always go in the last layer.
	Layer *int `json:"layer,omitempty"`
}

// Remembered is a model with new memories.
type Remembered struct {
	Model *yat.Model `json:"-"`
	// Memories has one for each lesson, with its text as it was written.
	Memories []Memory `json:"memories"`
	// Layer, First and Slots sum up the slots of the lessons: their layer, the lowest, and how many.
	Layer int `json:"layer"`
	First int `json:"first"`
	Slots int `json:"slots"`
	// Held says for each lesson whether, in a run of the new model, every token
	// of its continuation was the likeliest or, for a question, the reply had the answer.
	Held []bool `json:"held"`
	// Replaced names the older memories that had a lesson's name or context.
	Replaced []string `json:"replaced,omitempty"`
	// Skipped are the lessons that [Teachable] left out. They have no place in Memories or Held.
	Skipped records.Skipped `json:"skipped,omitzero"`
	Checked
}

// HeldShare is the share of the lessons that held.
func (r *Remembered) HeldShare() float64 { return vec.Share(true, r.Held) }

func (r *Remembered) String() string {
	const mostShown = 5
	var text strings.Builder
	for _, memory := range r.Memories[:min(len(r.Memories), mostShown)] {
		fmt.Fprintln(&text, "wrote", memory)
	}
	if more := len(r.Memories) - mostShown; more > 0 {
		fmt.Fprintf(&text, "and %d more, making %d slots\n", more, r.Slots)
	}
	if len(r.Replaced) > 0 {
		fmt.Fprintln(&text, "replaced", someOf(r.Replaced))
	}
	return text.String() + r.Checked.String() + r.Skipped.Note()
}

// Teach writes each lesson as a named memory in new slots, and leaves the model's
// own weights as they are. It then checks every memory that this can have changed.
//
// A text gets a slot for each token, with no gradient step, and those fire on that
// very text alone. The facts about a subject share one slot, which fires on the
// subject's names in any sentence, and whose value takes a few gradient steps. A long run
// of facts that is stopped goes on from where it was when it is started again.
func Teach(ctx context.Context, model *yat.Model, t Teaching) (*Remembered, error) {
	l, err := ledgerOf(model)
	if err != nil {
		return nil, err
	}
	lessons, skipped, err := Teachable(model, t.Lessons)
	if err != nil {
		return nil, err
	}
	change := revision{layer: t.Layer}
	r := &Remembered{Replaced: l.admit(lessons, &change), Skipped: skipped}
	if r.Model, r.Checked, err = l.solve(ctx, model, change); err != nil {
		return nil, err
	}
	return r, r.describe(lessons)
}

// Reteach solves for a model's texts again, fits on the values of any facts that fail, and checks every memory. Call
// it after changing the weights under the memories, or the start token.
func Reteach(ctx context.Context, model *yat.Model) (*Remembered, error) {
	l, err := ledgerOf(model)
	if err != nil {
		return nil, err
	}
	r := &Remembered{}
	r.Model, r.Checked, err = l.solve(ctx, model, revision{weightsChanged: true})
	return r, err
}

// admit adds an entry for each distinct lesson, in place of any with its name or its prompt. It returns the names of
// the entries that it replaced.
func (l *ledger) admit(lessons []Lesson, change *revision) (replaced []string) {
	takenNames := map[string]bool{}
	newKeys := map[string]bool{}
	for _, lesson := range lessons {
		takenNames[lesson.Name] = true
		newKeys[lesson.key()] = true
		change.touch(lesson.names())
	}
	// A lesson without a name takes that of the memory with its prompt.
	inherited := map[string]string{}
	for _, e := range l.entries {
		if newKeys[e.key()] && !takenNames[e.Name] {
			inherited[e.key()] = e.Name
		}
	}
	replaced = l.drop(change, func(e entry) bool { return takenNames[e.Name] || newKeys[e.key()] })
	for _, memory := range l.listed {
		takenNames[memory.Name] = true
	}
	for _, lesson := range lessons {
		if !newKeys[lesson.key()] {
			continue // It repeats an earlier lesson.
		}
		delete(newKeys, lesson.key())
		lesson.Name = cmp.Or(lesson.Name, inherited[lesson.key()], nameFor(lesson, takenNames))
		takenNames[lesson.Name] = true
		l.entries = append(l.entries, entry{Lesson: lesson})
	}
	return replaced
}

// describe fills in what the new model holds for each lesson.
func (r *Remembered) describe(lessons []Lesson) error {
	l, err := ledgerOf(r.Model)
	if err != nil {
		return err
	}
	byKey := map[string]Memory{}
	for i, e := range l.entries {
		byKey[e.key()] = l.listed[len(l.others)+i]
	}
	slots := map[[2]int]bool{}
	for i, lesson := range lessons {
		memory := byKey[lesson.key()]
		r.Memories = append(r.Memories, memory)
		r.Held = append(r.Held, !slices.Contains(r.Failed, memory.Name))
		lowest := slices.Min(memory.Slots)
		if i == 0 || memory.Layer == r.Layer && lowest < r.First {
			r.Layer, r.First = memory.Layer, lowest
		}
		for _, slot := range memory.Slots {
			slots[[2]int{memory.Layer, slot}] = true
		}
	}
	r.Slots = len(slots)
	return nil
}
