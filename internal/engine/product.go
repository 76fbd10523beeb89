package engine

import (
	"context"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Product says what rows are multiplied by: a matrix, its transpose, or its columns From one index up To another.
type Product struct {
	Transposed bool
	From, To   int
}

// Width is that of the result.
func (p Product) Width(matrix *nn.Tensor) int {
	switch {
	case p.Transposed:
		return matrix.Rows()
	case p.To > 0:
		return p.To - p.From
	}
	return matrix.Shape()[1]
}

// Build takes the matrix, and then the rows.
func (p Product) Build(in *ops.Inputs) []*graph.Node {
	matrix, rows := in.Operand(), in.Next()
	switch {
	case p.Transposed:
		return []*graph.Node{matrix.Dots(rows)}
	case p.To > 0:
		return []*graph.Node{ops.Product(rows, graph.SliceAxis(matrix.Node(), 1, graph.AxisRange(p.From, p.To)))}
	}
	return []*graph.Node{matrix.Affine(rows, nil)}
}

// Multiply multiplies rows by a matrix. It works in blocks of few heights, since each shape costs a compilation.
func (r *Runtime) Multiply(ctx context.Context, rows, matrix *nn.Tensor, p Product) (*nn.Tensor, error) {
	if p.To > 0 && !p.Transposed && matrix.Stored().Transposed {
		// The columns are stored apart, so the rest need not be widened.
		matrix = nn.FromStored(matrix.Stored().Slice(p.From, p.To), matrix.Rows(), p.To-p.From)
		p = Product{}
	}
	heights := []int{16, 64, 160}
	most, width := slices.Max(heights), rows.Shape()[1]
	products := make([]*nn.Tensor, (rows.Rows()+most-1)/most)
	err := r.Device.Each(ctx, len(products), func(i int) error {
		some := rows.Slice(i*most, min((i+1)*most, rows.Rows()))
		fitting, _ := slices.BinarySearch(heights, some.Rows())
		c, g := r.newCall(), r.newGatherer()
		defer c.release()
		defer g.release()
		c.tensors(matrix)
		c.own(g.gather([]placement{{0, some}}, width, heights[fitting], width))
		product := c.one(p)
		if product.Err() == nil {
			products[i] = r.newResult(product).published().rows(0, some.Rows())
		}
		return product.Err()
	})
	if err != nil {
		return nil, err
	}
	return nn.Stacked(products...), nil
}
