package refit

import (
	"cmp"
	"context"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack/lapack64"

	"github.com/yatbox/yatbox/internal/linear"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A system is G·X = B for a positive definite G. Row i of gram is G's from the diagonal on.
type system struct{ gram, right [][]float32 }

// solve is Cholesky's method on square tiles, so that nearly all the work is products of one
// shape on the backend, which is many times as fast as LAPACK in Go. It destroys the system.
func (s system) solve(ctx context.Context, runtime *yat.Runtime, largestTile int) (*yat.Tensor, error) {
	count := (len(s.gram) + largestTile - 1) / largestTile
	tiles := s.tiled(count)
	products := &tileProducts{ctx: ctx, runtime: runtime}
	for k, pivot := range tiles {
		inverse, err := inverseFactor(pivot[k])
		if err := cmp.Or(products.err, err); err != nil {
			return nil, err
		}
		pivot[k] = inverse
		for j := k + 1; j <= count; j++ {
			pivot[j] = products.run(transposedTimes, inverse, pivot[j])
		}
		for i := k + 1; i < count; i++ {
			for j := i; j <= count; j++ {
				tiles[i][j] = products.run(transposedTimes, pivot[i], pivot[j], tiles[i][j])
			}
		}
	}
	var solution [][]float32
	for k, row := range slices.Backward(tiles) {
		for j := k + 1; j < count; j++ {
			row[count] = products.run(times, row[j], tiles[j][count], row[count])
		}
		row[count] = products.run(times, row[k], row[count])
		solution = append(row[count].AllRows(), solution...)
	}
	return yat.Matrix(solution[:len(s.gram)]...), products.err
}

// tiled returns the upper tiles of G, padded by the identity, with B's as the last of each row.
func (s system) tiled(count int) (tiles [][]*yat.Tensor) {
	size := (len(s.gram) + count - 1) / count
	width := len(s.right[0])
	for i := range count {
		row := make([]*yat.Tensor, count+1)
		for j := i; j < count; j++ {
			row[j] = yat.Filled(0, size, size)
		}
		row[count] = yat.Filled(0, size, width)
		for r := range size {
			at := i*size + r
			if at >= len(s.gram) {
				row[i].Row(r)[r] = 1
				continue
			}
			copied := copy(row[i].Row(r)[r:], s.gram[at])
			rest := s.gram[at][copied:]
			for _, tile := range row[i+1 : count] {
				copied = copy(tile.Row(r), rest)
				rest = rest[copied:]
			}
			copy(row[count].Row(r), s.right[at])
			s.gram[at] = nil
		}
		tiles = append(tiles, row)
	}
	return tiles
}

// inverseFactor returns U⁻¹, where UᵀU is the tile whose upper triangle is given.
func inverseFactor(tile *yat.Tensor) (*yat.Tensor, error) {
	n := tile.Rows()
	symmetric := blas64.Symmetric{N: n, Stride: n, Uplo: blas.Upper, Data: vec.Convert[float64](tile.Values())}
	factor, ok := lapack64.Potrf(symmetric)
	if !ok || !lapack64.Trtri(factor) {
		return nil, linear.ErrSingular
	}
	for i := range n {
		clear(factor.Data[i*n:][:i])
	}
	return nn.NewTensor(vec.Convert[float32](factor.Data), n, n), nil
}

// A product is a·b or aᵀ·b. Given a third matrix c, the result is c minus the product.
type product int

const (
	times product = iota
	transposedTimes
)

func (p product) build(in []*Node) []*Node {
	if p == transposedTimes {
		in[0] = Transpose(in[0], 0, 1)
	}
	result := ops.Product(in[0], in[1])
	if len(in) > 2 {
		result = Sub(in[2], result)
	}
	return []*Node{result}
}

// tileProducts keeps its first error, and after that does no work.
type tileProducts struct {
	ctx     context.Context
	runtime *yat.Runtime
	err     error
}

func (t *tileProducts) run(p product, matrices ...*yat.Tensor) *yat.Tensor {
	last := matrices[len(matrices)-1]
	t.err = cmp.Or(t.err, t.ctx.Err())
	if t.err != nil {
		return last
	}
	out, err := t.runtime.Compute(p, p.build, matrices...)
	if err != nil {
		t.err = err
		return last
	}
	return out[0]
}
