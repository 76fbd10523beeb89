package novelty

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Calibration is a scale for single tokens, then scales for ever longer windows.
type Calibration []*Scale

// Tokens is the scale for single tokens.
func (c Calibration) Tokens() *Scale { return c[0] }

// Windows is the scale whose length is nearest in ratio to the one given.
func (c Calibration) Windows(length int) *Scale {
	gap := func(s *Scale) float64 { return math.Abs(math.Log(float64(s.Length) / float64(length))) }
	return slices.MinFunc(c[1:], func(a, b *Scale) int { return cmp.Compare(gap(a), gap(b)) })
}

// Longest is the length of the windows that the calibration was made on.
func (c Calibration) Longest() int { return max(c[len(c)-1].Length, 1) }

// Sites are what a scan must record for [Samples].
func Sites(model *yat.Model) []yat.Site {
	return yat.Sites(vec.Range(model.Config().Layers), yat.Slots)
}

// Samples yields, for each prediction of a window, its own sample and the sum of
// the samples so far. Both are overwritten by the next.
func Samples(model *yat.Model, window yat.Scanned) iter.Seq2[Sample, *Total] {
	return func(yield func(Sample, *Total) bool) {
		own := model.Config().Slots
		token := Sample{Slots: make([]float32, own*len(window.Sites))}
		total := &Total{sum: Sample{Slots: slices.Clone(token.Slots)}}
		for position, loss := range window.Loss {
			token.Loss = float64(loss)
			for layer, slots := range window.Sites {
				into := token.Slots[layer*own:][:own]
				for u, activation := range slots.Row(position)[:own] {
					into[u] = float32(math.Sqrt(math.Abs(float64(activation))))
				}
			}
			total.Length++
			total.sum.Loss += token.Loss
			vec.AddScaled(total.sum.Slots, 1, token.Slots)
			if !yield(token, total) {
				return
			}
		}
	}
}

// A Total is the sum of a window's first Length samples.
type Total struct {
	Length int
	sum    Sample
}

// Mean is the sample of the window so far.
func (t *Total) Mean() Sample {
	mean := Sample{t.sum.Loss / float64(t.Length), slices.Clone(t.sum.Slots)}
	vec.Scale(mean.Slots, 1/float64(t.Length))
	return mean
}

// Calibrate returns the model calibrated on validation windows of corpus. It
// takes only even-numbered ones, which leaves the odd ones to check it with.
func Calibrate(ctx context.Context, model *yat.Model, corpus *data.Corpus) (*yat.Model, error) {
	all := data.Windows(corpus.Validation, model.TextWindow())
	if len(all) < 2*fewestWindows {
		needed := 10 * (2*fewestWindows*model.TextWindow() + 1)
		return nil, fmt.Errorf("%w: the corpus needs %d tokens or more", ErrTooLittleText, needed)
	}
	var windows [][]int32
	for i := 0; i < len(all); i += 2 * (1 + (len(all)-1)/(2*mostWindows)) {
		windows = append(windows, all[i])
	}
	samples := map[int][]Sample{}
	seen := 0
	for window, err := range model.Scan(ctx, windows, Sites(model)) {
		if err != nil {
			return nil, err
		}
		for token, total := range Samples(model, window) {
			if (total.Length+seen)%max(model.TextWindow()/tokensPerWindow, 1) == 0 {
				samples[0] = append(samples[0], Sample{token.Loss, slices.Clone(token.Slots)})
			}
			if total.Length == model.TextWindow() || bits.OnesCount(uint(total.Length)) == 1 {
				samples[total.Length] = append(samples[total.Length], total.Mean())
			}
		}
		seen++
	}
	var calibration Calibration
	var means, weights [][]float32
	for _, length := range slices.Sorted(maps.Keys(samples)) {
		scale := fitScale(length, samples[length])
		calibration = append(calibration, scale)
		means = append(means, scale.mean)
		weights = append(weights, scale.weight)
	}
	encoded, err := json.Marshal(calibration)
	if err != nil {
		return nil, err
	}
	tensors := map[string]*yat.Tensor{"mean": yat.Matrix(means...), "weight": yat.Matrix(weights...)}
	return model.WithAttachment(Attachment, &yat.Attachment{JSON: encoded, Tensors: tensors}), nil
}

// Of returns the calibration stored with a model.
func Of(model *yat.Model) (Calibration, error) {
	const remedy = "run `yatbox calibrate --model M --corpus F --out M2`, or whitebox.Calibrate, " +
		"on text like its training text"
	stored, ok := model.Attachment(Attachment)
	if !ok {
		return nil, errors.New("the model has no novelty calibration; " + remedy)
	}
	var calibration Calibration
	err := json.Unmarshal(stored.JSON, &calibration)
	shape := []int{len(calibration), model.Config().Layers * model.Config().Slots}
	fits := func(t *yat.Tensor) bool { return t != nil && slices.Equal(t.Shape(), shape) }
	mean, weight := stored.Tensors["mean"], stored.Tensors["weight"]
	if err != nil || len(calibration) < 2 || slices.Contains(calibration, nil) || !fits(mean) || !fits(weight) {
		return nil, errors.New("the model's novelty calibration is damaged; " + remedy)
	}
	for i, scale := range calibration {
		scale.mean, scale.weight = mean.Row(i), weight.Row(i)
	}
	return calibration, nil
}
