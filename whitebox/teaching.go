package whitebox

import (
	"context"

	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

// Package [teach] documents these in full.
type (
	// A Lesson is a context and how the model should continue it.
	Lesson = teach.Lesson
	// A Teaching is lessons, and where to write them.
	Teaching = teach.Teaching
	// Remembered is a model with new memories.
	Remembered = teach.Remembered
	// A Forgetting chooses memories by name or by slot.
	Forgetting = teach.Forgetting
)

// The verbs of package [teach].
var (
	Teach     = teach.Teach
	Reteach   = teach.Reteach
	ForgetAll = teach.Forget
	Memories  = teach.Memories
	Cost      = teach.Cost
)

// Remember teaches a model to continue one prompt so, with no training.
func Remember(model *yat.Model, prompt, continuation string) (*Remembered, error) {
	return RememberAll(context.Background(), model, []Lesson{{Context: prompt, Continuation: continuation}})
}

// RememberAll is [Remember] for many lessons.
func RememberAll(ctx context.Context, model *yat.Model, lessons []Lesson) (*Remembered, error) {
	return Teach(ctx, model, Teaching{Lessons: lessons})
}

// Forget removes the memories that use the given slots of the last layer or, with none given, all.
func Forget(model *yat.Model, slots ...int) (*yat.Model, error) {
	forgotten, err := ForgetAll(context.Background(), model, Forgetting{Slots: slots})
	if err != nil {
		return nil, err
	}
	return forgotten.Model, nil
}
