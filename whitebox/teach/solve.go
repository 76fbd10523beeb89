package teach

import (
	"context"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/yat"
)

// A revision is what has changed since a ledger's slots were last solved for.
type revision struct {
	// subjects has the names of those whose facts were added to, replaced or forgotten.
	subjects map[string]bool
	// weightsChanged says that any fact may have ceased to hold.
	weightsChanged bool
	// layer, unless it is nil, is where the caller wants facts to go.
	layer *int
}

// touch notes that the facts about a subject with these names have changed.
func (r *revision) touch(names []string) {
	if r.subjects == nil {
		r.subjects = map[string]bool{}
	}
	for _, name := range names {
		r.subjects[name] = true
	}
}

// A ledger lists all that a model was taught. Each entry is a fact, whose slot fires on a subject's name, or a text,
// whose slots fire on the hidden states of its exact tokens. A slot's value is the vector that it writes.

// solve fits the slots of the ledger's entries, writes them into the model, and checks them. Whatever can be refused
// is refused before anything is fitted.
func (l *ledger) solve(ctx context.Context, model *yat.Model, change revision) (*yat.Model, Checked, error) {
	texts, err := l.planTexts(model)
	if err != nil {
		return nil, Checked{}, err
	}
	facts, err := l.planFacts(ctx, model, change)
	if err != nil {
		return nil, Checked{}, err
	}
	// Facts come first, because they change the states that texts are keyed on. They are fitted without the other
	// facts and the directions, so that a value does not depend on what else is taught. Only a fact that then fails is
	// repaired with the others in place.
	untaught, err := (&ledger{others: slices.DeleteFunc(slices.Clone(l.others), isDirection)}).into(model)
	if err != nil {
		return nil, Checked{}, err
	}
	if err := facts.fit(ctx, untaught); err != nil {
		return nil, Checked{}, err
	}
	checked, err := l.writeAndCheck(ctx, model, facts, texts)
	if err != nil {
		return nil, Checked{}, err
	}
	if failing := facts.toRepair(change); len(failing) > 0 {
		withFacts, err := l.withoutTexts(model)
		if err != nil {
			return nil, Checked{}, err
		}
		if err := facts.repair(ctx, withFacts, failing); err != nil {
			return nil, Checked{}, err
		}
		if checked, err = l.writeAndCheck(ctx, model, facts, texts); err != nil {
			return nil, Checked{}, err
		}
	}
	// After an error the journal stays, so that the next run can go on from it.
	facts.journal.Finish()
	taught, err := l.into(model) // This stores the entries again, as the check has marked those that fail.
	return taught, checked, err
}

// writeAndCheck gives the ledger the fitted facts, solves for the texts on top of them, and checks the whole.
func (l *ledger) writeAndCheck(
	ctx context.Context, model *yat.Model, facts *factPlan, texts *textPlan,
) (Checked, error) {
	l.facts = facts.memory()
	withFacts, err := l.withoutTexts(model)
	if err != nil {
		return Checked{}, err
	}
	if l.texts, err = texts.solve(ctx, withFacts); err != nil {
		return Checked{}, err
	}
	taught, err := l.into(model)
	if err != nil {
		return Checked{}, err
	}
	return l.check(ctx, taught, facts, texts)
}

// Checked is the result of prompting a model for every text and fact that it was taught, old and new.
type Checked struct {
	Total     int      `json:"total"`
	Failed    []string `json:"failed"`              // the names of those that don't hold
	Unchecked []string `json:"unchecked,omitempty"` // and of those that were stored without a prompt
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

// Check runs the named texts and facts of a model or, with no names, all of its memories. It changes nothing.
func Check(ctx context.Context, model *yat.Model, names ...string) (Checked, error) {
	l, err := ledgerOf(model)
	if err != nil {
		return Checked{}, err
	}
	if len(names) > 0 {
		l.others = nil
		l.entries = slices.DeleteFunc(l.entries, func(e entry) bool { return !slices.Contains(names, e.Name) })
	}
	facts, err := l.planFacts(ctx, model, revision{weightsChanged: true})
	if err != nil {
		return Checked{}, err
	}
	texts, err := l.planTexts(model)
	if err != nil {
		return Checked{}, err
	}
	if err := texts.readStates(ctx, model); err != nil {
		return Checked{}, err
	}
	return l.check(ctx, model, facts, texts)
}

func (l *ledger) check(ctx context.Context, model *yat.Model, facts *factPlan, texts *textPlan) (Checked, error) {
	checked := Checked{Total: len(l.others) + len(l.entries)}
	for i := range l.others {
		checked.Unchecked = append(checked.Unchecked, l.otherName(i))
	}
	failedTexts, err := texts.failing(ctx, model)
	if err != nil {
		return Checked{}, err
	}
	failedFacts, err := facts.failing(ctx, model, progress.Of(ctx, "checking"))
	checked.Failed = append(append([]string{}, failedTexts...), failedFacts...)
	return checked, err
}
