package ops

import (
	"slices"

	"github.com/gomlx/compute"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"
)

// Product is x [..., in] times the matrix w [in, out].
func Product(x, w *Node) *Node { return Affine(x, w, nil) }

// Affine is [Product] plus a bias [out], which may be nil.
func Affine(x, w, bias *Node) *Node {
	return byRows(x, func(x *Node) *Node {
		// For one row, XLA reads a large matrix faster in bands than whole.
		const bands, large = 8, 1 << 17
		if HasKernels(x) || x.Shape().Dim(0) > 1 || w.Shape().Size() < large || w.Shape().Dim(0)%bands != 0 {
			return nn.Dense(x, w, bias, compute.DenseLayoutInputOutputs)
		}
		inBands := Einsum("bri,bio->bro", Reshape(x, bands, 1, -1), Reshape(w, bands, -1, w.Shape().Dim(1)))
		return Biased(ReduceSum(inBands, 0), bias)
	})
}

// Dots is the inner product of x [..., in] with each row of w [out, in].
func Dots(x, w *Node) *Node {
	return byRows(x, func(x *Node) *Node { return Einsum("ri,oi->ro", x, w) })
}

// HasKernels reports whether a node's backend runs hand-written kernels one after another, where a compiler would
// write its own.
func HasKernels(x *Node) bool {
	return x.Graph().Backend().Capabilities().Operations[compute.OpTypeFusedDense]
}

// byRows applies a function of a matrix to the last axis of x.
func byRows(x *Node, apply func(*Node) *Node) *Node {
	y := apply(Reshape(x, -1, x.Shape().Dim(-1)))
	shape := slices.Clone(x.Shape().Dimensions)
	shape[len(shape)-1] = y.Shape().Dim(1)
	return Reshape(y, shape...)
}

// Biased adds a bias, which may be nil, along the last axis of y.
func Biased(y, bias *Node) *Node {
	if bias == nil {
		return y
	}
	return Add(y, ExpandLeftToRank(bias, y.Rank()))
}
