package engine

import (
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"cmp"
	"context"
	"slices"

	"github.com/gomlx/gomlx/core/graph"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Product says what rows are multiplied by: a matrix, or its transpose, or its columns From one index up To another.
type Product struct {
	Transposed bool
	From, To   int
	// Once lets a small transposed product be done on the host, sooner than XLA could compile it.
	Once bool
}

// Width is that of the result.
func (p Product) Width(matrix *nn.Tensor) int {
	if p.Transposed {
		return matrix.Rows()
	}
	return cmp.Or(p.To, matrix.Shape()[1]) - p.From
}

// Build takes the matrix, and then the rows.
func (p Product) Build(in []*graph.Node) []*graph.Node {
	if p.Transposed {
		return []*graph.Node{ops.Dots(in[1], in[0])}
	}
	if p.To > 0 {
		in[0] = graph.SliceAxis(in[0], 1, graph.AxisRange(p.From, p.To))
	}
	return []*graph.Node{ops.Product(in[1], in[0])}
}

// Multiply works in blocks of few heights, since each shape costs a compilation.
func (r *Runtime) Multiply(ctx context.Context, rows [][]float32, matrix *nn.Tensor, p Product) ([][]float32, error) {
	const mostOnHost = 500e6
	if p.Once && p.Transposed && r.Device.Kind != backend.Go && matrix.Widened() && len(rows) > 0 && len(rows)*matrix.Size() < mostOnHost {
		product := nn.Filled(0, len(rows), matrix.Rows())
		blas32.Gemm(blas.NoTrans, blas.Trans, 1, vec.Matrix(slices.Concat(rows...), len(rows)), vec.Matrix(matrix.Values(), matrix.Rows()), 0, vec.Matrix(product.Values(), len(rows)))
		return product.AllRows(), ctx.Err()
	}
	if p.To > 0 && !p.Transposed && matrix.Stored().Transposed { // The columns are stored apart, so the rest need not be widened.
		matrix, p = nn.FromStored(matrix.Stored().Slice(p.From, p.To), matrix.Rows(), p.To-p.From), Product{}
	}
	heights, results := []int{16, 64, 160}, make([][]float32, len(rows))
	most := slices.Max(heights)
	return results, r.Device.Each(ctx, (len(rows)+most-1)/most, func(i int) error {
		some, c := rows[i*most:min((i+1)*most, len(rows))], &call{runtime: r}
		defer c.release()
		fitting, _ := slices.BinarySearch(heights, len(some))
		c.weights(matrix)
		c.own(r.Device.Share(padTo(slices.Concat(some...), heights[fitting]*len(some[0])), heights[fitting], len(some[0])))
		outputs, err := download(c.run(p))
		if err == nil {
			copy(results[i*most:], outputs[0].AllRows()[:len(some)])
		}
		return err
	})
}
