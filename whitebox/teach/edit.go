package teach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
	"github.com/yatbox/yatbox/yat"
)

// A Method is a way of writing facts into a model.
type Method string

const (
	// ROME makes one rank-one change to one layer for each fact, one fact after another.
	ROME Method = "rome"
	// MEMIT writes all the facts at once, spread over several layers.
	MEMIT Method = "memit"
	// Slots changes no weight. It gives each subject a slot, and makes each fact a
	// memory that can be listed and forgotten; see [Teach].
	Slots Method = "slots"
)

// Options adjust an edit. The zero value is ROME, with settings that suit GPT-2 small.
type Options struct {
	Method Method `json:"method,omitempty" default:"rome" doc:"slots adds a slot for each subject and changes no weight; rome edits one subject after another; memit edits all at once."`
	// Layers are edited in rising order, and only MEMIT takes several. In a model of 12 layers the defaults are 2 for
	// ROME, 1 to 3 for MEMIT and 4 for slots or, if it can chat, 3 to 5 for MEMIT and 5 for slots. They are in
	// proportion for other depths. [SweepLayers] finds better ones.
	Layers    []int `json:"layers,omitempty" placeholder:"L" doc:"The layers to edit, or to try."`
	Attention bool  `json:"attention,omitempty" doc:"Edit attention's output matrix and not the FFN's values, as a control."`
	// Text is where the keys' covariance is measured. Empty means text that the model samples itself.
	Text string `json:"covariance,omitempty" kong:"-"`
}

// resolved returns the options with their defaults filled in, or says why they are wrong.
func (o Options) resolved(model *yat.Model) (Options, error) {
	o.Method = cmp.Or(o.Method, ROME)
	defaults := map[Method][]int{
		ROME:  {model.Config().Layers / 6},
		MEMIT: memitLayers(model),
		Slots: {FactLayer(model)},
	}
	if len(o.Layers) == 0 {
		o.Layers = defaults[o.Method]
	}
	o.Layers = slices.Compact(slices.Sorted(slices.Values(o.Layers)))
	switch {
	case defaults[o.Method] == nil:
		return o, fmt.Errorf("unknown method %q; use slots, rome or memit", o.Method)
	case o.Method != MEMIT && len(o.Layers) > 1:
		return o, fmt.Errorf("the method %s edits one layer, not %v; give one, or use memit", o.Method, o.Layers)
	case o.Method == Slots && (o.Attention || o.Text != ""):
		return o, errors.New("slots edit no matrix and need no covariance; " +
			"leave those options out, or use rome or memit")
	}
	return o, cmp.Or(model.CheckLayer(o.Layers[0]), model.CheckLayer(o.Layers[len(o.Layers)-1]))
}

// Edited is an edited model, and the patch that makes it from its base.
type Edited struct {
	Model *yat.Model `json:"-"`
	Patch yat.Patch  `json:"-"`
	// Taught has the check of all the model's memories and, for [Slots], the memory of each fact.
	Taught *Remembered `json:"taught"`
	// Held counts the facts whose new answer now comes first or, in a chat, is in the reply.
	Held int `json:"held"`
	// Skipped are the facts that [Usable] left out.
	Skipped records.Skipped `json:"skipped"`
}

// Edit returns the model with every fact changed to its new answer. Facts about one
// subject are solved together, and the model's memories are solved for again. A
// long run that is stopped goes on from where it was when it is started again.
func Edit(ctx context.Context, model *yat.Model, facts []Fact, o Options) (*Edited, error) {
	o, err := o.resolved(model)
	if err != nil {
		return nil, err
	}
	facts, skipped, err := editable(model, facts)
	if err != nil {
		return nil, err
	}
	edit := o.editWeights
	if o.Method == Slots {
		edit = o.editSlots
	}
	edited, err := edit(ctx, model, facts)
	if err != nil {
		return nil, err
	}
	edited.Skipped = skipped
	return edited, nil
}

func (o Options) editSlots(ctx context.Context, model *yat.Model, facts []Fact) (*Edited, error) {
	t := Teaching{Layer: &o.Layers[0]}
	for _, f := range facts {
		t.Lessons = append(t.Lessons, f.lesson())
	}
	taught, err := Teach(ctx, model, t)
	if err != nil {
		return nil, err
	}
	taught.Skipped = nil // The facts are all usable, and the result names those that were not.
	edited := &Edited{Model: taught.Model, Patch: yat.NewPatch(model, nil, taught.Model.Written()), Taught: taught}
	for _, held := range taught.Held {
		if held {
			edited.Held++
		}
	}
	return edited, nil
}

// editWeights makes ROME's or MEMIT's updates. It drops any memory of a prompt to which they give a newer answer, and
// solves for the other memories again.
func (o Options) editWeights(ctx context.Context, model *yat.Model, facts []Fact) (*Edited, error) {
	l, err := ledgerOf(model)
	if err != nil {
		return nil, err
	}
	updates, err := o.updates(ctx, model, facts)
	if err != nil {
		return nil, err
	}
	updated, err := model.WithUpdates(updates...)
	if err != nil {
		return nil, err
	}
	answered := map[string]bool{}
	pairs := make([]prompts.Pair, len(facts))
	for i, f := range facts {
		answered[f.Text()] = true
		pairs[i], _, _ = f.encode(model, "") // It is usable.
	}
	change := revision{weightsChanged: true}
	taught := &Remembered{Replaced: l.drop(&change, func(e entry) bool { return answered[e.key()] })}
	if taught.Model, taught.Checked, err = l.solve(ctx, updated, change); err != nil {
		return nil, err
	}
	edited := &Edited{Model: taught.Model, Patch: yat.NewPatch(model, updates, taught.Model.Written()), Taught: taught}
	edited.Held, err = countHeld(ctx, taught.Model, facts, pairs)
	return edited, err
}

// countHeld counts the facts whose answer comes first. A chat model may instead say it later in its reply.
func countHeld(ctx context.Context, model *yat.Model, facts []Fact, pairs []prompts.Pair) (held int, err error) {
	scores, err := prompts.Score(ctx, model, pairs, progress.Of(ctx, "checking"))
	if err != nil {
		return 0, err
	}
	var asked []Fact
	var questions []prompts.Pair
	for i, score := range scores {
		if score.Top {
			held++
		} else if facts[i].IsChat() {
			asked = append(asked, facts[i])
			questions = append(questions, pairs[i])
		}
	}
	if asked == nil {
		return held, nil
	}
	replies, err := prompts.Replies(ctx, model, questions, ReplyTokens, prompts.Quiet)
	for i, reply := range replies {
		if timesSaid(reply, asked[i].Subject, asked[i].New) > 0 {
			held++
		}
	}
	return held, err
}
