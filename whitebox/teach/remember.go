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

// Checked is the result of running every memory of a model, old and new.
type Checked struct {
	Total     int      `json:"total"`
	Failed    []string `json:"failed"`              // the names of those that don't hold
	Unchecked []string `json:"unchecked,omitempty"` // and of those that have no text to run
}

func (c Checked) String() string {
	if c.Total == 0 {
		return "no memories are left"
	}
	text := fmt.Sprintf("%d of %d memories hold", c.Total-len(c.Failed)-len(c.Unchecked), c.Total)
	if len(c.Failed) > 0 {
		text += "; these do not: " + someOf(c.Failed)
	}
	if len(c.Unchecked) > 0 {
		text += "; these have no text to check: " + someOf(c.Unchecked)
	}
	return text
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
	change := revision{layer: t.Layer, subjects: map[string]bool{}}
	r := &Remembered{Replaced: l.admit(lessons, change.subjects), Skipped: skipped}
	if r.Model, r.Checked, err = l.solve(ctx, model, change); err != nil {
		return nil, err
	}
	return r, r.describe(lessons)
}

// Reteach solves for a model's memories again and checks them. Call it after
// changing the weights under them, or the start token,
// which moves the states that texts' keys match and what facts' values do.
func Reteach(ctx context.Context, model *yat.Model) (*Remembered, error) {
	l, err := ledgerOf(model)
	if err != nil {
		return nil, err
	}
	r := &Remembered{}
	r.Model, r.Checked, err = l.solve(ctx, model, revision{moved: true})
	return r, err
}

// admit adds an entry for each distinct lesson, in place of any with its name or
// its prompt. It marks the subjects whose facts change.
func (l *ledger) admit(lessons []Lesson, subjects map[string]bool) (replaced []string) {
	taken, prompts := map[string]bool{}, map[string]bool{}
	for _, lesson := range lessons {
		taken[lesson.Name], prompts[lesson.key()] = true, true
		lesson.mark(subjects)
	}
	inherited := map[string]string{}
	replaced = l.drop(func(e entry) bool {
		if prompts[e.key()] && !taken[e.Name] {
			inherited[e.key()] = e.Name
		}
		return taken[e.Name] || prompts[e.key()]
	}, subjects)
	for _, memory := range l.listed {
		taken[memory.Name] = true
	}
	for _, lesson := range lessons {
		if !prompts[lesson.key()] {
			continue
		}
		if lesson.Name = cmp.Or(lesson.Name, inherited[lesson.key()]); lesson.Name == "" {
			lesson.Name = nameFor(lesson, taken)
		}
		taken[lesson.Name], prompts[lesson.key()], l.entries = true, false, append(l.entries, entry{Lesson: lesson})
	}
	return replaced
}

// drop removes some entries, returns their names, and marks their subjects.
func (l *ledger) drop(unwanted func(entry) bool, subjects map[string]bool) (names []string) {
	l.entries = slices.DeleteFunc(l.entries, func(e entry) bool {
		gone := unwanted(e)
		if gone {
			names = append(names, e.Name)
			e.mark(subjects)
		}
		return gone
	})
	return names
}

// mark notes a fact's names among those that a revision changes.
func (l Lesson) mark(subjects map[string]bool) {
	for _, name := range l.names() {
		subjects[name] = true
	}
}

func (r *Remembered) describe(lessons []Lesson) error {
	l, err := ledgerOf(r.Model)
	if err != nil {
		return err
	}
	byPrompt, slots := map[string]Memory{}, map[[2]int]bool{}
	for i, e := range l.entries {
		byPrompt[e.key()] = l.listed[len(l.others)+i]
	}
	for i, lesson := range lessons {
		memory := byPrompt[lesson.key()]
		r.Memories, r.Held = append(r.Memories, memory), append(r.Held, !slices.Contains(r.Failed, memory.Name))
		if lowest := slices.Min(memory.Slots); i == 0 || memory.Layer == r.Layer && lowest < r.First {
			r.Layer, r.First = memory.Layer, lowest
		}
		for _, slot := range memory.Slots {
			slots[[2]int{memory.Layer, slot}] = true
		}
	}
	r.Slots = len(slots)
	return nil
}
