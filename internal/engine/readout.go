package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/yatbox/yatbox/yat/nn"
)

// A reader collects one readout's result from the batches of an experiment.
type reader struct {
	nn.Readout
	*placeIndex

	mu sync.Mutex
	// parts are rows of the result. In a pooled readout they are sums, and at is the number of their batch.
	parts []placement
}

// A placeIndex lists a readout's places by their rows.
type placeIndex struct {
	byRow [][]numberedSpan
	count int
}

// A numberedSpan is a span, and the number of its first place in its readout.
type numberedSpan struct {
	nn.Span
	number int
}

func newReaders(e nn.Experiment) []*reader {
	type listIdentity struct {
		first  *nn.Span
		length int
	}
	known := map[listIdentity]*placeIndex{} // Many readouts share one list.
	readers := make([]*reader, len(e.Readouts))
	for i, r := range e.Readouts {
		var list listIdentity
		if len(r.At) > 0 {
			list = listIdentity{&r.At[0], len(r.At)}
		}
		if known[list] == nil {
			known[list] = indexPlaces(e.Spans(r), len(e.Rows))
		}
		readers[i] = &reader{Readout: r, placeIndex: known[list]}
	}
	return readers
}

// indexPlaces has room for one row more than there are, which stands for the rows' shared start.
func indexPlaces(spans []nn.Span, rows int) *placeIndex {
	index := &placeIndex{byRow: make([][]numberedSpan, rows+1)}
	for _, span := range spans {
		if span.Length() > 0 {
			index.byRow[span.Row] = append(index.byRow[span.Row], numberedSpan{span, index.count})
		}
		index.count += span.Length()
	}
	return index
}

func (r *reader) isPooled() bool { return r.Reduce != nil && r.Reduce.Pool != nn.Apart }

// placesOf returns the places of a readout that fall in the batch. Rows and positions are those of the batch's arrays.
func (b *batch) placesOf(r *reader) (spans []numberedSpan) {
	for i, row := range b.rows {
		for _, span := range r.byRow[row.index] {
			from, to := max(span.From, row.First()), min(span.To, len(row.Tokens))
			if from < to {
				inArray := nn.Span{Row: i, From: from - row.First(), To: to - row.First()}
				spans = append(spans, numberedSpan{inArray, span.number + from - span.From})
			}
		}
	}
	return spans
}

// onlyLast reports whether every span is the last position of its row.
func (b *batch) onlyLast(spans []numberedSpan) bool {
	return !slices.ContainsFunc(spans, func(s numberedSpan) bool { return s.From != b.rows[s.Row].Running()-1 })
}

// vectorsAt returns the vectors of an array [B, T or 1, width] at some places. They are still the array's own.
func vectorsAt(site *result, spans []numberedSpan) *nn.Tensor {
	length := site.array.Shape()[1]
	parts := make([]*nn.Tensor, len(spans))
	for i, span := range spans {
		parts[i] = site.rows(span.Row*length+min(span.From, length-1), span.Length())
	}
	return nn.Stacked(parts...)
}

// rowsAt returns the rows of a tensor that has one for each place of a readout.
func rowsAt(t *nn.Tensor, spans []numberedSpan) *nn.Tensor {
	parts := make([]*nn.Tensor, len(spans))
	for i, span := range spans {
		parts[i] = t.Slice(span.number, span.number+span.Length())
	}
	return nn.Stacked(parts...)
}

// A tap is what a batch has computed at a site. Gradients is nil on the way forward.
type tap struct{ activations, gradients *result }

// read adds a batch's places to a readout. For a metric, it returns the gradient at those places.
func (x *execution) read(ctx context.Context, b *numberedBatch, r *reader, from tap) (*nn.Tensor, error) {
	spans := b.placesOf(r)
	if r.Reduce == nil && r.Of != nn.Logits {
		r.addRows(spans, b.unreduced(r, cmp.Or(from.gradients, from.activations), spans))
		return nil, nil
	}
	work := reducing{
		Readout:        r.Readout,
		activations:    vectorsAt(from.activations, spans),
		differentiated: r.Metric && x.differentiates,
		frozen:         r.Metric && x.Relevance,
	}
	if from.gradients != nil {
		work.gradients = vectorsAt(from.gradients, spans)
	}
	if r.Reduce != nil {
		for _, t := range r.Reduce.PerPlace {
			work.perPlace = append(work.perPlace, rowsAt(t, spans))
		}
	}
	result, gradient, err := b.reduce(ctx, work)
	if err != nil {
		return nil, err
	}
	if r.isPooled() {
		r.add(placement{b.number, result})
	} else {
		r.addRows(spans, result)
	}
	return gradient, nil
}

// unreduced returns the vectors at some places in a form that can outlast the batch. That is the site's own array if
// all of it is wanted, and otherwise a copy of just those vectors.
func (b *batch) unreduced(r *reader, site *result, spans []numberedSpan) *nn.Tensor {
	vectors, shape := vectorsAt(site, spans), site.array.Shape()
	computed := 0
	for _, row := range b.rows {
		computed += min(row.Running(), shape[1])
	}
	if vectors.Rows() >= computed || r.Site.Kind == nn.Pattern {
		site.published()
		return vectors
	}
	copied := b.gather([]placement{{0, vectors}}, shape[2], padded(vectors.Rows(), 2), shape[2])
	if copied.Err() != nil { // There was no room for the copy.
		site.published()
		return vectors
	}
	return b.newResult(copied).published().rows(0, vectors.Rows())
}

func (r *reader) add(parts ...placement) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.parts = append(r.parts, parts...)
}

func (r *reader) addRows(spans []numberedSpan, rows *nn.Tensor) {
	lengths := make([]int, len(spans))
	for i, span := range spans {
		lengths[i] = span.Length()
	}
	parts := make([]placement, len(spans))
	for i, part := range rows.Split(lengths) {
		parts[i] = placement{spans[i].number, part}
	}
	r.add(parts...)
}

// inOrder returns the parts in an order that does not depend on which batch ended first.
func (r *reader) inOrder() []*nn.Tensor {
	slices.SortFunc(r.parts, func(a, b placement) int { return a.at - b.at })
	tensors := make([]*nn.Tensor, len(r.parts))
	for i, part := range r.parts {
		tensors[i] = part.rows
	}
	return tensors
}

// addUp replaces the sums of a pooled readout with their total.
func (x *execution) addUp(r *reader) error {
	if !r.isPooled() || len(r.parts) < 2 {
		return nil
	}
	total, err := x.sum(r.inOrder())
	r.parts = []placement{{-1, total}}
	return err
}

// result returns all that a reader has collected.
func (x *execution) result(r *reader) (*nn.Tensor, error) {
	switch {
	case r.isPooled():
		return x.pooled(r.parts[0].rows, r.Readout, r.count)
	case r.Site.Kind == nn.Pattern:
		longest := 0
		for _, span := range x.Spans(r.Readout) {
			longest = max(longest, len(x.Rows[span.Row].Tokens))
		}
		return nn.Patterns(r.inOrder(), x.Config.HeadsIn(r.Site.Layer), longest), nil
	}
	return nn.Stacked(r.inOrder()...), nil
}
