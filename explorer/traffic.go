package explorer

import (
	"context"
	"sync/atomic"
	"time"
)

// traffic counts the requests that are computing, so that background work can give way to them.
type traffic struct{ begun, ended, seen atomic.Int64 }

func (t *traffic) begin() { t.begun.Add(1) }
func (t *traffic) end()   { t.ended.Add(1) }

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
