// Package ops holds graph operations that GoMLX lacks, or has in a slower form.
package ops

import (
	"math"
	"slices"

	"github.com/gomlx/compute"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"
)

// Product is x [..., in] times the matrix w [in, out].
func Product(x, w *Node) *Node { return Affine(x, w, nil) }

// Affine is [Product] plus a bias [out], which may be nil.
func Affine(x, w, bias *Node) *Node {
	shape := slices.Clone(x.Shape().Dimensions)
	shape[len(shape)-1] = w.Shape().Dim(1)
	flat := Reshape(x, -1, x.Shape().Dim(-1))
	return Reshape(nn.Dense(flat, w, bias, compute.DenseLayoutInputOutputs), shape...)
}

// Sum adds term to a running total that starts as nil.
func Sum(total, term *Node) *Node {
	if total == nil {
		return term
	}
	return Add(total, term)
}

// GELU is the tanh form. The Go backend's fused one has a wrong gradient in compute v0.1.47.
func GELU(x *Node) *Node {
	inner := Mul(x, AddScalar(MulScalar(Square(x), 0.044715), 1))
	return Mul(MulScalar(x, 0.5), OnePlus(Tanh(MulScalar(inner, math.Sqrt(2/math.Pi)))))
}

// Largest marks the k largest entries along the last axis, and any that tie with them.
func Largest(x *Node, k int) *Node {
	x = StopGradient(x)
	g := x.Graph()
	if g.Backend().Capabilities().Operations[compute.OpTypeFusedTopK] {
		top, _ := TopK(x, k, -1)
		return GreaterOrEqual(x, ReduceAndKeep(top, ReduceMin, -1))
	}
	// XLA's TopK sorts every row in full. Stepping down from the maximum is far quicker.
	state := []*Node{Const(g, int32(1)), ReduceAndKeep(x, ReduceMax, -1), x}
	parameters := func(g *Graph) (rank, least, x *Node) {
		return Parameter(g, "rank", state[0].Shape()), Parameter(g, "least", state[1].Shape()), Parameter(g, "x", state[2].Shape())
	}
	more := NewClosure(g, func(g *Graph) []*Node {
		rank, _, _ := parameters(g)
		return []*Node{LessThan(rank, Const(g, int32(k)))}
	})
	next := NewClosure(g, func(g *Graph) []*Node {
		rank, least, x := parameters(g)
		below := Where(LessThan(x, least), x, Infinity(g, x.DType(), -1))
		return []*Node{OnePlus(rank), ReduceAndKeep(below, ReduceMax, -1), x}
	})
	return GreaterOrEqual(x, StopGradient(While(more, next, state...)[1]))
}

// CrossEntropy is the loss in nats of each int32 target [...] under logits [..., V].
func CrossEntropy(logits, targets *Node) *Node {
	shifted := Sub(logits, StopGradient(ReduceAndKeep(logits, ReduceMax, -1)))
	target := ReduceSum(Mul(shifted, OneHot(targets, logits.Shape().Dim(-1), logits.DType())), -1)
	return Sub(Log(ReduceSum(Exp(shifted), -1)), target)
}

// Pick returns entry index, an int32 scalar, along the first axis of x.
func Pick(x, index *Node) *Node { return Gather(x, Reshape(index, 1)) }

// Adam returns the direction of one Adam step and the two updated moments. The
// corrections are the scalars 1 − βᵗ.
func Adam(gradient, mean, square *Node, beta1, beta2 float64, correction1, correction2 *Node) (direction *Node, moments []*Node) {
	mean = Add(MulScalar(mean, beta1), MulScalar(gradient, 1-beta1))
	square = Add(MulScalar(square, beta2), MulScalar(Square(gradient), 1-beta2))
	return Div(Div(mean, correction1), AddScalar(Sqrt(Div(square, correction2)), 1e-8)), []*Node{mean, square}
}
