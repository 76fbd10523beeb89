package explorer

import (
	"context"
	"sync/atomic"
	"time"
)

// traffic counts the requests that are computing, so that background work can give way to them.
type traffic struct {
	begun, ended, seen atomic.Int64
	interrupt          atomic.Pointer[context.CancelFunc]
}

func (t *traffic) begin() {
	t.begun.Add(1)
	if cancel := t.interrupt.Load(); cancel != nil {
		(*cancel)()
	}
}

func (t *traffic) end() { t.ended.Add(1) }

func (t *traffic) busy() bool { return t.begun.Load() != t.ended.Load() }

// inLull does work that leaves nothing behind when it is cancelled. A request cancels it,
// and it starts again in the next lull; but only a few times, so that it does get done.
func (t *traffic) inLull(ctx context.Context, work func(context.Context) error) error {
	const interruptions = 4
	for range interruptions {
		attempt, cancel := context.WithCancel(ctx)
		t.interrupt.Store(&cancel)
		err := work(attempt)
		interrupted := attempt.Err() != nil && ctx.Err() == nil
		if cancel(); err == nil || !interrupted {
			return err
		}
		t.awaitLull(ctx)
	}
	return work(ctx)
}

// awaitLull returns at once if no request has come since it last did. Otherwise it waits for
// a pause, as one click on the page sends several.
func (t *traffic) awaitLull(ctx context.Context) {
	const pause = 100 * time.Millisecond
	for t.begun.Load() != t.seen.Load() {
		t.seen.Store(t.ended.Load())
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
