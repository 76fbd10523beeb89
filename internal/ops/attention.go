package ops

import (
	"math"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
)

// CausalAttention lets each position attend to itself and those before it.
// Queries, keys, values and the result are [B, T, H, D/H].
func CausalAttention(q, k, v *Node) *Node {
	return Attention(q, k, v, Iota(q.Graph(), shapes.Make(dtypes.Int32, 1, q.Shape().Dim(1)), 1))
}

// Attention lets the queries at int32 positions [B or 1, Q] attend to the keys up to there.
//
// The scores are the largest arrays of a training step. So the softmax is
// normalised after the product with the values, and the gradient is written out
// so that only the small factors are ever transposed.
func Attention(q, k, v, positions *Node) *Node {
	shape := shapes.Make(dtypes.Int32, positions.Shape().Dim(0), 1, q.Shape().Dim(1), k.Shape().Dim(1))
	future := GreaterThan(Iota(q.Graph(), shape, 3), InsertAxes(positions, 1, -1))
	mask := MulScalar(ConvertDType(future, q.DType()), -1e30)
	q = MulScalar(q, 1/math.Sqrt(float64(q.Shape().Dim(-1))))

	return byHead(withGradient(func(inputs []*Node) (*Node, backward) {
		q, k, v := inputs[0], inputs[1], inputs[2] // [B, H, T, D/H]
		scores := Add(timesFlipped(q, k), mask)
		weights := Exp(Sub(scores, ReduceAndKeep(scores, ReduceMax, -1)))
		total := ReduceAndKeep(weights, ReduceSum, -1)
		out := Div(times(weights, v), total)
		return out, func(slope *Node) []*Node {
			slope = Div(slope, total)
			dScores := Mul(weights, Sub(timesFlipped(slope, v), ReduceAndKeep(Mul(slope, out), ReduceSum, -1)))
			return []*Node{times(dScores, k), flip(times(flip(q), dScores)), flip(times(flip(slope), weights))}
		}
	}, byHead(q), byHead(k), byHead(v)))
}

func byHead(x *Node) *Node          { return Transpose(x, 1, 2) }
func flip(x *Node) *Node            { return Transpose(x, 2, 3) }
func times(a, b *Node) *Node        { return Einsum("bhij,bhjk->bhik", a, b) }
func timesFlipped(a, b *Node) *Node { return Einsum("bhij,bhkj->bhik", a, b) }
