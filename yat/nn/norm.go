package nn

import (
	"math"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"

	"github.com/yatbox/yatbox/internal/vec"
)

// A Norm is a LayerNorm or an RMSNorm. With its divisor frozen it is affine:
//
//	norm(x) = Linear(x)/Divisor(x) + Bias
type Norm struct {
	RMS        bool
	Epsilon    float64
	Gain, Bias *Tensor // [D]; an RMSNorm has no bias
}

func (c Config) norm() Norm { return Norm{RMS: c.RMSNorm, Epsilon: c.NormEpsilon} }

func (n *Norm) fields(name string, width int) []Field {
	all := []Field{field(name+".gain", Gain, &n.Gain, width)}
	if !n.RMS {
		all = append(all, field(name+".bias", Bias, &n.Bias, width))
	}
	return all
}

// Norm normalises the last axis of x.
func (f *Forward) Norm(n Norm, x *Node) *Node {
	if !n.RMS && !f.Frozen {
		return nn.LayerNorm(x, []int{x.Rank() - 1}, n.Epsilon, f.Nodes[n.Gain], f.Nodes[n.Bias], nil)
	}
	if !n.RMS {
		x = centred(x)
	}
	scale := f.freeze(Rsqrt(AddScalar(ReduceAndKeep(Square(x), ReduceMean, -1), n.Epsilon)))
	return f.plus(Mul(Mul(x, scale), f.along(n.Gain, x)), n.Bias)
}

func centred(x *Node) *Node { return Sub(x, ReduceAndKeep(x, ReduceMean, -1)) }

// Divisor is the one number through which the norm is not linear in x.
func (n Norm) Divisor(x []float32) float64 { return math.Sqrt(n.MeanProduct(x, x) + n.Epsilon) }

// MeanProduct is the bilinear form under the divisor's root.
func (n Norm) MeanProduct(x, y []float32) float64 {
	return vec.Dot(n.Visible(x), y) / float64(len(x))
}

// Visible returns a copy of v without the part to which the norm is blind.
func (n Norm) Visible(v []float32) []float32 {
	if n.RMS {
		return slices.Clone(v)
	}
	return vec.Centred(v)
}

// Linear is what v adds to the norm's output, before the divisor.
func (n Norm) Linear(v []float32) []float32 { return vec.Times(n.Visible(v), n.Gain.values) }

// Transposed takes a direction in the output to the input: v·Transposed(d) = Linear(v)·d.
func (n Norm) Transposed(d []float32) []float32 { return n.Visible(vec.Times(d, n.Gain.values)) }

// Offset is what the bias adds along a direction in the output.
func (n Norm) Offset(d []float32) float64 {
	if n.Bias == nil {
		return 0
	}
	return vec.Dot(d, n.Bias.values)
}
