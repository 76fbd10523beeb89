package ops

import (
	"math"

	"github.com/gomlx/compute"
	. "github.com/gomlx/gomlx/core/graph"
)

// Top returns the k largest entries in each row of x [N, W], from the largest down, and their int32 indices.
func Top(x *Node, k int) (values, indices *Node) {
	x = StopGradient(x)
	rows, width := x.Shape().Dim(0), x.Shape().Dim(1)
	size := int(math.Sqrt(float64(width / k)))
	if size < 4 || x.Graph().Backend().Capabilities().Operations[compute.OpTypeFusedTopK] {
		return TopK(x, k, -1)
	}
	// XLA's TopK sorts every row in full. The k largest lie in the k blocks whose maxima are largest, so only
	// the maxima and those blocks need sorting.
	blocks := (width + size - 1) / size
	lowest := Infinity(x.Graph(), x.DType(), -1)
	inBlocks := Reshape(Pad(x, lowest, PadAxis{}, PadAxis{End: blocks*size - width}), rows, blocks, size)
	_, best := TopK(ReduceMax(inBlocks, -1), k, -1)
	values, within := TopK(Reshape(PickInRows(inBlocks, best), rows, -1), k, -1)
	block := PickInRows(best, DivScalar(within, size))
	return values, Add(MulScalar(block, size), ModScalar(within, size))
}

// Largest marks the k largest entries along the last axis, and any that tie with the least of them.
func Largest(x *Node, k int) *Node {
	x = StopGradient(x)
	g := x.Graph()
	if g.Backend().Capabilities().Operations[compute.OpTypeFusedTopK] {
		top, _ := TopK(x, k, -1)
		return GreaterOrEqual(x, ReduceAndKeep(top, ReduceMin, -1))
	}
	// XLA's TopK sorts every row in full. Stepping down from the maximum is far quicker.
	least := repeat(x, ReduceAndKeep(x, ReduceMax, -1),
		func(steps, _, _ *Node) *Node { return LessThan(steps, ConstAs(steps, k-1)) },
		func(least, x *Node) *Node {
			return ReduceAndKeep(Where(LessThan(x, least), x, Infinity(x.Graph(), x.DType(), -1)), ReduceMax, -1)
		})
	// A step passes all the entries that tie, so it can go too far.
	tooLow := func(least, x *Node) *Node {
		above := ReduceAndKeep(ConvertDType(GreaterThan(x, least), x.DType()), ReduceSum, -1)
		return GreaterOrEqual(above, ConstAs(above, k))
	}
	least = repeat(x, least,
		func(_, least, x *Node) *Node { return LogicalAny(tooLow(least, x)) },
		func(least, x *Node) *Node {
			above := Where(GreaterThan(x, least), x, Infinity(x.Graph(), x.DType(), 1))
			return Where(tooLow(least, x), ReduceAndKeep(above, ReduceMin, -1), least)
		})
	return GreaterOrEqual(x, least)
}

// repeat moves a threshold on x for as long as more is true.
func repeat(x, start *Node, more func(steps, threshold, x *Node) *Node, move func(threshold, x *Node) *Node) *Node {
	g := x.Graph()
	zero := Const(g, int32(0))
	parameters := func(g *Graph) (*Node, *Node, *Node) {
		steps := Parameter(g, "steps", zero.Shape())
		return steps, Parameter(g, "threshold", start.Shape()), Parameter(g, "x", x.Shape())
	}
	condition := NewClosure(g, func(g *Graph) []*Node { return []*Node{more(parameters(g))} })
	body := NewClosure(g, func(g *Graph) []*Node {
		steps, threshold, x := parameters(g)
		return []*Node{OnePlus(steps), move(threshold, x), x}
	})
	return StopGradient(While(condition, body, zero, start, x)[1])
}
