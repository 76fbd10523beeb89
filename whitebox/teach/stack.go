package teach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// Stack applies patches in order. Each was made from the model, or from what some of the earlier ones made of it.
// Where two were made apart, their changes to the weights add up and their memories are put together, with their
// saved values. Nothing is fitted, so patches that would need it clash, which is an error.
func Stack(ctx context.Context, model *yat.Model, patches ...yat.Patch) (*yat.Model, error) {
	stages := []*yat.Model{model}
	for i, patch := range patches {
		patched, err := applyNext(ctx, stages, patches[:i], patch)
		if err != nil {
			patched = superseding(stages[i], patch)
		}
		if patched == nil {
			return nil, &PatchError{i, err}
		}
		stages = append(stages, patched)
	}
	return stages[len(patches)], nil
}

// applyNext applies a patch after some others. The stages are the model before each of those, and after them all.
func applyNext(ctx context.Context, stages []*yat.Model, earlier []yat.Patch, patch yat.Patch) (*yat.Model, error) {
	base := len(earlier)
	patched, err := stages[base].WithPatch(patch)
	for errors.Is(err, yat.ErrOtherModel) && base > 0 {
		base--
		patched, err = stages[base].WithPatch(patch)
	}
	if err != nil || base == len(earlier) {
		return patched, err
	}
	if err := checkUpdates(patch, earlier[base:]); err != nil {
		return nil, err
	}
	return merge(ctx, stages[base], stages[len(earlier)], patched, patch.Updates)
}

// superseding returns what a patch makes of the model's own weights, if that has all the model's memories, and else
// nil. Such a patch was made after they were solved for again, with another start token or another backend's rounding.
func superseding(model *yat.Model, patch yat.Patch) *yat.Model {
	untaught, err := model.WithWritten(yat.Written{})
	if err != nil {
		return nil
	}
	patched, err := untaught.WithPatch(patch)
	if err != nil {
		return nil
	}
	ours, ourErr := ledgerOf(model)
	theirs, theirErr := ledgerOf(patched)
	if cmp.Or(ourErr, theirErr) != nil || len(ours.others) > 0 {
		return nil
	}
	if slices.ContainsFunc(ours.entries, func(e entry) bool { return theirs.find(e) == nil }) {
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

func clash(how string, args ...any) error {
	return fmt.Errorf("it clashes with an earlier patch, as "+how+"; make one with --patch naming the other", args...)
}

// checkUpdates refuses two updates of the same row of a matrix, or for the same key.
func checkUpdates(patch yat.Patch, earlier []yat.Patch) error {
	for _, other := range earlier {
		for _, theirs := range other.Updates {
			if slices.ContainsFunc(patch.Updates, func(ours yat.Update) bool { return overlap(ours, theirs) }) {
				return clash("both change the same part of %s", theirs.Name)
			}
		}
	}
	return nil
}

func overlap(a, b yat.Update) bool {
	const sameKey = 0.9 // a cosine
	whole := func(u yat.Update) bool { return u.Left == nil && len(u.Rows) == 0 }
	switch {
	case a.Name != b.Name:
		return false
	case whole(a) || whole(b):
		return true
	case a.Left == nil || b.Left == nil:
		return slices.ContainsFunc(a.Rows, func(row int) bool { return slices.Contains(b.Rows, row) })
	}
	for _, key := range a.Left.AllRows() {
		for _, other := range b.Left.AllRows() {
			if vec.Cosine(key, other) > sameKey {
				return true
			}
		}
	}
	return false
}

// merge is a three-way merge. It does to our model what a patch did to the base to make theirs: the patch's updates,
// and whatever it taught and forgot.
func merge(ctx context.Context, base, ours, theirs *yat.Model, updates []yat.Update) (*yat.Model, error) {
	before, baseErr := ledgerOf(base)
	l, ourErr := ledgerOf(ours)
	after, theirErr := ledgerOf(theirs)
	model, err := ours.WithUpdates(updates...)
	if err := cmp.Or(baseErr, ourErr, theirErr, err); err != nil {
		return nil, err
	}
	if !slices.Equal(ours.Start(), theirs.Start()) {
		return nil, clash("only one was made with the start token")
	}
	l.mergeDirections(before, after)
	if err := l.mergeEntries(before, after); err != nil {
		return nil, err
	}
	if before.facts != nil || after.facts != nil {
		if err := l.mergeFacts(ctx, model, after); err != nil {
			return nil, err
		}
	}
	if model, err = l.rekeyInto(ctx, model); err != nil {
		return nil, err
	}
	return model, l.checkTextsSurvive(ctx, model, ours, theirs)
}

// mergeDirections adds and forgets the directions that another ledger did between two of its states.
func (l *ledger) mergeDirections(before, after *ledger) {
	l.others = slices.DeleteFunc(l.others, func(p yat.Placed) bool {
		return before.findDirection(p) >= 0 && after.findDirection(p) < 0
	})
	for _, p := range after.others {
		forgottenHere := before.findDirection(p) >= 0 && l.findDirection(p) < 0
		if isDirection(p) && !forgottenHere {
			l.putDirection(p)
		}
	}
}

// mergeEntries does the same for texts and facts. A fact that both have takes the other's value if only that changed.
func (l *ledger) mergeEntries(before, after *ledger) error {
	l.drop(&revision{}, func(e entry) bool { return before.find(e) != nil && after.find(e) == nil })
	l.texts = cmp.Or(l.texts, after.texts)
	takenNames := map[string]bool{}
	takenKeys := map[string]bool{}
	for _, e := range l.entries {
		takenNames[e.Name] = true
		takenKeys[e.key()] = true
	}
	for _, e := range after.entries {
		old, own := before.find(e), l.find(e)
		switch {
		case old != nil && own != nil && e.isFact() && slices.Equal(own.values[0], old.values[0]):
			own.values, own.Gains, own.Fails = e.values, e.Gains, e.Fails
		case old != nil || own != nil:
		case takenKeys[e.key()]:
			return clash("they continue %.60q differently", e.prompt())
		default:
			if takenNames[e.Name] {
				e.Name = nameFor(e.Lesson, takenNames)
			}
			if !e.isFact() {
				e.values = forKernel(e.values, after.texts, l.texts)
			}
			takenNames[e.Name] = true
			l.entries = append(l.entries, e)
		}
	}
	return nil
}

// forKernel returns the values that write in one memory of texts what these do in another. The kernel's height at a
// key goes as 1/ε, and ε differs between memories.
func forKernel(values [][]float32, from, to *yat.Placed) (converted [][]float32) {
	epsilon := func(p *yat.Placed) float64 { return math.Log1p(math.Exp(float64(p.Epsilon.Values()[0]))) }
	for _, value := range values {
		converted = append(converted, vec.Scaled(value, epsilon(to)/epsilon(from)))
	}
	return converted
}

// mergeFacts rebuilds the memory of facts from the entries' saved values, once those of another ledger are among them.
func (l *ledger) mergeFacts(ctx context.Context, model *yat.Model, other *ledger) error {
	l.facts = cmp.Or(l.facts, other.facts)
	if other.facts != nil && l.facts.Layer != other.facts.Layer {
		return clash("their facts are in layers %d and %d", l.facts.Layer, other.facts.Layer)
	}
	plan, err := l.planFacts(ctx, model, revision{})
	if err != nil {
		return err
	}
	for _, fact := range plan.facts {
		if !slices.Equal(fact.values[0], fact.slot.Value) {
			return clash("both teach facts about %q, which must be fitted together", fact.Subject)
		}
	}
	l.facts = plan.memory()
	return nil
}

// checkTextsSurvive refuses a merge that undoes a text which held in one of its sides. Steering may rightly do that.
func (l *ledger) checkTextsSurvive(ctx context.Context, merged *yat.Model, sides ...*yat.Model) error {
	var texts []string
	for _, e := range l.entries {
		if !e.isFact() {
			texts = append(texts, e.Name)
		}
	}
	if texts == nil || slices.ContainsFunc(l.others, isDirection) {
		return nil
	}
	checked, err := Check(ctx, merged, texts...)
	if err != nil {
		return err
	}
	for _, e := range l.entries {
		if !slices.Contains(checked.Failed, e.Name) {
			continue
		}
		for _, side := range sides {
			held, err := e.holdsIn(ctx, side)
			if err != nil {
				return err
			}
			if held {
				return clash("together they undo the memory %s", e.Name)
			}
		}
	}
	return nil
}

// holdsIn reports whether a model has the entry, under whatever name, and it holds there.
func (e entry) holdsIn(ctx context.Context, model *yat.Model) (bool, error) {
	l, err := ledgerOf(model)
	if err != nil || l.find(e) == nil {
		return false, err
	}
	checked, err := Check(ctx, model, l.find(e).Name)
	return len(checked.Failed) == 0, err
}
