package yat

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// Loss is the mean loss per token, in nats, over windows such as [data.Windows]
// cuts, of [Model.Span] tokens or fewer before their last target. The edits
// apply to each window. Memory does not grow with the number of windows.
func (m *Model) Loss(ctx context.Context, windows [][]int32, edits ...Edit) (float64, error) {
	var total float64
	count := 0
	for window, err := range m.Scan(ctx, windows, nil, edits...) {
		if err != nil {
			return 0, err
		}
		total, count = total+vec.Sum(window.Loss), count+len(window.Loss)
	}
	if count == 0 {
		return 0, errors.New("there is no text to measure the loss on")
	}
	return total / float64(count), nil
}

// ValidationLoss is [Model.Loss] over every non-overlapping window of the validation split.
func (m *Model) ValidationLoss(ctx context.Context, corpus *data.Corpus, edits ...Edit) (float64, error) {
	corpus, err := AsTrained(m, corpus)
	if err != nil {
		return 0, err
	}
	windows, err := corpus.ValidationWindows(m.Span())
	if err != nil {
		return 0, err
	}
	return m.Loss(ctx, windows, edits...)
}

// A Scanned is one window's results, with a row for each token but the last.
type Scanned struct {
	Tokens []int32
	Loss   []float32 // of the token that follows
	Sites  []*Tensor // in the order asked for
}

// Scan runs windows as [Model.Loss] does and yields each in order, with the
// sites asked for. It holds only a few windows at a time.
func (m *Model) Scan(ctx context.Context, windows [][]int32, sites []Site, edits ...Edit) iter.Seq2[Scanned, error] {
	return func(yield func(Scanned, error) bool) {
		for group := range m.grouped(slices.Values(windows), sites...) {
			scanned, err := m.scanGroup(ctx, group, sites, edits)
			if err != nil {
				yield(Scanned{}, err)
				return
			}
			for _, window := range scanned {
				if !yield(window, nil) {
					return
				}
			}
		}
	}
}

func (m *Model) scanGroup(ctx context.Context, windows [][]int32, sites []Site, edits []Edit) ([]Scanned, error) {
	var inputs, targets [][]int32
	for _, window := range windows {
		if len(window) < 2 {
			return nil, errors.New("a window needs two tokens or more")
		}
		inputs, targets = append(inputs, window[:len(window)-1]), append(targets, window[1:])
	}
	e := Experiment{Rows: m.textRows(inputs, edits)}
	text := nn.AllOf(e.Rows, len(m.start))
	for _, site := range sites {
		e.Readouts = append(e.Readouts, Readout{Site: site, At: text})
	}
	e.Readouts = append(e.Readouts, m.LossOf(e.Rows, targets))
	results, err := m.Measure(ctx, e)
	if err != nil {
		return nil, err
	}
	scanned, lengths := make([]Scanned, len(windows)), make([]int, len(windows))
	for i, loss := range ByRow(results[len(sites)].Values(), targets) {
		scanned[i] = Scanned{Tokens: inputs[i], Loss: loss}
		lengths[i] = len(loss)
	}
	for _, result := range results[:len(sites)] {
		for i, vectors := range result.Split(lengths) {
			scanned[i].Sites = append(scanned[i].Sites, vectors)
		}
	}
	return scanned, nil
}
