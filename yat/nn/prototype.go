package nn

import (
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
)

// SphereKernel is [Kernel] with b = 0 and ε = 1 between unit vectors of the given cosine. A key that points away weighs nothing.
func SphereKernel(cosine *Node) *Node {
	distance := MaxScalar(MulScalar(OneMinus(cosine), 2), 0)
	return Div(Square(MaxScalar(cosine, 0)), OnePlus(distance))
}

func (f *Forward) fromCentre(s Store, x *Node) *Node {
	if s.Centre == nil {
		return x
	}
	return Sub(x, f.along(s.Centre, x))
}

// Skipped is what a memory's skip, which it must have, writes when it reads x.
func (m Memory) Skipped(x []float32) []float32 {
	if m.Centre != nil {
		x = vec.Minus(x, m.Centre.Values())
	}
	written := make([]float32, len(x))
	for i, entry := range x {
		vec.AddScaled(written, float64(entry), m.Skip.Row(i))
	}
	return written
}

// prototype takes the weight of the nearest key that does not fire off the others, so that none comes on with a jump.
func (f *Forward) prototype(s Store, x *Node, visit func(*Node) *Node) *Node {
	cosines := visit(f.cosines(s, x))
	next := ReduceAndKeep(Where(ops.Largest(cosines, s.K+1), cosines, Infinity(x.Graph(), x.DType(), 1)), ReduceMin, -1)
	firing := GreaterThan(cosines, MaxScalar(next, 0))
	slots := Where(firing, Sub(SphereKernel(cosines), SphereKernel(next)), ZerosLike(cosines))
	if f.Frozen {
		return Mul(cosines, StopGradient(Div(slots, Where(firing, cosines, OnesLike(cosines)))))
	}
	return slots
}
