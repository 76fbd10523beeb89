package circuit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// differences runs rows, and measures the logit difference of each for its example.
func differences(ctx context.Context, model *yat.Model, pass yat.Pass, examples []example) ([]float64, error) {
	pass.Record, pass.LastOnly = []yat.Site{model.Output()}, true
	recording, err := model.Run(ctx, pass)
	if err != nil {
		return nil, err
	}
	return differencesIn(model, recording, examples), nil
}

func differencesIn(model *yat.Model, recording yat.Recording, examples []example) []float64 {
	weights, measured := model.Weights(), make([]float64, len(examples))
	for i, output := range recording[model.Output()] {
		measured[i], _ = examples[i].difference(weights, lastRow(output))
	}
	return measured
}

func lastRow(t *yat.Tensor) []float32 { return t.Row(t.Rows() - 1) }

// difference reads the logit difference from the final stream, and returns the
// direction in the final norm's output along which it grows. The rest of the
// vocabulary cancels, so it is never computed.
func (e example) difference(w yat.Weights, stream []float32) (difference float64, direction []float32) {
	normed, divisor, direction := w.FinalNorm.Linear(stream), w.FinalNorm.Divisor(stream), make([]float32, len(stream))
	add := func(sign float64, tokens []int32) {
		logits := make([]float64, len(tokens))
		for i, token := range tokens {
			row := w.Unembedding.Row(int(token))
			logits[i] = vec.Dot(normed, row)/divisor + w.FinalNorm.Offset(row)
		}
		total := floats.LogSumExp(logits)
		for i, token := range tokens {
			vec.AddScaled(direction, sign*math.Exp(logits[i]-total), w.Unembedding.Row(int(token)))
		}
		difference += sign * total
	}
	add(1, e.answer)
	add(-1, e.wrong)
	return difference, direction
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
	both, err := differences(ctx, s.model, yat.Pass{Rows: rows}, slices.Concat(s.examples, s.examples))
	if err != nil {
		return b, nil, err
	}
	corrupt = both[len(s.examples):]
	b, err = s.baseline(both[:len(s.examples)], corrupt)
	return b, corrupt, err
}

// baseline sums up the logit differences, or returns [ErrUnsolved].
func (s *suite) baseline(clean, corrupt []float64) (Baseline, error) {
	b := Baseline{Pairs: len(clean), Clean: stat.Mean(clean, nil), Corrupt: stat.Mean(corrupt, nil), Accuracy: accuracy(clean), Skipped: s.skipped}
	if !(b.Clean > 0 && b.Accuracy > 0.5) {
		return b, fmt.Errorf("%w: it prefers the answer in %.0f%% of %d pairs, by %+.2f on average; check the answers, or try a larger model",
			ErrUnsolved, 100*b.Accuracy, b.Pairs, b.Clean)
	}
	if !clearlyAbove(clean, corrupt) {
		return b, fmt.Errorf("%w: the logit difference is %+.2f clean, and not clearly less corrupt, at %+.2f; corrupt the part that decides the answer",
			ErrUnsolved, b.Clean, b.Corrupt)
	}
	return b, nil
}

func accuracy(differences []float64) float64 {
	return float64(floats.Count(func(d float64) bool { return d > 0 }, differences)) / float64(len(differences))
}

// clearlyAbove reports whether the gap from low to high is safe to divide by:
// past rounding, and there in every pair or by two standard errors.
func clearlyAbove(high, low []float64) bool {
	const rounding = 1e-3
	gaps := floats.SubTo(make([]float64, len(high)), high, low)
	mean, deviation := stat.MeanStdDev(gaps, nil)
	return mean > rounding && (slices.Min(gaps) > 0 || mean > 2*deviation/math.Sqrt(float64(len(gaps))))
}
