package yat

import (
	"math"

	"github.com/yatbox/yatbox/internal/vec"
)

// A Norm is a LayerNorm. With its divisor frozen it is affine:
//
//	norm(x) = Linear(x)/Divisor(x) + Bias
type Norm struct {
	Epsilon    float64
	Gain, Bias *Tensor // [D]
}

// Divisor is the one number through which the norm is not linear in x.
func (n Norm) Divisor(x []float32) float64 { return math.Sqrt(n.MeanProduct(x, x) + n.Epsilon) }

// MeanProduct is the bilinear form under the divisor's root.
func (n Norm) MeanProduct(x, y []float32) float64 {
	return vec.Dot(n.Visible(x), y) / float64(len(x))
}

// Visible returns a copy of v without the part to which the norm is blind.
func (n Norm) Visible(v []float32) []float32 { return vec.Centred(v) }

// Linear is what v adds to the norm's output, before the divisor.
func (n Norm) Linear(v []float32) []float32 { return vec.Times(n.Visible(v), n.Gain.Values()) }

// Transposed takes a direction in the output to the input: v·Transposed(d) = Linear(v)·d.
func (n Norm) Transposed(d []float32) []float32 { return n.Visible(vec.Times(d, n.Gain.Values())) }

// Offset is what the bias adds along a direction in the output.
func (n Norm) Offset(d []float32) float64 { return vec.Dot(d, n.Bias.Values()) }
