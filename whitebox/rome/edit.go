package rome

import (
	"context"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// Edited is an edited model, and the patch that makes it from its base.
type Edited struct {
	Model *yat.Model `json:"-"`
	Patch yat.Patch  `json:"-"`
	// Taught has the check of all the model's memories and, for [Slots], the memory of each fact.
	Taught *whitebox.Remembered `json:"taught"`
	// Skipped are the facts that [Usable] left out.
	Skipped data.Skipped `json:"skipped"`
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
		edited.Taught, err = o.retaught(ctx, model, updates)
	}
	if err != nil {
		return nil, err
	}
	edited.Model, edited.Taught.Skipped = edited.Taught.Model, nil
	edited.Patch = yat.NewPatch(model, updates, edited.Model.Written())
	return edited, nil
}

func (o Options) teach(ctx context.Context, model *yat.Model, facts []Fact) (*whitebox.Remembered, error) {
	t := whitebox.Teaching{Layer: &o.Layers[0], Progress: o.Progress}
	for _, f := range facts {
		t.Lessons = append(t.Lessons, f.lesson())
	}
	return whitebox.Teach(ctx, model, t)
}

func (o Options) retaught(ctx context.Context, model *yat.Model, updates []yat.Update) (*whitebox.Remembered, error) {
	updated, err := model.WithUpdates(updates...)
	if err != nil {
		return nil, err
	}
	return whitebox.Reteach(ctx, updated, o.Progress)
}
