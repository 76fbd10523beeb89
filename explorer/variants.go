package explorer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

// variants makes changed models, and keeps the last few. They share the weights that did not change.
type variants struct {
	base     *yat.Model
	made     *lru.Cache[string, *whitebox.Remembered]
	teaching *semaphore.Weighted
}

func newVariants(base *yat.Model) *variants {
	const kept = 4
	made, _ := lru.New[string, *whitebox.Remembered](kept) // Only a size under 1 fails.
	return &variants{base, made, semaphore.NewWeighted(1)}
}

// with teaches the lessons first, whatever the order, so that a slider's move finds them solved.
func (v *variants) with(ctx context.Context, changes []change) (*whitebox.Remembered, error) {
	lessons := slices.DeleteFunc(slices.Clone(changes), change.isGain)
	gains := slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return !c.isGain() })
	taught, err := &whitebox.Remembered{Model: v.base}, error(nil)
	if len(lessons) > 0 {
		taught, err = v.kept(ctx, lessons, func() (*whitebox.Remembered, error) { return taughtWith(ctx, v.base, lessons) })
	}
	if err != nil || len(gains) == 0 {
		return taught, err
	}
	return v.kept(ctx, slices.Concat(lessons, gains), func() (*whitebox.Remembered, error) { return scaled(ctx, *taught, gains) })
}

// kept returns the variant with some changes, and builds it only if it is not among the last few.
func (v *variants) kept(ctx context.Context, changes []change, build func() (*whitebox.Remembered, error)) (*whitebox.Remembered, error) {
	key, err := json.Marshal(changes)
	if err != nil {
		return nil, err
	}
	// A page sends several requests with the same changes, and only the first should solve for memories.
	if !v.made.Contains(string(key)) && (!changes[0].isGain() || v.base.Written().Records != nil) {
		if err := v.teaching.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer v.teaching.Release(1)
	}
	variant, ok := v.made.Get(string(key))
	if !ok {
		if variant, err = build(); err == nil {
			v.made.Add(string(key), variant)
		}
	}
	return variant, err
}

func taughtWith(ctx context.Context, model *yat.Model, lessons []change) (*whitebox.Remembered, error) {
	var teaching whitebox.Teaching
	for _, c := range lessons {
		teaching.Lessons = append(teaching.Lessons, whitebox.Lesson{Context: c.Prompt, Subject: c.Subject, Continuation: c.Text, Chat: c.Chat})
	}
	taught, err := whitebox.Teach(ctx, model, teaching)
	if err == nil && len(taught.Skipped) > 0 { // Most verbs' results have no place to say that one was left out.
		return nil, fmt.Errorf("a change is refused: %s", taught.Skipped[0].Reason)
	}
	return taught, err
}

func scaled(ctx context.Context, variant whitebox.Remembered, changes []change) (*whitebox.Remembered, error) {
	var gains []teach.Gain
	for _, c := range changes {
		gains = append(gains, teach.Gain{Layer: c.Layer, Index: c.Index, Head: c.Kind == "head", Factor: *c.Gain})
	}
	again, err := teach.Scale(ctx, variant.Model, gains...)
	if err != nil {
		return nil, err
	}
	variant.Model, variant.Checked, variant.Held = again.Model, again.Checked, nil
	for _, memory := range variant.Memories {
		variant.Held = append(variant.Held, !slices.Contains(variant.Failed, memory.Name))
	}
	return &variant, nil
}
