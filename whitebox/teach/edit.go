package teach

import (
	"context"
	"slices"

	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/whitebox/teach/internal/subject"
	"github.com/yatbox/yatbox/yat"
)

// Edited is an edited model, and the patch that makes it from its base.
type Edited struct {
	Model *yat.Model `json:"-"`
	Patch yat.Patch  `json:"-"`
	// Taught has the check of all the model's memories and, for [Slots], the memory of each fact.
	Taught *Remembered `json:"taught"`
	// Held counts the facts whose new answer now comes first.
	Held int `json:"held"`
	// Skipped are the facts that [Usable] left out.
	Skipped records.Skipped `json:"skipped"`
}

// Edit returns the model with every fact changed to its new answer. Facts about one
// subject are solved together, and the model's memories are solved for again. A
// long run that is stopped goes on from where it was when it is started again.
func Edit(ctx context.Context, model *yat.Model, facts []Fact, o Options) (_ *Edited, err error) {
	if o, err = o.resolved(model); err != nil {
		return nil, err
	}
	var updates []yat.Update
	edited := &Edited{}
	if facts, edited.Skipped, err = editable(model, facts); err != nil {
		return nil, err
	}
	if o.Method == Slots {
		edited.Taught, err = o.teach(ctx, model, facts)
	} else if updates, err = o.updates(ctx, model, facts); err == nil {
		edited.Taught, err = retaught(ctx, model, updates, facts)
	}
	if err != nil {
		return nil, err
	}
	edited.Model, edited.Taught.Skipped = edited.Taught.Model, nil
	edited.Patch = yat.NewPatch(model, updates, edited.Model.Written())
	edited.Held, err = held(ctx, edited, facts)
	return edited, err
}

func held(ctx context.Context, edited *Edited, facts []Fact) (count int, err error) {
	holding := edited.Taught.Held
	if holding == nil {
		cues := make([]subject.Cue, len(facts))
		for i, f := range facts {
			cues[i], _ = f.cue(edited.Model, "") // It is usable.
		}
		var outcomes []subject.Outcome
		outcomes, err = subject.Ask(ctx, edited.Model, cues, progress.Of(ctx, "checking"))
		for _, outcome := range outcomes {
			holding = append(holding, outcome.Top)
		}
	}
	return len(slices.DeleteFunc(slices.Clone(holding), func(holds bool) bool { return !holds })), err
}

func (o Options) teach(ctx context.Context, model *yat.Model, facts []Fact) (*Remembered, error) {
	t := Teaching{Layer: &o.Layers[0]}
	for _, f := range facts {
		t.Lessons = append(t.Lessons, f.lesson())
	}
	return Teach(ctx, model, t)
}

// retaught makes the updates, and drops any memory of a prompt that they give a newer answer.
func retaught(ctx context.Context, model *yat.Model, updates []yat.Update, facts []Fact) (r *Remembered, err error) {
	l, err := ledgerOf(model)
	if err == nil {
		model, err = model.WithUpdates(updates...)
	}
	if err != nil {
		return nil, err
	}
	prompts, change := map[string]bool{}, revision{moved: true, subjects: map[string]bool{}}
	for _, f := range facts {
		prompts[f.Text()] = true
	}
	r = &Remembered{Replaced: l.drop(func(e entry) bool { return prompts[e.key()] }, change.subjects)}
	r.Model, r.Checked, err = l.solve(ctx, model, change)
	return r, err
}
