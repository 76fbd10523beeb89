package circuit

import (
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat"
)

// A productProgram multiplies rows by some columns of a weight, or by its transpose.
type productProgram struct {
	from, to   int
	transposed bool
}

func (p productProgram) build(in []*graph.Node) []*graph.Node {
	if p.transposed {
		return []*graph.Node{graph.Einsum("id,jd->ij", in[0], in[1])}
	}
	return []*graph.Node{ops.Product(in[0], graph.SliceAxis(in[1], 1, graph.AxisRange(p.from, p.to)))}
}

// product multiplies each row by the columns of a weight from one index up to another.
func product(model *yat.Model, rows [][]float32, weight *yat.Tensor, from, to int) ([][]float32, error) {
	return productProgram{from: from, to: to}.run(model, rows, weight)
}

// innerProducts takes each row's inner product with each row of a weight.
func innerProducts(model *yat.Model, rows [][]float32, weight *yat.Tensor) ([][]float32, error) {
	return productProgram{transposed: true}.run(model, rows, weight)
}

// run works in blocks of few heights, since each shape costs a compilation.
func (p productProgram) run(model *yat.Model, rows [][]float32, weight *yat.Tensor) (results [][]float32, err error) {
	heights := []int{16, 64, 160}
	runtime, err := model.Runtime()
	if err != nil {
		return nil, err
	}
	for some := range slices.Chunk(rows, slices.Max(heights)) {
		fitting, _ := slices.BinarySearch(heights, len(some))
		block := yat.Filled(0, heights[fitting], len(some[0]))
		for i, row := range some {
			copy(block.Row(i), row)
		}
		outputs, err := runtime.Compute(p, p.build, block, weight)
		if err != nil {
			return nil, err
		}
		results = append(results, rowsOf(outputs[0], 0, outputs[0].Shape()[1])[:len(some)]...)
	}
	return results, nil
}

// rowsOf returns each row of a matrix, from one column up to another.
func rowsOf(matrix *yat.Tensor, from, to int) [][]float32 {
	rows := make([][]float32, matrix.Rows())
	for i := range rows {
		rows[i] = matrix.Row(i)[from:to]
	}
	return rows
}
