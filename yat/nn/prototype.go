package nn

import (
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
)

// SphereKernel is [Kernel] with b = 0 and ε = 1 between unit vectors of the given cosine.
// It is 0 where the cosine is negative.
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

// Skipped returns what a memory's skip writes when it reads x. The memory must have a skip.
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

// prototype fires the K nearest keys. It subtracts the weight of the next nearest key from each of theirs,
// so that a slot's activation rises from 0 without a jump.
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
