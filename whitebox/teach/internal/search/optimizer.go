package search

import (
	"math"

	"github.com/yatbox/yatbox/internal/vec"
)

// An Optimizer moves one shift.
type Optimizer interface {
	// Step changes the shift in place, given the loss's gradient and the length of the stream at the subject.
	Step(step int, shift, gradient []float32, streamNorm float64)
}

// Normalised takes steps of a set length along the gradient, whatever its size. So a few steps serve any model.
type Normalised struct {
	// Stride is the length of step 0, relative to the stream's. Step HalfLife is half as long.
	Stride, HalfLife float64
	Momentum         float64

	velocity []float32
}

// Step implements [Optimizer].
func (n *Normalised) Step(step int, shift, gradient []float32, streamNorm float64) {
	if n.velocity == nil {
		n.velocity = make([]float32, len(shift))
	}
	vec.Scale(n.velocity, n.Momentum)
	vec.AddScaled(n.velocity, 1/vec.Length(gradient), gradient)
	length := n.Stride / (1 + float64(step)/n.HalfLife) * streamNorm
	vec.AddScaled(shift, -length/vec.Length(n.velocity), n.velocity)
}

// Adam is the optimizer of ROME and MEMIT. Its steps must be numbered from 0.
type Adam struct {
	Rate float64
	// Decay is the weight of a penalty on the shift's length, and MaxNorm is a limit on that length.
	Decay, MaxNorm float64

	mean, square []float64
}

// Step implements [Optimizer].
func (a *Adam) Step(step int, shift, gradient []float32, _ float64) {
	const beta1, beta2, epsilon = 0.9, 0.999, 1e-8
	if a.mean == nil {
		a.mean = make([]float64, len(shift))
		a.square = make([]float64, len(shift))
	}
	decay := a.Decay / vec.Length(shift)
	meanCorrection := 1 - math.Pow(beta1, float64(step+1))
	squareCorrection := 1 - math.Pow(beta2, float64(step+1))
	for i := range shift {
		g := float64(gradient[i]) + decay*float64(shift[i])
		a.mean[i] = beta1*a.mean[i] + (1-beta1)*g
		a.square[i] = beta2*a.square[i] + (1-beta2)*g*g
		shift[i] -= float32(a.Rate * a.mean[i] / meanCorrection / (math.Sqrt(a.square[i]/squareCorrection) + epsilon))
	}
	vec.Scale(shift, min(a.MaxNorm/vec.Length(shift), 1))
}
