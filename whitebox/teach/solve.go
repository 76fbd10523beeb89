package teach

import (
	"cmp"
	"context"

	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/whitebox/teach/internal/subject"
	"github.com/yatbox/yatbox/yat"
)

// A revision is what has changed since a ledger's slots were last solved.
type revision struct {
	subjects map[string]bool // whose facts were added to, replaced or forgotten
	moved    bool            // the weights under the slots
	layer    *int
}

// solve writes the ledger's entries into the model and checks them all. Facts come
// first, because they change the states that texts are keyed on. Whatever can be
// refused is refused before the model runs.
func (l *ledger) solve(ctx context.Context, model *yat.Model, change revision) (*yat.Model, Checked, error) {
	texts, err := l.planTexts(model)
	if err != nil {
		return nil, Checked{}, err
	}
	facts, err := l.planFacts(model, change)
	if err != nil {
		return nil, Checked{}, err
	}
	l.facts, l.texts = nil, nil
	untaught, err := l.into(model)
	if err == nil {
		l.facts, err = facts.write(ctx, untaught, change)
	}
	if err != nil {
		return nil, Checked{}, err
	}
	var withFacts *yat.Model
	finish := func() (_ *yat.Model, _ Checked, err error) {
		l.texts = nil
		if withFacts, err = l.into(model); err != nil {
			return nil, Checked{}, err
		}
		if l.texts, err = texts.write(ctx, withFacts, progress.Of(ctx, "remembering")); err != nil {
			return nil, Checked{}, err
		}
		taught, err := l.into(model)
		if err != nil {
			return nil, Checked{}, err
		}
		checked, err := l.check(ctx, taught, texts, facts, progress.Of(ctx, "checking"))
		return taught, checked, err
	}
	taught, checked, err := finish()
	if failing := facts.failing(checked.Failed, change); err == nil && len(failing) > 0 {
		if l.facts, err = facts.repair(ctx, withFacts, failing, progress.Of(ctx, "repairing")); err == nil {
			taught, checked, err = finish()
		}
	}
	if err == nil {
		facts.journal.Finish()
	}
	return taught, checked, err
}

func (l *ledger) check(ctx context.Context, model *yat.Model, texts *textPlan, facts *factPlan, report func(done, total int)) (Checked, error) {
	checked := Checked{Total: len(l.others) + len(l.entries)}
	for i := range l.others {
		checked.Unchecked = append(checked.Unchecked, l.otherName(i))
	}
	failed, textErr := texts.failing(ctx, model)
	outcomes, err := subject.Ask(ctx, model, facts.cues, report)
	for i, outcome := range outcomes {
		if !outcome.Top {
			failed = append(failed, facts.names[i])
		}
	}
	checked.Failed = append([]string{}, failed...)
	return checked, cmp.Or(textErr, err)
}
