package nn

import (
	"slices"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
)

// withinReach is 1 for each key whose squared distance from x is under its
// threshold, and else 0. Those distances are far below float32's error in the expansion.
func (f *Forward) withinReach(s Store, x *Node) *Node {
	wide := func(n *Node) *Node { return ConvertDType(StopGradient(n), dtypes.Float64) }
	rows, keys := wide(Reshape(x, -1, x.Shape().Dim(-1))), wide(f.Nodes[s.Keys])
	distance := Sub(Add(ReduceAndKeep(Square(rows), ReduceSum, 1), ReduceAndKeep(Square(keys), ReduceSum, 0)), MulScalar(MatMul(rows, keys), 2))
	within := ConvertDType(LessThan(distance, InsertAxes(wide(f.Nodes[s.Threshold]), 0)), x.DType())
	return StopGradient(Reshape(within, append(slices.Clone(x.Shape().Dimensions[:x.Rank()-1]), -1)...))
}
