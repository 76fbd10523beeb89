package teach

import (
	"cmp"
	"context"

	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A revision is what has changed since a ledger's slots were last solved.
type revision struct {
	subjects map[string]bool // whose facts were added to, replaced or forgotten
	moved    bool            // the weights under the slots
	doubtful bool            // Any fact may have ceased to hold, but none is to be mended for that.
	layer    *int
}

// solve writes the ledger's entries into the model and checks them. Facts come
// first, because they change the states that texts are keyed on. Whatever can be
// refused is refused before the model runs.
func (l *ledger) solve(ctx context.Context, model *yat.Model, change revision) (*yat.Model, Checked, error) {
	texts, err := l.planTexts(model)
	if err != nil {
		return nil, Checked{}, err
	}
	change.moved = change.moved || l.facts != nil && l.facts.Kind == nn.Nearest
	facts, err := l.planFacts(ctx, model, change)
	if err != nil {
		return nil, Checked{}, err
	}
	l.facts, l.texts = nil, nil
	untaught, err := l.into(model)
	if err == nil {
		l.facts, err = facts.write(ctx, untaught)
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
		if err == nil {
			taught, err = l.into(model) // The records now say which facts fail.
		}
		return taught, checked, err
	}
	taught, checked, err := finish()
	if failing := facts.failing(change); err == nil && len(failing) > 0 {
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
	err := facts.check(ctx, model, report)
	for _, f := range facts.facts {
		if f.Fails {
			failed = append(failed, f.Name)
		}
	}
	checked.Failed = append([]string{}, failed...)
	return checked, cmp.Or(textErr, err)
}
