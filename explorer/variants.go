package explorer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/yatbox/yatbox/whitebox/direction"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

// variants makes changed models, and keeps the last few. They share the weights that did not change.
type variants struct {
	base       *yat.Model
	made       *lru.Cache[string, *teach.Remembered]
	directions *lru.Cache[string, *direction.Direction]
	teaching   *semaphore.Weighted
}

func newVariants(base *yat.Model) *variants {
	const kept, maxChanges = 4, 32
	made, _ := lru.New[string, *teach.Remembered](kept) // Only a size under 1 fails.
	directions, _ := lru.New[string, *direction.Direction](maxChanges)
	return &variants{base, made, directions, semaphore.NewWeighted(1)}
}

// with returns the model with some changes. Directions come last.
func (v *variants) with(ctx context.Context, changes []change) (*teach.Remembered, error) {
	variant, err := v.withLessonsAndGains(ctx, slices.DeleteFunc(slices.Clone(changes), change.isDirection))
	if err != nil {
		return nil, err
	}
	steered := *variant
	directions := slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return !c.isDirection() })
	steered.Model, err = v.steered(ctx, variant.Model, directions)
	return &steered, err
}

// withLessonsAndGains teaches the lessons first, whatever the order, so that moving a gain's slider finds them solved.
func (v *variants) withLessonsAndGains(ctx context.Context, changes []change) (*teach.Remembered, error) {
	lessons := slices.DeleteFunc(slices.Clone(changes), change.isGain)
	gains := slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return !c.isGain() })
	taught := &teach.Remembered{Model: v.base}
	if len(lessons) > 0 {
		var err error
		taught, err = v.cached(ctx, lessons, func() (*teach.Remembered, error) {
			return taughtWith(ctx, v.base, lessons)
		})
		if err != nil {
			return nil, err
		}
	}
	if len(gains) == 0 {
		return taught, nil
	}
	return v.cached(ctx, slices.Concat(lessons, gains), func() (*teach.Remembered, error) {
		return scaled(ctx, *taught, gains)
	})
}

// cached returns the variant with some changes, and builds it only if it is not among the last few.
func (v *variants) cached(
	ctx context.Context, changes []change, build func() (*teach.Remembered, error),
) (*teach.Remembered, error) {
	key, err := json.Marshal(changes)
	if err != nil {
		return nil, err
	}
	// A page sends several requests with the same changes, and only the first should run the model for them.
	runsModel := !changes[0].isGain() || v.base.Written().Records != nil
	if runsModel && !v.made.Contains(string(key)) {
		if err := v.teaching.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer v.teaching.Release(1)
	}
	if variant, ok := v.made.Get(string(key)); ok {
		return variant, nil
	}
	variant, err := build()
	if err == nil {
		v.made.Add(string(key), variant)
	}
	return variant, err
}

func taughtWith(ctx context.Context, model *yat.Model, lessons []change) (*teach.Remembered, error) {
	var teaching teach.Teaching
	for _, c := range lessons {
		lesson := teach.Lesson{Context: c.Prompt, Subject: c.Subject, Continuation: c.Text, Chat: c.Chat}
		teaching.Lessons = append(teaching.Lessons, lesson)
	}
	taught, err := teach.Teach(ctx, model, teaching)
	if err == nil && len(taught.Skipped) > 0 { // Most verbs' results have no place to say that one was left out.
		return nil, fmt.Errorf("a change is refused: %s", taught.Skipped[0].Reason)
	}
	return taught, err
}

// scaled applies gains to a variant, and checks whether the lessons of the request still hold.
func scaled(ctx context.Context, variant teach.Remembered, changes []change) (*teach.Remembered, error) {
	var gains []teach.Gain
	for _, c := range changes {
		gains = append(gains, teach.Gain{Layer: c.Layer, Index: c.Index, Head: c.Kind == "head", Factor: *c.Gain})
	}
	again, err := teach.Scale(ctx, variant.Model, gains...)
	if err != nil {
		return nil, err
	}
	variant.Model = again.Model
	if len(variant.Memories) == 0 {
		return &variant, nil
	}
	var names []string
	for _, memory := range variant.Memories {
		names = append(names, memory.Name)
	}
	if variant.Checked, err = teach.Check(ctx, variant.Model, names...); err != nil {
		return nil, err
	}
	variant.Held = nil
	for _, memory := range variant.Memories {
		variant.Held = append(variant.Held, !slices.Contains(variant.Failed, memory.Name))
	}
	return &variant, nil
}
