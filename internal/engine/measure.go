package engine

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/yatbox/yatbox/yat/nn"
)

// Measure runs an experiment, and returns a tensor for each readout.
func (m Model) Measure(ctx context.Context, e nn.Experiment) ([]*nn.Tensor, error) {
	x, err := m.execute(ctx, e, nil)
	if err != nil {
		return nil, err
	}
	return x.results()
}

// An execution is an experiment while it runs.
type execution struct {
	Model
	nn.Experiment
	top            int
	differentiates bool
	metric         nn.Site
	readers        []*reader

	// kept has the sites that rows need of each other: a matrix for each row, from its first position on.
	// The last is for the start that the rows share.
	kept    map[nn.Site][]*nn.Tensor
	batches int // how many there have been

	mu   sync.Mutex
	done int // rows
}

// execute runs an experiment, and keeps some sites of every row.
func (m Model) execute(ctx context.Context, e nn.Experiment, keep []nn.Site) (*execution, error) {
	if err := m.CheckExperiment(e); err != nil {
		return nil, err
	}
	x := &execution{Model: m, Experiment: e, kept: map[nn.Site][]*nn.Tensor{}}
	x.top = e.Top()
	x.differentiates = e.Differentiates()
	x.readers = newReaders(e)
	for _, r := range e.Readouts {
		if r.Metric {
			x.metric = r.Site
		}
	}
	if err := x.checkMemory(); err != nil {
		return nil, err
	}
	return x, x.follow(ctx, x.plan(keep))
}

func (x *execution) results() (results []*nn.Tensor, err error) {
	results = make([]*nn.Tensor, len(x.readers))
	for i, r := range x.readers {
		if results[i], err = x.result(r); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// A job is a segment, with the layer that it starts at and the sites that later rows need of it.
type job struct {
	segment
	from int
	keep []nn.Site
}

// runJobs runs jobs that don't depend on each other. Those that keep anything must keep the same sites.
func (x *execution) runJobs(ctx context.Context, jobs []job) error {
	type kind struct {
		from                int
		keeps, embeds, long bool
	}
	var kinds []kind
	patterns, groups := map[kind]batch{}, map[kind][]segment{}
	for _, j := range jobs {
		if j.Running() > nn.LongestRun {
			if err := x.runLong(ctx, j); err != nil {
				return err
			}
			continue
		}
		k := kind{j.from, len(j.keep) > 0, j.Input == nil, x.isLong(j.index)}
		if groups[k] == nil {
			kinds = append(kinds, k)
			patterns[k] = batch{Model: x.Model, from: j.from, keep: j.keep, long: k.long}
			x.makeRoomFor(j.keep)
		}
		groups[k] = append(groups[k], j.segment)
	}
	var batches []*batch
	for _, k := range kinds {
		batches = append(batches, x.cut(groups[k], patterns[k], len(jobs), x.Recurring)...)
	}
	return x.runBatches(ctx, batches)
}

// isLong reports whether the whole of a row is long; see [nn.Rotary.IsLong]. A shared start is as its rows are.
func (x *execution) isLong(row int) bool {
	return x.Config.Rotary.IsLong(len(x.Rows[row%len(x.Rows)].Tokens))
}

func (x *execution) makeRoomFor(keep []nn.Site) {
	for _, site := range keep {
		if x.kept[site] == nil {
			x.kept[site] = make([]*nn.Tensor, len(x.Rows)+1)
		}
	}
}

// runBatches runs several batches at once. Pooled readouts are added up as it goes, so that few sums are held.
func (x *execution) runBatches(ctx context.Context, batches []*batch) error {
	wave := max(len(batches), 1)
	if slices.ContainsFunc(x.readers, (*reader).isPooled) {
		wave = x.Device.Parallel
	}
	for some := range slices.Chunk(batches, wave) {
		err := x.Device.Each(ctx, len(some), func(i int) error {
			if err := x.runBatch(ctx, &numberedBatch{batch: some[i], number: x.batches + i}); err != nil {
				return err
			}
			x.report(some[i])
			return nil
		})
		if err != nil {
			return err
		}
		x.batches += len(some)
		for _, r := range x.readers {
			if err := x.addUp(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// report counts the rows that a batch has finished.
func (x *execution) report(b *batch) {
	if x.Progress == nil {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, row := range b.rows {
		if row.index < len(x.Rows) && len(row.Tokens) == len(x.Rows[row.index].Tokens) {
			x.done++
		}
	}
	x.Progress(x.done, len(x.Rows))
}

// runLong runs a row piece by piece, each with the earlier ones as its past, so that memory grows with the row's
// length and not with its square.
func (x *execution) runLong(ctx context.Context, j job) error {
	const mostScores, shortest = 32 << 20, 64
	step := min(max(padded(mostScores/(x.Config.Heads*len(j.Tokens)), 1), shortest), nn.LongestRun)
	pastSites := x.thatRun(x.RunningSites(j.from))
	keep := siteUnion(j.keep, pastSites)
	x.makeRoomFor(keep)
	past := j.Past
	for from := j.First(); from < len(j.Tokens); from += step {
		to := min(from+step, len(j.Tokens))
		piece := job{segment{j.Between(past, to), j.index}, j.from, keep}
		if err := x.runJobs(ctx, []job{piece}); err != nil {
			return err
		}
		next := &nn.Past{Length: to, State: map[nn.Site]*nn.Tensor{}}
		for _, site := range pastSites {
			kept := x.kept[site][j.index]
			next.State[site] = past.Then(site, kept.Slice(kept.Rows()-site.Kind.Places(to-from), kept.Rows()))
		}
		past = next
	}
	for _, site := range pastSites {
		if !slices.Contains(j.keep, site) {
			x.kept[site][j.index] = nil
		}
	}
	return nil
}

// thatRun drops the sites of the layers that don't run.
func (x *execution) thatRun(sites []nn.Site) []nn.Site {
	return slices.DeleteFunc(sites, func(site nn.Site) bool { return site.Layer > x.top })
}

func siteUnion(lists ...[]nn.Site) []nn.Site {
	set := map[nn.Site]bool{}
	for _, site := range slices.Concat(lists...) {
		set[site] = true
	}
	return slices.Collect(maps.Keys(set))
}
