package linear

import (
	"context"

	. "github.com/gomlx/gomlx/core/graph"
	"gonum.org/v1/gonum/mat"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// InverseFactor returns the upper triangular W for which WWᵀ is the inverse of a symmetric, positive definite matrix.
//
// It halves the matrix until the blocks are small. Only those come to the host, and the rest is matrix products on the
// model's device, which are many times faster than a factorisation in Go.
func InverseFactor(ctx context.Context, model *yat.Model, matrix *yat.Tensor) (*yat.Tensor, error) {
	const small = 128
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if matrix.Rows() <= small {
		return inverseFactorOnHost(matrix)
	}
	blocks, err := yat.Compute(model, "the blocks of a matrix", quarters, matrix)
	if err != nil {
		return nil, err
	}
	upper, err := InverseFactor(ctx, model, blocks[0])
	if err != nil {
		return nil, err
	}
	rest, err := yat.Compute(model, "a Schur complement", schurComplement, upper, blocks[1], blocks[2])
	if err != nil {
		return nil, err
	}
	lower, err := InverseFactor(ctx, model, rest[0])
	if err != nil {
		return nil, err
	}
	whole, err := yat.Compute(model, "a factor from its blocks", joinFactors, upper, rest[1], lower)
	if err != nil {
		return nil, err
	}
	return whole[0], nil
}

// quarters cuts a symmetric matrix into A, B and D, where it is [[A, B], [Bᵀ, D]].
func quarters(in []*Node) []*Node {
	half := in[0].Shape().Dim(0) / 2
	first, second := AxisRange(0, half), AxisRange(half)
	return []*Node{Slice(in[0], first, first), Slice(in[0], first, second), Slice(in[0], second, second)}
}

// schurComplement takes A's factor W, B and D. With R = WᵀB, it returns D − RᵀR and R.
func schurComplement(in []*Node) []*Node {
	r := ops.Product(Transpose(in[0], 0, 1), in[1])
	return []*Node{Sub(in[2], ops.Product(Transpose(r, 0, 1), r)), r}
}

// joinFactors takes A's factor, R and the complement's factor.
func joinFactors(in []*Node) []*Node {
	upper, lower := in[0], in[2]
	corner := Neg(ops.Product(upper, ops.Product(in[1], lower)))
	zeros := ZerosLike(Transpose(corner, 0, 1))
	top, bottom := Concatenate([]*Node{upper, corner}, 1), Concatenate([]*Node{zeros, lower}, 1)
	return []*Node{Concatenate([]*Node{top, bottom}, 0)}
}

func inverseFactorOnHost(matrix *yat.Tensor) (*yat.Tensor, error) {
	n := matrix.Rows()
	var cholesky mat.Cholesky
	var inverse mat.TriDense
	if !cholesky.Factorize(mat.NewSymDense(n, vec.Convert[float64](matrix.Values()))) {
		return nil, ErrSingular
	}
	if err := inverse.InverseTri(cholesky.RawU()); err != nil {
		return nil, ErrSingular
	}
	return Tensor(&inverse), nil
}
