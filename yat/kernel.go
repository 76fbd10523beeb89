package yat

import (
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/model"
	"github.com/gomlx/gomlx/ml/model/initializer"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// Kernel is the Yat kernel between x [..., D] and each column w of keys [D, U]:
//
//	k(x, w) = (x·w + b)² / (‖x − w‖² + ε)
//
// b and epsilon are scalars, and epsilon is positive. The result is [..., U].
// As a graph-building function it panics on shapes that don't fit.
func Kernel(x, keys, b, epsilon *graph.Node) *graph.Node { return nn.Kernel(x, keys, b, epsilon) }

// FFN is the Yat feed-forward layer for any GoMLX model: Σᵤ k(x, wᵤ) vᵤ over the
// given number of slots. It maps [..., D] to [..., D], and creates its variables
// in scope, started as in the post.
func FFN(scope *model.Scope, x *graph.Node, slots int) *graph.Node {
	g, width := x.Graph(), x.Shape().Dim(-1)
	scope = scope.WithInitializer(initializer.RandomNormalFn(scope, 0.02))
	matrix := func(name string, rows, columns int) *graph.Node {
		return scope.VariableWithShape(name, shapes.Make(x.DType(), rows, columns)).NodeValue(g)
	}
	positive := func(name string, start float64) *graph.Node {
		raw := scope.VariableWithValue(name, nn.Unsoftplus(start).Values()[0]).NodeValue(g)
		return graph.Softplus(graph.ConvertDType(raw, x.DType()))
	}
	weights := Kernel(x, matrix("keys", width, slots), positive("offset", 0.5), positive("epsilon", 1))
	return ops.Product(weights, matrix("values", slots, width))
}
