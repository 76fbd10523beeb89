package circuit

import (
	"math/bits"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A graph's programs are told about layers, positions and nodes by small tables of numbers, and not by their shapes or
// their keys. So one compiled program serves every layer and every prompt of about one length.

// none stands for an index that is absent.
const none = -1

func isNone(index *graph.Node) *graph.Node { return graph.LessThan(index, graph.ZerosLike(index)) }

// numbers returns some indices as a vector.
func numbers(indices ...int) *yat.Tensor {
	values := make([]float32, len(indices))
	for i, index := range indices {
		values[i] = float32(index)
	}
	return nn.NewTensor(values, len(values))
}

// integers takes a vector of [numbers] apart into int32 scalars, or a matrix of them into its columns.
func integers(table *graph.Node) []*graph.Node {
	columns := graph.Split(graph.ConvertDType(table, dtypes.Int32), -1, table.Shape().Dim(-1))
	for i, column := range columns {
		columns[i] = graph.Squeeze(column, -1)
	}
	return columns
}

// countTo returns the int32 numbers [count] from 0, in the graph of a node.
func countTo(in *graph.Node, count int) *graph.Node {
	return graph.Iota(in.Graph(), shapes.Make(dtypes.Int32, count), 0)
}

func zeros(in *graph.Node, shape ...int) *graph.Node {
	return graph.Zeros(in.Graph(), shapes.Make(dtypes.Float32, shape...))
}

// addedAt returns a matrix with some rows added at their int32 indices.
func addedAt(matrix, indices, rows *graph.Node) *graph.Node {
	return graph.ScatterSum(matrix, graph.InsertAxes(indices, -1), rows, false, false)
}

// column returns a vector of numbers or of truths as floats [N, 1].
func column(x *graph.Node) *graph.Node { return graph.InsertAxes(floats32(x), -1) }

func floats32(x *graph.Node) *graph.Node { return graph.ConvertDType(x, dtypes.Float32) }

// powerOfTwo is the least one that is n or more.
func powerOfTwo(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }
