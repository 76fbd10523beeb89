// Package ops holds graph operations that GoMLX lacks, or has in a slower form.
package ops

import (
	"math"
	"strconv"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
)

// Sum adds term to a running total that starts as nil.
func Sum(total, term *Node) *Node {
	if total == nil {
		return term
	}
	return Add(total, term)
}

// SumOver adds up the float32 terms, of some shapes, that each int32 index below count gives. It is a loop, so the
// program holds the terms' graph and its memory only once.
func SumOver(count int, sizes [][]int, g *Graph, terms func(index *Node) []*Node) []*Node {
	state := []*Node{Const(g, int32(0))}
	if count == 1 {
		return terms(state[0])
	}
	for _, size := range sizes {
		state = append(state, Zeros(g, shapes.Make(dtypes.Float32, size...)))
	}
	parameters := func(g *Graph) (all []*Node) {
		for i, node := range state {
			all = append(all, Parameter(g, "sum"+strconv.Itoa(i), node.Shape()))
		}
		return all
	}
	more := NewClosure(g, func(g *Graph) []*Node {
		return []*Node{LessThan(parameters(g)[0], Const(g, int32(count)))}
	})
	next := NewClosure(g, func(g *Graph) []*Node {
		sums := parameters(g)
		for i, term := range terms(sums[0]) {
			sums[1+i] = Add(sums[1+i], term)
		}
		sums[0] = OnePlus(sums[0])
		return sums
	})
	return While(more, next, state...)[1:]
}

// NormalCDF is Φ(x), so that GELU is x·Φ(x).
func NormalCDF(x *Node) *Node { return MulScalar(OnePlus(Erf(MulScalar(x, 1/math.Sqrt2))), 0.5) }

// TanhNormalCDF is GPT-2's approximation of [NormalCDF]. The Go backend's fused
// GELU of this form has a wrong gradient in compute v0.1.47.
func TanhNormalCDF(x *Node) *Node {
	inner := Mul(x, AddScalar(MulScalar(Square(x), 0.044715), 1))
	return MulScalar(OnePlus(Tanh(MulScalar(inner, math.Sqrt(2/math.Pi)))), 0.5)
}

// SoftCap is limit·tanh(x/limit), which is near x for a small x.
func SoftCap(x *Node, limit float64) *Node { return MulScalar(Tanh(DivScalar(x, limit)), limit) }

// SwapLeading exchanges the first two axes of x [A, B, C]. The Go backend has a fast path only for four axes.
func SwapLeading(x *Node) *Node { return Squeeze(Transpose(InsertAxes(x, 0), 1, 2), 0) }

// RowsAt returns the rows of x [T, ...] at some int32 indices.
func RowsAt(x, indices *Node) *Node { return Gather(x, InsertAxes(indices, -1)) }

// PickInRows takes from h [B or 1, T, ...] the entries at int32 indices [B, K] of each row, and returns [B, K, ...].
func PickInRows(h, indices *Node) *Node {
	indices = InsertAxes(indices, -1)
	if h.Shape().Dim(0) == 1 {
		return Gather(Squeeze(h, 0), indices)
	}
	return Gather(h, Concatenate([]*Node{IotaLike(indices, 0), indices}, -1))
}

// AddInRows returns h [B, S, W] with an entry of [B, 1, W] added at an int32 index [B, 1] of each row.
// If h is donated, this happens in place.
func AddInRows(h, entries, indices *Node) *Node {
	places := Concatenate([]*Node{IotaLike(indices, 0), indices}, 1)
	return ScatterSum(h, places, Squeeze(entries, 1), true, true)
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
func Adam(gradient, mean, square *Node, beta1, beta2 float64, correction1, correction2 *Node) (*Node, []*Node) {
	mean = Add(MulScalar(mean, beta1), MulScalar(gradient, 1-beta1))
	square = Add(MulScalar(square, beta2), MulScalar(Square(gradient), 1-beta2))
	return Div(Div(mean, correction1), AddScalar(Sqrt(Div(square, correction2)), 1e-8)), []*Node{mean, square}
}
