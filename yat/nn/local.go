package nn

import (
	"slices"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
)

// withinReach returns the squared distance from x to each key, and 1 where that is under the key's
// threshold, else 0. It works in float64, as those distances are far below float32's error in the expansion.
func (f *Forward) withinReach(s Store, x *Node) (distance, within *Node) {
	wide := func(n *Node) *Node { return ConvertDType(StopGradient(n), dtypes.Float64) }
	likeSlots := func(n *Node) *Node {
		shape := append(slices.Clone(x.Shape().Dimensions[:x.Rank()-1]), -1)
		return StopGradient(Reshape(ConvertDType(n, x.DType()), shape...))
	}
	rows := wide(Reshape(x, -1, x.Shape().Dim(-1)))
	keys := wide(f.node(s.Keys))
	squares := Add(ReduceAndKeep(Square(rows), ReduceSum, 1), ReduceAndKeep(Square(keys), ReduceSum, 0))
	distance = Sub(squares, MulScalar(MatMul(rows, keys), 2))
	return likeSlots(distance), likeSlots(LessThan(distance, InsertAxes(wide(f.node(s.Threshold)), 0)))
}
