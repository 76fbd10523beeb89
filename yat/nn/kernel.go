package nn

import (
	"math"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
)

// Kernel is the Yat kernel between x [..., D] and each column w of keys [D, U]:
//
//	k(x, w) = (x·w + b)² / (‖x − w‖² + ε)
//
// b and epsilon are scalars, and epsilon is positive. The result is [..., U].
func Kernel(x, keys, b, epsilon *Node) *Node {
	score, distance := kernelParts(x, ops.Plain(keys), b, epsilon)
	return Div(Square(score), distance)
}

// kernelParts returns x·w + b and ‖x − w‖² + ε. The distance's three terms cancel near a key. So where x and w are
// rounded, all three see the same rounding, and stay in float32.
func kernelParts(x *Node, matrix ops.Operand, b, epsilon *Node) (score, distance *Node) {
	x, keys := matrix.Rounded(x)
	dot := matrix.WideProduct(x, keys)
	keyNorms := ExpandLeftToRank(ReduceSum(Square(keys), 0), x.Rank())
	distance = Sub(Add(ReduceAndKeep(Square(x), ReduceSum, -1), keyNorms), MulScalar(dot, 2))
	distance = MaxScalar(distance, 0) // At a key, the expansion can cancel to below zero.
	return Add(dot, b), Add(distance, epsilon)
}

// Unsoftplus returns the scalar whose softplus is the given positive value.
// The kernel's b and ε are stored so, which keeps them positive in training.
func Unsoftplus(positive float64) *Tensor {
	return Filled(float32(positive + math.Log(-math.Expm1(-positive))))
}
