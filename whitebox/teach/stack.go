package teach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// Stack applies patches in order. Each was made from the model or from what some of the earlier ones made of it. Where
// two were made apart, their changes to the weights add up and their memories are solved for together. A clash is an error.
func Stack(ctx context.Context, model *yat.Model, patches ...yat.Patch) (*yat.Model, error) {
	stages := []*yat.Model{model}
	for i, patch := range patches {
		from := i
		patched, err := stages[from].WithPatch(patch)
		for errors.Is(err, yat.ErrOtherModel) && from > 0 {
			from--
			patched, err = stages[from].WithPatch(patch)
		}
		if err == nil && from < i {
			if err = clash(patch, patches[from:i]); err == nil {
				patched, err = merged(ctx, stages[from], stages[i], patched, patches[from:i+1])
			}
		}
		if err != nil {
			if patched = superseding(stages[i], patch); patched == nil {
				return nil, &PatchError{i, err}
			}
		}
		stages = append(stages, patched)
	}
	return stages[len(patches)], nil
}

// superseding returns what a patch makes of the model's own weights, if that has all the model's memories, and else nil.
// Such a patch was made from them as solved for again, with another start token or another backend's rounding.
func superseding(model *yat.Model, patch yat.Patch) *yat.Model {
	patched, err := model.WithWritten(yat.Written{})
	if err == nil {
		patched, err = patched.WithPatch(patch)
	}
	if err != nil {
		return nil
	}
	ours, ourErr := ledgerOf(model)
	theirs, theirErr := ledgerOf(patched)
	if cmp.Or(ourErr, theirErr) != nil || len(ours.others) > 0 || slices.ContainsFunc(ours.entries, func(e entry) bool { return !theirs.has(e) }) {
		return nil
	}
	return patched
}

// A PatchError says which of the patches, from 0, could not be applied.
type PatchError struct {
	Index int
	Err   error
}

func (e *PatchError) Error() string { return fmt.Sprintf("patch %d: %v", e.Index+1, e.Err) }
func (e *PatchError) Unwrap() error { return e.Err }

func clashing(what string, args ...any) error {
	return fmt.Errorf("it clashes with an earlier patch, as "+what+"; make one with --patch naming the other", args...)
}

// clash finds two updates of the same row, or for the same key.
func clash(patch yat.Patch, earlier []yat.Patch) error {
	for _, other := range earlier {
		for _, theirs := range other.Updates {
			if slices.ContainsFunc(patch.Updates, func(ours yat.Update) bool { return ours.Name == theirs.Name && overlap(ours, theirs) }) {
				return clashing("both change the same part of %s", theirs.Name)
			}
		}
	}
	return nil
}

func overlap(a, b yat.Update) bool {
	const sameKey = 0.9
	whole := func(u yat.Update) bool { return u.Left == nil && len(u.Rows) == 0 }
	if a.Left == nil || b.Left == nil {
		return whole(a) || whole(b) || slices.ContainsFunc(a.Rows, func(row int) bool { return slices.Contains(b.Rows, row) })
	}
	return slices.ContainsFunc(a.Left.AllRows(), func(key []float32) bool {
		return slices.ContainsFunc(b.Left.AllRows(), func(other []float32) bool { return vec.Dot(key, other) > sameKey*vec.Norm(key)*vec.Norm(other) })
	})
}

// merged does to ours what theirs did to base, by the last of some patches: its updates, and what it taught and forgot.
func merged(ctx context.Context, base, ours, theirs *yat.Model, patches []yat.Patch) (*yat.Model, error) {
	was, baseErr := ledgerOf(base)
	l, ourErr := ledgerOf(ours)
	their, theirErr := ledgerOf(theirs)
	model, err := ours.WithUpdates(patches[len(patches)-1].Updates...)
	if err := cmp.Or(baseErr, ourErr, theirErr, err); err != nil {
		return nil, err
	}
	if !slices.Equal(ours.Start(), theirs.Start()) {
		return nil, clashing("only one was made with the start token")
	}
	change := revision{doubtful: true, moved: slices.ContainsFunc(patches, func(p yat.Patch) bool { return len(p.Updates) > 0 }), subjects: map[string]bool{}}
	l.drop(func(e entry) bool { return was.has(e) && !their.has(e) }, change.subjects)
	their.entries = slices.DeleteFunc(their.entries, func(e entry) bool { return was.has(e) || l.has(e) })
	change.moved = l.mergeDirections(was, their) || change.moved
	if err := l.adopt(their, change.subjects); err != nil {
		return nil, err
	}
	model, checked, err := l.solve(ctx, model, change)
	for _, e := range l.entries {
		if err == nil && slices.Contains(checked.Failed, e.Name) && (e.holdsIn(ctx, ours) || e.holdsIn(ctx, theirs)) {
			err = clashing("together they undo the memory %s", e.Name)
		}
	}
	return model, err
}

// adopt takes in another ledger's entries. Its facts keep their slots, but for subjects that both have, which it marks.
func (l *ledger) adopt(their *ledger, subjects map[string]bool) error {
	names, prompts, known := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, e := range l.entries {
		names[e.Name], prompts[e.key()], known[e.Subject] = true, true, true
	}
	if l.facts = cmp.Or(l.facts, their.facts); their.facts != nil && l.facts.Layer != their.facts.Layer {
		return clashing("their facts are in layers %d and %d", l.facts.Layer, their.facts.Layer)
	}
	for _, e := range their.entries {
		if prompts[e.key()] {
			return clashing("they continue %.60q differently", e.prompt())
		}
		if names[e.Name] {
			e.Name = nameFor(e.Lesson, names)
		}
		l.entries, names[e.Name], subjects[e.Subject] = append(l.entries, e), true, subjects[e.Subject] || known[e.Subject]
	}
	return nil
}

func (e entry) holdsIn(ctx context.Context, model *yat.Model) bool {
	frame, _ := frameOf(model, e.Setting) // It has been taught.
	cue, _ := frame.Cue(model, e.prompt(), e.Continuation)
	tokens := len(cue.Answer)
	if e.Chat && e.isFact() {
		tokens += ReplyTokens
	}
	said, err := model.Continue(ctx, yat.Rows(cue.Prompt().Tokens), yat.Sampling{Tokens: tokens})
	return err == nil && strings.Contains(model.Tokenizer().Decode(said[0]...), e.Continuation)
}

func (l *ledger) has(e entry) bool {
	return slices.ContainsFunc(l.entries, func(own entry) bool { return own.key() == e.key() && own.Continuation == e.Continuation })
}
