package ops

import (
	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
)

// Halved returns a float32 weight as an operand of mixed-precision training. Its products, and those of their
// gradients, take factors in bfloat16 and add up in float32.
func Halved(weight *Node) Operand { return Operand{node: weight, halved: true} }

// Rounded returns x and the matrix as their products see them, in float32. Gradients pass through unchanged.
func (o Operand) Rounded(x *Node) (roundedX, matrix *Node) {
	if !o.halved {
		return x, o.Node()
	}
	return rounded(x), rounded(o.node)
}

// WideProduct multiplies what [Operand.Rounded] returned. Unlike [Operand.Affine], it never rounds the result.
func (o Operand) WideProduct(x, matrix *Node) *Node {
	if !o.halved {
		return Product(x, matrix)
	}
	return halfProduct(x, matrix, 0, dtypes.Float32)
}

// rounded returns the nearest bfloat16 to each float32. It works on the bits, because on a GPU XLA drops a conversion
// there and back.
func rounded(x *Node) *Node {
	bits := Add(Bitcast(StopGradient(x), dtypes.Uint32), Const(x.Graph(), uint32(0x8000)))
	nearest := Bitcast(BitwiseAnd(bits, Const(x.Graph(), uint32(0xffff0000))), dtypes.Float32)
	return Add(x, StopGradient(Sub(nearest, x)))
}

// halfProduct multiplies the last axis of x by an axis of a matrix. The result is float32, but has passed through
// another type: an activation that is kept for the backward pass then takes half the memory.
func halfProduct(x, matrix *Node, axis int, through dtypes.DType) *Node {
	return byRows(x, func(x *Node) *Node {
		return withGradient(func(inputs []*Node) (*Node, backward) {
			x, matrix := inputs[0], inputs[1]
			return inHalves(x, matrix, []int{1, axis}, nil, through), func(gradient *Node) []*Node {
				ofMatrix := []*Node{x, gradient}
				return []*Node{
					inHalves(gradient, matrix, []int{1, 1 - axis}, nil, dtypes.BFloat16),
					inHalves(ofMatrix[axis], ofMatrix[1-axis], []int{0, 0}, nil, dtypes.Float32),
				}
			}
		}, x, matrix)
	})
}

// inHalves contracts an axis of a with one of b, as bfloat16, for each index of some shared batch axes.
func inHalves(a, b *Node, axes, batch []int, through dtypes.DType) *Node {
	dot := Dot(ConvertDType(a, dtypes.BFloat16), ConvertDType(b, dtypes.BFloat16))
	if through == dtypes.Float32 || HasKernels(a) { // XLA adds up in float32 whatever the result's type.
		dot = dot.WithAccumulatorDType(dtypes.Float32).WithOutputDType(through)
	}
	return ConvertDType(dot.General(axes[:1], batch, axes[1:], batch), dtypes.Float32)
}
