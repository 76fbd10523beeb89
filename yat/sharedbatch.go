package yat

import (
	"context"
	"slices"
	"sync"

	"github.com/yatbox/yatbox/internal/engine"
)

// MaxSharedBatch is the most calls of [Model.Write] that generate at once on one set of weights. Others wait.
const MaxSharedBatch = 64

// A sharedBatch is a generator that concurrent callers join and leave. It has no goroutine of its own: whichever
// caller is waiting for a token takes the turn, and runs a step for all of them.
type sharedBatch struct {
	*generator
	turn     chan struct{} // is full while someone uses the generator
	seats    chan struct{} // has an entry for each caller in the batch
	prefills chan struct{} // has an entry for each caller whose prompt is running
	users    int           // the lock of the sharedBatches guards this
}

// sharedBatches are those of a runtime, one for each set of weights that is generating.
type sharedBatches struct {
	mu      sync.Mutex
	batches []*sharedBatch
}

// open returns the batch for some weights, in which the first drawable tokens of the vocabulary may be sampled. The
// caller must close it.
func (all *sharedBatches) open(runner engine.Model, drawable int) *sharedBatch {
	all.mu.Lock()
	defer all.mu.Unlock()
	at := slices.IndexFunc(all.batches, func(b *sharedBatch) bool {
		return b.drawable == drawable && b.runner.Rough == runner.Rough && b.runner.Same(runner.Weights)
	})
	if at < 0 {
		at = len(all.batches)
		all.batches = append(all.batches, &sharedBatch{
			generator: newGenerator(runner, drawable),
			turn:      make(chan struct{}, 1),
			prefills:  make(chan struct{}, runner.Device.Parallel),
			seats:     make(chan struct{}, MaxSharedBatch),
		})
	}
	all.batches[at].users++
	return all.batches[at]
}

func (all *sharedBatches) close(b *sharedBatch) {
	all.mu.Lock()
	defer all.mu.Unlock()
	b.users--
	if b.users == 0 {
		b.decoder.Close()
		all.batches = slices.DeleteFunc(all.batches, func(other *sharedBatch) bool { return other == b })
	}
}

// withTurn waits until nobody else uses the generator, and calls work.
func (b *sharedBatch) withTurn(work func()) {
	b.turn <- struct{}{}
	defer func() { <-b.turn }()
	work()
}

func acquire(ctx context.Context, places chan<- struct{}) error {
	select {
	case places <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A mailbox holds the tokens that steps have drawn for a caller. So a slow caller holds nobody else up.
type mailbox struct {
	mu     sync.Mutex
	tokens []Drawn
	filled chan struct{} // wakes the caller when there are tokens
}

func (m *mailbox) put(token Drawn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tokens = append(m.tokens, token)
	select {
	case m.filled <- struct{}{}:
	default:
	}
}

func (m *mailbox) take() []Drawn {
	m.mu.Lock()
	defer m.mu.Unlock()
	tokens := m.tokens
	m.tokens = nil
	return tokens
}

// generate runs a draft, which is one text in the making, in the batch. It gives deliver each token on the caller's
// goroutine, until that returns false. A draft that outgrows the context leaves the decoder, and enters it again.
func (b *sharedBatch) generate(ctx context.Context, d *draft, deliver func(Drawn) bool) error {
	if err := acquire(ctx, b.seats); err != nil {
		return err
	}
	defer func() { <-b.seats }()
	box := &mailbox{filled: make(chan struct{}, 1)}
	d.emit = func(choice engine.Choice) bool {
		box.put(d.model.drawn(choice, d.sampler.Likeliest))
		return true
	}
	defer b.withTurn(func() { b.leave(d) })

	for ended, decoding := false, false; !ended; {
		if err := ctx.Err(); err != nil {
			return err
		}
		var err error
		if decoding {
			decoding, ended = b.wait(ctx, d, box)
		} else if decoding, ended, err = b.enter(ctx, d); err != nil {
			return err
		}
		for _, token := range box.take() {
			if !deliver(token) {
				return nil
			}
		}
	}
	return d.err
}

// enter reads a draft's prompt while the others go on, and then joins them.
func (b *sharedBatch) enter(ctx context.Context, d *draft) (decoding, ended bool, err error) {
	if err := acquire(ctx, b.prefills); err != nil {
		return false, false, err
	}
	prompts, err := b.read(ctx, []*draft{d})
	<-b.prefills
	if err != nil {
		return false, false, err
	}
	b.withTurn(func() {
		b.join(d, prompts[0])
		decoding, ended = d.sequence != nil, d.ended
	})
	return decoding, ended, nil
}

// wait returns when another caller's step has delivered a token, or else runs a step itself.
func (b *sharedBatch) wait(ctx context.Context, d *draft, box *mailbox) (decoding, ended bool) {
	select {
	case <-ctx.Done():
		return true, false
	case <-box.filled:
		return true, false
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	}
	if d.sequence != nil {
		b.step()
	}
	return d.sequence != nil, d.ended
}
