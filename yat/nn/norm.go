package nn

import (
	"cmp"
	"math"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"
	"gonum.org/v1/gonum/floats"

	"github.com/yatbox/yatbox/internal/vec"
)

// A Norm is a LayerNorm, an RMSNorm or, with no gain, only a constant factor. With its divisor frozen it is affine:
//
//	norm(x) = Linear(x)/Divisor(x) + Bias
type Norm struct {
	RMS        bool
	Epsilon    float64
	Gain, Bias *Tensor // [D]; an RMSNorm has no bias
	// OnlyScales says that it has no gain, no bias and no divisor.
	OnlyScales bool
	// Scale, if set, multiplies the gain.
	Scale float64
}

// Idle reports whether the norm does nothing at all.
func (n Norm) Idle() bool { return n.Gain == nil && n.Scale == 0 }

// Bare returns the norm without its tensors, as a part of a program's description.
func (n Norm) Bare() Norm {
	n.Gain = nil
	n.Bias = nil
	return n
}

func (c Config) norm() Norm { return Norm{RMS: c.RMSNorm, Epsilon: c.NormEpsilon} }

func (n *Norm) fields(name string, width int) []Field {
	if n.OnlyScales {
		return nil
	}
	all := []Field{field(name+".gain", Gain, &n.Gain, width)}
	if !n.RMS {
		all = append(all, field(name+".bias", Bias, &n.Bias, width))
	}
	return all
}

// Norm normalises the last axis of x.
func (f *Forward) Norm(n Norm, x *Node) *Node {
	if n.Gain == nil {
		return n.scaled(x)
	}
	gain, last := n.scaled(f.node(n.Gain)), []int{x.Rank() - 1}
	switch {
	case !f.Frozen && n.RMS:
		return nn.RMSNorm(x, gain, last, n.Epsilon, 0, x.DType())
	case !f.Frozen:
		return nn.LayerNorm(x, last, n.Epsilon, gain, f.node(n.Bias), nil)
	}
	x, scale := n.standard(x)
	return f.plus(Mul(Mul(x, StopGradient(scale)), ExpandLeftToRank(gain, x.Rank())), n.Bias)
}

// NormLinear is [Norm.Linear] in a graph.
func (f *Forward) NormLinear(n Norm, v *Node) *Node {
	if n.Gain == nil {
		return n.scaled(v)
	}
	visible, _ := n.standard(v)
	return Mul(visible, n.scaled(f.along(n.Gain, v)))
}

// ThroughNorm takes directions in a norm's output back to its input, with the divisor frozen at x.
func (f *Forward) ThroughNorm(n Norm, x, directions *Node) *Node {
	if n.Gain == nil {
		return n.scaled(directions)
	}
	visible, _ := n.standard(Mul(directions, n.scaled(f.along(n.Gain, x))))
	_, scale := n.standard(x)
	return Mul(visible, scale)
}

func (n Norm) scaled(x *Node) *Node {
	if n.Scale == 0 {
		return x
	}
	return MulScalar(x, n.Scale)
}

// standard returns the part of x that the norm sees, and 1 over its divisor.
func (n Norm) standard(x *Node) (visible, scale *Node) {
	if !n.RMS {
		x = centred(x)
	}
	return x, Rsqrt(AddScalar(ReduceAndKeep(Square(x), ReduceMean, -1), n.Epsilon))
}

func centred(x *Node) *Node { return Sub(x, ReduceAndKeep(x, ReduceMean, -1)) }

// Divisor is the one number through which the norm is not linear in x.
func (n Norm) Divisor(x []float32) float64 {
	if n.Gain == nil {
		return 1
	}
	return math.Sqrt(vec.Dot(n.Visible(x), x)/float64(len(x)) + n.Epsilon)
}

// DivisorOf returns the divisor of any weighted sum of some vectors, at no cost in their width.
func (n Norm) DivisorOf(vectors ...[]float32) func(weights ...float64) float64 {
	if n.Gain == nil {
		return func(...float64) float64 { return 1 }
	}
	var products [][]float64
	for _, v := range vectors {
		products = append(products, Matrix(vectors...).Times(vec.Scaled(n.Visible(v), 1/float64(len(v)))))
	}
	return func(weights ...float64) float64 {
		square := n.Epsilon
		for i, row := range products {
			square += weights[i] * floats.Dot(row, weights)
		}
		return math.Sqrt(square)
	}
}

// Visible returns a copy of v without the part to which the norm is blind.
func (n Norm) Visible(v []float32) []float32 {
	if n.RMS || n.Gain == nil {
		return slices.Clone(v)
	}
	return vec.Centred(v)
}

// Linear is what v adds to the norm's output, before the divisor.
func (n Norm) Linear(v []float32) []float32 { return n.gained(n.Visible(v)) }

// Frozen is what v adds to the norm's output, with the divisor frozen at x.
func (n Norm) Frozen(v, x []float32) []float32 { return vec.Scaled(n.Linear(v), 1/n.Divisor(x)) }

// Needed is the v for which [Norm.Frozen] gives change, where the gain allows one.
func (n Norm) Needed(change, x []float32) []float32 {
	v := vec.Scaled(change, n.Divisor(x)/cmp.Or(n.Scale, 1))
	for d := 0; n.Gain != nil && d < len(v); d++ {
		const ridge = 1e-2
		gain := n.Gain.Values()[d]
		v[d] *= gain / (gain*gain + ridge)
	}
	return v
}

func (n Norm) gained(v []float32) []float32 {
	if n.Scale != 0 {
		v = vec.Scaled(v, n.Scale)
	}
	if n.Gain == nil {
		return v
	}
	return vec.Times(v, n.Gain.Values())
}

// Transposed takes a direction in the output to the input: v·Transposed(d) = Linear(v)·d.
func (n Norm) Transposed(d []float32) []float32 { return n.Visible(n.gained(d)) }

// Offset is what the bias adds along a direction in the output.
func (n Norm) Offset(d []float32) float64 {
	if n.Bias == nil {
		return 0
	}
	return vec.Dot(d, n.Bias.Values())
}
