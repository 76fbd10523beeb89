package ops

import (
	"math"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
)

// A Stretch is keys and values, each [B, G, S, E], at int32 positions [B or 1, S].
type Stretch struct{ Keys, Values, Positions *Node }

// Attention lets queries [B, T, H, E], at int32 positions [B or 1, T], attend to
// the keys up to there. The result has the queries' shape.
//
// The scores are the largest arrays of a training step. So the softmax is
// normalised after the product with the values, and the gradient is written out
// so that only the small factors are ever transposed.
func Attention(q, positions *Node, seen Stretch) *Node {
	grouped, mask := groupedQueries(q, seen), causalMask(q, positions, seen)
	mixed := withGradient(func(inputs []*Node) (*Node, backward) {
		q, k, v := inputs[0], inputs[1], inputs[2]
		scores := Add(timesFlipped(q, k), mask)
		weights := Exp(Sub(scores, ReduceAndKeep(scores, ReduceMax, -1)))
		total := ReduceAndKeep(weights, ReduceSum, -1)
		out := Div(times(weights, v), total)
		return out, func(gradient *Node) []*Node {
			gradient = Div(gradient, total)
			dScores := Mul(weights, Sub(timesFlipped(gradient, v), ReduceAndKeep(Mul(gradient, out), ReduceSum, -1)))
			return []*Node{times(dScores, k), flip(times(flip(q), dScores)), flip(times(flip(gradient), weights))}
		}
	}, grouped, seen.Keys, seen.Values)
	return Transpose(regrouped(mixed, q.Shape().Dim(2)), 1, 2)
}

// Pattern is the first half of [Attention], over stretches end to end: [B, H, T, S].
func Pattern(q, positions *Node, seen []Stretch) *Node {
	var scores []*Node
	for _, stretch := range seen {
		scores = append(scores, Add(timesFlipped(groupedQueries(q, stretch), stretch.Keys), causalMask(q, positions, stretch)))
	}
	return regrouped(Softmax(Concatenate(scores, -1), -1), q.Shape().Dim(2))
}

// Mixture is the second half of [Attention].
func Mixture(pattern *Node, seen []Stretch) (mixed *Node) {
	grouped, from := regrouped(pattern, seen[0].Values.Shape().Dim(1)), 0
	for _, stretch := range seen {
		to := from + stretch.Values.Shape().Dim(2)
		mixed, from = Sum(mixed, times(SliceAxis(grouped, -1, AxisRange(from, to)), stretch.Values)), to
	}
	return Transpose(regrouped(mixed, pattern.Shape().Dim(1)), 1, 2)
}

// groupedQueries stacks the scaled queries of the heads that share keys, so that no key is repeated.
func groupedQueries(q *Node, seen Stretch) *Node {
	return regrouped(Transpose(MulScalar(q, 1/math.Sqrt(float64(q.Shape().Dim(-1)))), 1, 2), seen.Keys.Shape().Dim(1))
}

func regrouped(x *Node, groups int) *Node {
	return Reshape(x, x.Shape().Dim(0), groups, -1, x.Shape().Dim(3))
}

// causalMask is what to add to the grouped queries' scores.
func causalMask(q, positions *Node, seen Stretch) *Node {
	rows, sharing := max(positions.Shape().Dim(0), seen.Positions.Shape().Dim(0)), q.Shape().Dim(2)/seen.Keys.Shape().Dim(1)
	shape := shapes.Make(dtypes.Int32, rows, sharing, positions.Shape().Dim(1), seen.Positions.Shape().Dim(1))
	future := GreaterThan(BroadcastToShape(InsertAxes(seen.Positions, 1, 1), shape), InsertAxes(positions, 1, -1))
	return regrouped(MulScalar(ConvertDType(future, q.DType()), -1e30), 1)
}

func flip(x *Node) *Node            { return Transpose(x, 2, 3) }
func times(a, b *Node) *Node        { return Einsum("bhij,bhjk->bhik", a, b) }
func timesFlipped(a, b *Node) *Node { return Einsum("bhij,bhkj->bhik", a, b) }
