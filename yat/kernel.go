package yat

import (
	"math"

	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/model"
	"github.com/gomlx/gomlx/ml/model/initializer"

	"github.com/yatbox/yatbox/internal/ops"
)

// Kernel is the Yat kernel between x [..., D] and each column w of keys [D, U]:
//
//	k(x, w) = (x·w + b)² / (‖x − w‖² + ε)
//
// b and epsilon are scalars, and epsilon is positive. The result is [..., U].
// As a graph-building function it panics on shapes that don't fit.
func Kernel(x, keys, b, epsilon *Node) *Node {
	dot := ops.Product(x, keys)
	keyNorms := ExpandLeftToRank(ReduceSum(Square(keys), 0), x.Rank())
	distance := Sub(Add(ReduceAndKeep(Square(x), ReduceSum, -1), keyNorms), MulScalar(dot, 2))
	distance = MaxScalar(distance, 0) // At a key, the expansion can cancel to below zero.
	return Div(Square(Add(dot, b)), Add(distance, epsilon))
}

// FFN is the Yat feed-forward layer for any GoMLX model: Σᵤ k(x, wᵤ) vᵤ over the
// given number of slots. It maps [..., D] to [..., D], and creates its variables
// in scope, started as in the post.
func FFN(scope *model.Scope, x *Node, slots int) *Node {
	g, width := x.Graph(), x.Shape().Dim(-1)
	scope = scope.WithInitializer(initializer.RandomNormalFn(scope, 0.02))
	matrix := func(name string, rows, columns int) *Node {
		return scope.VariableWithShape(name, shapes.Make(x.DType(), rows, columns)).NodeValue(g)
	}
	positive := func(name string, start float64) *Node {
		raw := scope.VariableWithValue(name, Unsoftplus(start).values[0]).NodeValue(g)
		return Softplus(ConvertDType(raw, x.DType()))
	}
	weights := Kernel(x, matrix("keys", width, slots), positive("offset", 0.5), positive("epsilon", 1))
	return ops.Product(weights, matrix("values", slots, width))
}

// Unsoftplus returns the scalar whose softplus is the given positive value.
// The kernel's b and ε are stored so, which keeps them positive in training.
func Unsoftplus(positive float64) *Tensor {
	return Filled(float32(positive + math.Log(-math.Expm1(-positive))))
}
