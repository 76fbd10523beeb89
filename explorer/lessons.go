package explorer

import (
	"context"
	"fmt"
	"sync"

	reports "github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/verbs"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

type lessonsRequest struct {
	Stream bool `json:"stream,omitempty" doc:"Send lines of JSON that hold only the progress, and then the result."`
}

// lessonsResult is what the lessons wrote or, in a stream, how far the teaching has come.
type lessonsResult struct {
	*teach.Remembered
	Progress *step `json:"progress,omitempty"`
}

func (r lessonsResult) String() string {
	if r.Progress != nil {
		return fmt.Sprintf("%s: %d of %d", r.Progress.Stage, r.Progress.Done, r.Progress.Total)
	}
	return r.Remembered.String()
}

func (e *Explorer) lessons(ctx context.Context, _ *yat.Model, r lessonsRequest) (lessonsResult, error) {
	if !r.Stream {
		taught, err := e.changed(ctx)
		return lessonsResult{Remembered: taught}, err
	}
	var sending sync.Mutex
	reporting := reports.With(ctx, func(stage string, done, total int) {
		sending.Lock()
		defer sending.Unlock()
		reports.Of(ctx, stage)(done, total)
		// Sending fails only if the client has gone, and that cancels the work too.
		_ = verbs.Emit(ctx, lessonsResult{Progress: &step{stage, done, total}})
	})
	taught, err := e.changed(reporting)
	if err != nil {
		return lessonsResult{}, err
	}
	result := lessonsResult{Remembered: taught}
	return result, verbs.Emit(ctx, result)
}
