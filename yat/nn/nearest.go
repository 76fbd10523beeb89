package nn

import (
	. "github.com/gomlx/gomlx/core/graph"
)

// cosines returns the cosine of x − Centre with each key. The keys have length 1.
func (f *Forward) cosines(s Store, x *Node) *Node {
	x = f.fromCentre(s, x)
	inverseLength := Rsqrt(AddScalar(ReduceAndKeep(Square(x), ReduceSum, -1), 1e-12))
	return f.Linear(Linear{Weight: s.Keys}, Mul(x, f.freeze(inverseLength)))
}

// nearest fires the one slot whose unit key is nearest in angle, if it is near enough.
func (f *Forward) nearest(s Store, x *Node, visit func(*Node) *Node) *Node {
	cosines := visit(f.cosines(s, x))
	seen := StopGradient(cosines)
	isNearest := GreaterOrEqual(seen, ReduceAndKeep(seen, ReduceMax, -1))
	firing := And(isNearest, GreaterThan(seen, f.along(s.Threshold, seen)))
	slots := ConvertDType(firing, x.DType())
	if f.Frozen { // A step has no gradient, so the linear copy scales the cosine to 1.
		return Mul(cosines, StopGradient(Div(slots, Where(firing, seen, OnesLike(seen)))))
	}
	return slots
}
