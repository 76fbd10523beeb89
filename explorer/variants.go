package explorer

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/yat"
)

// variants makes changed models, and keeps the last few. They share the weights that did not change.
type variants struct {
	base     *yat.Model
	made     *lru.Cache[string, *whitebox.Remembered]
	means    *lru.Cache[*yat.Model, circuit.Means]
	teaching *semaphore.Weighted
}

func newVariants(base *yat.Model) *variants {
	const kept = 4
	made, _ := lru.New[string, *whitebox.Remembered](kept) // Only a size under 1 fails.
	means, _ := lru.New[*yat.Model, circuit.Means](kept)
	return &variants{base, made, means, semaphore.NewWeighted(1)}
}

func (v *variants) with(ctx context.Context, changes []change) (*whitebox.Remembered, error) {
	if len(changes) == 0 {
		return &whitebox.Remembered{Model: v.base}, nil
	}
	key, err := json.Marshal(changes)
	if err != nil {
		return nil, err
	}
	// A page sends several requests with the same lessons, and only the first should solve them.
	if !v.made.Contains(string(key)) && slices.ContainsFunc(changes, func(c change) bool { return !c.isGain() }) {
		if err := v.teaching.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer v.teaching.Release(1)
	}
	variant, ok := v.made.Get(string(key))
	if !ok {
		if variant, err = apply(ctx, v.base, changes); err == nil {
			v.made.Add(string(key), variant)
		}
	}
	return variant, err
}

// apply teaches last, whatever the order, as a gain moves the states that a lesson's keys match.
func apply(ctx context.Context, model *yat.Model, changes []change) (_ *whitebox.Remembered, err error) {
	var teaching whitebox.Teaching
	for _, c := range changes {
		if c.isGain() {
			model, err = c.scale(model)
		} else {
			teaching.Lessons = append(teaching.Lessons, whitebox.Lesson{Context: c.Prompt, Subject: c.Subject, Continuation: c.Text})
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	if teaching.Lessons == nil {
		return &whitebox.Remembered{Model: model}, nil
	}
	return whitebox.Teach(ctx, model, teaching)
}
