// Package linear solves positive definite systems whose matrices are float32 tensors.
package linear

import (
	"errors"

	"gonum.org/v1/gonum/mat"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Dense widens a matrix.
func Dense(t *yat.Tensor) *mat.Dense {
	return mat.NewDense(t.Shape()[0], t.Shape()[1], vec.Convert[float64](t.Values()))
}

// Tensor narrows a matrix.
func Tensor(m mat.Matrix) *yat.Tensor {
	raw := mat.DenseCopyOf(m).RawMatrix()
	return nn.NewTensor(vec.Convert[float32](raw.Data), raw.Rows, raw.Cols)
}

// ErrSingular says that a system has no stable solution.
var ErrSingular = errors.New("the system is singular")

// Solve returns x such that a·x = b.
func Solve(a mat.Symmetric, b *yat.Tensor) (*yat.Tensor, error) {
	var factor mat.Cholesky
	var x mat.Dense
	if !factor.Factorize(a) || factor.SolveTo(&x, Dense(b)) != nil {
		return nil, ErrSingular
	}
	return Tensor(&x), nil
}
