package nn

import (
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
)

// nearest fires the one slot whose unit key is nearest in angle, if it is near enough.
func (f *Forward) nearest(s Store, x *Node, visit func(*Node) *Node) *Node {
	x = Sub(x, f.along(s.Centre, x))
	x = Mul(x, f.freeze(Rsqrt(AddScalar(ReduceAndKeep(Square(x), ReduceSum, -1), 1e-12))))
	cosines := visit(ops.Product(x, f.Nodes[s.Keys]))
	seen := StopGradient(cosines)
	firing := And(GreaterOrEqual(seen, ReduceAndKeep(seen, ReduceMax, -1)), GreaterThan(seen, f.along(s.Threshold, seen)))
	slots := ConvertDType(firing, x.DType())
	if f.Frozen { // A step has no gradient, so the linear copy scales the cosine to 1.
		return Mul(cosines, StopGradient(Div(slots, Where(firing, seen, OnesLike(seen)))))
	}
	return slots
}
