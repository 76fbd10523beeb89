package explorer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// An indexer builds, in the background, what cards and searches are drawn from.
type indexer struct {
	model   *yat.Model
	options Options
	giveWay func(context.Context)
	traffic *traffic
	// lens is the unchanged model's. Changed models are read through it too, so that a change needs no new fit.
	lens *lens.Fit

	index        atomic.Pointer[whitebox.Index]
	searches     searches
	writes       *writes
	measurements atomic.Int64 // in this run
	cache        *savedIndex

	mu       sync.Mutex
	progress progress
}

type progress struct {
	Corpus string `json:"corpus"`
	Tokens int    `json:"tokens"`
	// Stage is what is being done, and is empty once all is. Done and Total measure it.
	Stage  string `json:"stage"`
	Done   int    `json:"done"`
	Total  int    `json:"total"`
	Paused bool   `json:"paused"`
	Error  string `json:"error,omitempty"`
	// Lens is the work on the lens that is going on, in the background or in a request.
	Lens *step `json:"lens,omitempty"`
}

func newIndexer(model *yat.Model, o Options, requests *traffic) (*indexer, error) {
	if tokenizers.IsCharacterLevel(model.Tokenizer()) { // No other kind of tokenizer refuses a text.
		if _, err := model.Tokenizer().Encode(o.Corpus); err != nil {
			return nil, fmt.Errorf("the corpus: %w", err)
		}
	}
	fit := lens.NewFit(model, o.Corpus)
	model = fit.For(model)
	index, err := whitebox.NewIndex(model, whitebox.IndexOptions{})
	if err != nil {
		return nil, err
	}
	x := &indexer{
		model:    model,
		options:  o,
		giveWay:  requests.awaitLull,
		traffic:  requests,
		lens:     fit,
		searches: newSearches(),
		writes:   newWrites(model),
	}
	x.index.Store(index)
	x.progress = progress{Corpus: cmp.Or(o.CorpusName, "the given text"), Stage: "starting"}
	if o.Corpus == "" {
		x.progress.Corpus = "text that the model wrote itself"
	}
	return x, nil
}

type indexRequest struct {
	// Pause stops the background work, for every client, or lets it go on.
	Pause *bool `json:"pause,omitempty"`
}

func (x *indexer) status(_ context.Context, _ *yat.Model, r indexRequest) (progress, error) {
	tokens := x.index.Load().Tokens()
	if r.Pause != nil {
		x.pause(*r.Pause)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	now := x.progress
	now.Tokens = tokens
	if now.Lens != nil {
		now.Lens = new(*now.Lens) // Its owner goes on writing to it.
	}
	return now, nil
}

// pause stops the work, or lets it go on. A pause is a request that lasts until it is lifted.
func (x *indexer) pause(paused bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case paused == x.progress.Paused:
	case paused:
		x.traffic.begin()
	default:
		x.traffic.end()
	}
	x.progress.Paused = paused
}

// stage returns the function that reports a stage's progress, and then gives way to any requests.
func (x *indexer) stage(ctx context.Context, name string) func(done, total int) {
	report := func(done, total int) {
		x.mu.Lock()
		x.progress.Stage, x.progress.Done, x.progress.Total = name, done, total
		x.mu.Unlock()
		x.giveWay(ctx)
	}
	report(0, 0)
	return report
}

func (x *indexer) run(ctx context.Context) {
	err := x.build(ctx)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.progress.Stage = ""
	if err != nil && ctx.Err() == nil {
		x.progress.Error = err.Error()
		fmt.Fprintln(x.options.Log, "indexing stopped:", show.Printable(err.Error()))
	}
}

func (x *indexer) build(ctx context.Context) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("a fault in yatbox: %v", fault)
		}
	}()
	x.cache = x.openCache()
	defer x.cache.save()
	for _, part := range []func(context.Context) error{x.prepareLens, x.scan, x.readWrites, x.measure} {
		if err := part(ctx); err != nil {
			return err
		}
		x.cache.save()
	}
	return nil
}

// scan reads the corpus. What slots write gets as much time meanwhile, so that both searches soon find something.
func (x *indexer) scan(ctx context.Context) error {
	index := x.index.Load()
	report, began := x.stage(ctx, "reading the corpus"), time.Now()
	between := func(done, total int) {
		deadline := time.Now().Add(time.Since(began))
		report(done, total)
		for !x.writes.complete() && time.Now().Before(deadline) && ctx.Err() == nil {
			if x.writes.readMore(ctx) != nil {
				break // readWrites meets the error again, and reports it.
			}
			x.giveWay(ctx)
		}
		began = time.Now()
	}
	if x.options.Corpus == "" {
		return x.scanOwnText(ctx, index, between)
	}
	return x.scanText(ctx, index, between)
}

func (x *indexer) readWrites(ctx context.Context) error {
	for report := x.stage(ctx, "reading what each slot writes"); !x.writes.complete(); report(x.writes.progress()) {
		if err := cmp.Or(x.writes.readMore(ctx), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// measure finds every slot's effect, where that takes a minute or two. A larger model's are measured on request.
func (x *indexer) measure(ctx context.Context) error {
	const affordable = 1e9 // slots × parameters
	if _, slots := x.writes.progress(); slots*x.model.Size() > affordable {
		return nil
	}
	index := x.index.Load()
	for layer := x.model.LastLayer(); layer >= 0; layer-- {
		cards, err := index.Tallies(layer)
		if err == nil && !measured(cards) {
			report := x.stage(ctx, fmt.Sprint("measuring the effects in layer ", layer))
			err = x.inBackground(ctx, report, func(ctx context.Context) error {
				_, err := index.Measure(ctx, layer, nil)
				return err
			})
			x.measurements.Add(1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func measured(cards []whitebox.Card) bool {
	return !slices.ContainsFunc(cards, func(card whitebox.Card) bool { return card.LossTokens == 0 })
}
