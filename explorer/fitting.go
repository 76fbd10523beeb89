package explorer

import (
	"context"
	"slices"
	"time"

	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// A step is how far one stage of some work has come.
type step struct {
	Stage string `json:"stage"`
	Done  int    `json:"done"`
	Total int    `json:"total"`
}

// lensStages are reported by whoever is making a part of the lens. All others who need a part wait for them.
var lensStages = []string{"sampling text", "fitting the lens", "weighing tokens"}

// showingFit returns a context whose work on the lens shows in the status, until end is called.
// Each report is passed on to then.
func (x *indexer) showingFit(ctx context.Context, then func(now step, ofLens bool)) (_ context.Context, end func()) {
	own := new(step)
	return yat.WithProgress(ctx, func(stage string, done, total int) {
			now, ofLens := step{stage, done, total}, slices.Contains(lensStages, stage)
			if ofLens {
				x.mu.Lock()
				*own, x.progress.Lens = now, own
				x.mu.Unlock()
			}
			then(now, ofLens)
		}), func() {
			x.mu.Lock()
			defer x.mu.Unlock()
			if x.progress.Lens == own {
				x.progress.Lens = nil
			}
		}
}

// inBackground does work that may have to fit the lens. That gives way to requests
// and to a pause, unless a request is waiting for it. Other stages go to report.
func (x *indexer) inBackground(
	ctx context.Context,
	report func(done, total int),
	work func(context.Context) error,
) error {
	ctx, end := x.showingFit(ctx, func(now step, ofLens bool) {
		if !ofLens {
			report(now.Done, now.Total)
		}
		for ofLens && x.traffic.busy() && !x.lens.Awaited() && ctx.Err() == nil {
			time.Sleep(50 * time.Millisecond)
		}
	})
	defer end()
	return work(ctx)
}

// prepareLens comes first, as cards and graphs all need it. Reading one slot makes all that its layer needs.
func (x *indexer) prepareLens(ctx context.Context) error {
	if lens.Default(x.model) != lens.Jacobian {
		return nil
	}
	report, layers := x.stage(ctx, "preparing the lens"), x.model.Config().Layers
	for done := range layers {
		err := x.inBackground(ctx, func(int, int) {}, func(ctx context.Context) error {
			_, err := lens.Read(ctx, x.model, lens.Request{Layer: new(layers - 1 - done), Slots: []int{0}})
			return err
		})
		if err != nil {
			return err
		}
		report(done+1, layers)
	}
	return nil
}
