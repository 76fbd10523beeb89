package circuit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gomlx/gomlx/core/graph"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// differenceOf returns the readout of each row's logit difference, for the example of the same index. That is the
// log-sum-exp of its answers' logits less that of its wrong answers'. The rest of the vocabulary is never computed.
func differenceOf(model *yat.Model, rows []yat.Row, examples []example) yat.Readout {
	most := 0
	for _, e := range examples {
		most = max(most, len(e.answer)+len(e.wrong))
	}
	ids, signs := yat.Filled(0, len(examples), most), yat.Filled(0, len(examples), most)
	for row, e := range examples {
		for i, id := range slices.Concat(e.answer, e.wrong) {
			ids.Row(row)[i] = float32(id)
			signs.Row(row)[i] = 1
			if i >= len(e.answer) {
				signs.Row(row)[i] = -1
			}
		}
	}
	reduce := &nn.Reduction{Key: "logit difference", PerPlace: []*yat.Tensor{ids, signs}, Build: buildDifference}
	return yat.Readout{Site: model.Output(), Of: nn.Logits, At: nn.LastOf(rows), Reduce: reduce}
}

func buildDifference(r nn.Reading) *graph.Node {
	logits, signs := r.Entries(r.PerPlace[0]), r.PerPlace[1]
	logSumExp := func(sign float64) *graph.Node {
		const absent = -1e30
		own := graph.Where(graph.Equal(signs, graph.ConstAs(signs, sign)), logits, graph.ConstAs(logits, absent))
		largest := graph.StopGradient(graph.ReduceAndKeep(own, graph.ReduceMax, -1))
		sum := graph.ReduceAndKeep(graph.Exp(graph.Sub(own, largest)), graph.ReduceSum, -1)
		return graph.Add(largest, graph.Log(sum))
	}
	return graph.Sub(logSumExp(1), logSumExp(-1))
}

// differences runs rows, and returns the logit difference of each for its example.
func differences(ctx context.Context, model *yat.Model, rows []yat.Row, examples []example) ([]float64, error) {
	measured, err := model.MeasureOne(ctx, rows, differenceOf(model, rows, examples))
	if err != nil {
		return nil, err
	}
	return vec.Convert[float64](measured.Values()), nil
}

// A Baseline is how the untouched model does a task.
type Baseline struct {
	Pairs int `json:"pairs"`
	// Clean and Corrupt are the mean logit differences after the two prompts.
	Clean   float64 `json:"clean"`
	Corrupt float64 `json:"corrupt"`
	// Accuracy is the share of clean prompts after which the answer is preferred.
	Accuracy float64         `json:"accuracy"`
	Skipped  records.Skipped `json:"skipped,omitempty"`
}

func (b Baseline) String() string {
	return fmt.Sprintf("%d pairs, %.0f%% right; the logit difference is %+.2f clean and %+.2f corrupt%s",
		b.Pairs, 100*b.Accuracy, b.Clean, b.Corrupt, skipNote(b.Skipped))
}

// ErrUnsolved says that the model does not do a task, so no share of it can be measured.
var ErrUnsolved = errors.New("the model does not do this task")

// measure runs the untouched model on the suite, and returns each corrupt prompt's logit difference too.
func (s *suite) measure(ctx context.Context) (b Baseline, corrupt []float64, err error) {
	rows := slices.Concat(cleanRows(s.examples, nil), corruptRows(s.examples, nil))
	both, err := differences(ctx, s.model, rows, slices.Concat(s.examples, s.examples))
	if err != nil {
		return b, nil, err
	}
	corrupt = both[len(s.examples):]
	b, err = s.baseline(both[:len(s.examples)], corrupt)
	return b, corrupt, err
}

// baseline sums up the logit differences, or returns [ErrUnsolved].
func (s *suite) baseline(clean, corrupt []float64) (Baseline, error) {
	b := Baseline{
		Pairs:    len(clean),
		Clean:    stat.Mean(clean, nil),
		Corrupt:  stat.Mean(corrupt, nil),
		Accuracy: accuracy(clean),
		Skipped:  s.skipped,
	}
	if !(b.Clean > 0 && b.Accuracy > 0.5) {
		return b, fmt.Errorf("%w: it prefers the answer in %.0f%% of %d pairs, by %+.2f on average; "+
			"check the answers, or try a larger model", ErrUnsolved, 100*b.Accuracy, b.Pairs, b.Clean)
	}
	if !clearlyAbove(clean, corrupt) {
		return b, fmt.Errorf("%w: the logit difference is %+.2f clean, and not clearly less corrupt, at %+.2f; "+
			"corrupt the part that decides the answer", ErrUnsolved, b.Clean, b.Corrupt)
	}
	return b, nil
}

func accuracy(differences []float64) float64 {
	return float64(floats.Count(func(d float64) bool { return d > 0 }, differences)) / float64(len(differences))
}

// clearlyAbove reports whether the gap from low to high is safe to divide by. The mean gap must exceed rounding
// error. In addition, either every pair's gap must be positive, or the mean must exceed two standard errors.
func clearlyAbove(high, low []float64) bool {
	const rounding = 1e-3
	gaps := floats.SubTo(make([]float64, len(high)), high, low)
	mean, deviation := stat.MeanStdDev(gaps, nil)
	return mean > rounding && (slices.Min(gaps) > 0 || mean > 2*deviation/math.Sqrt(float64(len(gaps))))
}
