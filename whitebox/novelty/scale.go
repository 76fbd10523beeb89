// Package novelty measures how unlike a model's training text another text is.
//
// A stretch of text has two statistics: the model's mean loss on it, and how far
// its slots' mean √|activation| lie from their usual values. Each becomes a tail
// probability under a normal law fitted to held-out text. The score is −log₁₀ of
// the smaller one, after each is divided by its share of the false alarms.
package novelty

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/internal/vec"
)

// Attachment names the calibration in a model file.
const Attachment = "novelty"

const (
	// falseAlarms is the share of familiar text that is called novel.
	falseAlarms = 0.05
	// slotShare is the share of the false alarms that the slots' statistic gets. It is small because the loss is the
	// better signal, except on degenerate text, where the slots are so extreme that a small share is enough.
	slotShare = 0.1

	fewestWindows, mostWindows = 20, 512
	tokensPerWindow            = 8
)

// ErrTooLittleText says that a corpus is too short to calibrate on.
var ErrTooLittleText = errors.New("too little text to calibrate novelty")

// A Sample is the statistics of a stretch of text.
type Sample struct {
	Loss  float64
	Slots []float32 // mean √|activation| of the model's own slots, all layers
}

// A Scale scores samples of one length.
type Scale struct {
	// Length is the number of tokens from a window's start; 0 is one token anywhere.
	Length    int     `json:"length"`
	Loss      normal  `json:"loss"`
	Distance  normal  `json:"distance"`
	Threshold float64 `json:"threshold"`

	mean, weight []float32 // of each slot; the weight is 1/variance
}

type normal struct {
	Mean   float64 `json:"mean"`
	Spread float64 `json:"spread"`
}

func fitNormal(values []float64) normal {
	mean, spread := stat.MeanStdDev(values, nil)
	return normal{mean, max(spread, 1e-6)}
}

// surprise is −log₁₀ of the chance of a value this high or higher.
func (n normal) surprise(value float64) float64 {
	z := (value - n.Mean) / n.Spread
	if z > 30 { // Erfc would soon underflow.
		return (z*z/2 + math.Log(z*math.Sqrt(2*math.Pi))) / math.Ln10
	}
	return -math.Log10(math.Erfc(z/math.Sqrt2) / 2)
}

// distance is the log of the slots' mean squared z-score.
func (s *Scale) distance(slots []float32) float64 {
	var total float32
	for u, value := range slots {
		total += (value - s.mean[u]) * (value - s.mean[u]) * s.weight[u]
	}
	return math.Log(float64(total)/float64(len(slots)) + 1e-12)
}

// Score is the novelty of a sample; above Threshold it is novel.
func (s *Scale) Score(sample Sample) float64 {
	byLoss := s.Loss.surprise(sample.Loss) + math.Log10(1-slotShare)
	bySlots := s.Distance.surprise(s.distance(sample.Slots)) + math.Log10(slotShare)
	return max(byLoss, bySlots)
}

func fitScale(length int, samples []Sample) *Scale {
	s := &Scale{Length: length, mean: make([]float32, len(samples[0].Slots))}
	variance := slices.Clone(s.mean)
	for _, sample := range samples {
		vec.AddScaled(s.mean, 1/float64(len(samples)), sample.Slots)
	}
	for _, sample := range samples {
		for u, value := range sample.Slots {
			variance[u] += (value - s.mean[u]) * (value - s.mean[u]) / float32(len(samples))
		}
	}
	floor := float32(0.01*vec.Mean(variance) + 1e-12) // A slot that never fired must not decide alone.
	for _, v := range variance {
		s.weight = append(s.weight, 1/(v+floor))
	}
	over := func(statistic func(Sample) float64) (values []float64) {
		for _, sample := range samples {
			values = append(values, statistic(sample))
		}
		return values
	}
	s.Loss = fitNormal(over(func(sample Sample) float64 { return sample.Loss }))
	s.Distance = fitNormal(over(func(sample Sample) float64 { return s.distance(sample.Slots) }))
	s.Threshold = stat.Quantile(1-falseAlarms, stat.Empirical, slices.Sorted(slices.Values(over(s.Score))), nil)
	return s
}
