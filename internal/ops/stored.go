package ops

import (
	"sync"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"
	"golang.org/x/sys/cpu"

	"github.com/yatbox/yatbox/internal/stored"
)

// A Rounding is how far a product may round what it multiplies a stored matrix by.
type Rounding uint8

const (
	// Exact keeps float32.
	Exact Rounding = iota
	// Fine is for packed parts. It keeps 8 bits if they are quantized, and otherwise 16 or more.
	Fine
	// Rough keeps bfloat16's 8 bits where that is faster, also of a gradient, as mixed-precision training does.
	Rough
)

// A Stored is a [stored.Matrix] in a graph: a node for each part's rows, and its type.
type Stored struct {
	Parts      []*Node
	Types      []stored.Type
	Transposed bool
	// Packed parts are constants that the backend has laid out for its fastest kernels. They are multiplied in one way only.
	Packed   bool
	Rounding Rounding
	// Outputs, unless zero, is the range of packed rows that the matrix is.
	Outputs [2]int
}

var behind sync.Map // from what Widened returns to its Stored

// Widened returns the float32 matrix that s stands for. It is right for any use, but until
// forget is called, [Affine] and [Dots] go behind it to the parts, and it is then never computed.
func (s Stored) Widened() (w *Node, forget func()) {
	parts := make([]*Node, len(s.Parts))
	for i, part := range s.Parts {
		parts[i] = s.Types[i].Decoded(part)
	}
	if w = s.narrowed(Concatenate(parts, 0), 0); s.Transposed {
		w = Transpose(w, 0, 1)
	}
	behind.Store(w, s)
	return w, func() { behind.Delete(w) }
}

func (s Stored) narrowed(x *Node, axis int) *Node {
	if s.Outputs == [2]int{} {
		return x
	}
	return SliceAxis(x, axis, AxisRange(s.Outputs[0], s.Outputs[1]))
}

func storedBehind(w *Node) (Stored, bool) {
	found, _ := behind.Load(w)
	s, ok := found.(Stored)
	return s, ok
}

// times gives the inner products of x [..., K] along the stored rows, or else the rows' sum with x as their weights.
func (s Stored) times(x *Node, along bool) (y *Node) {
	var sides []*Node
	from := 0
	for i, part := range s.Parts {
		if along {
			sides = append(sides, s.partTimes(i, x, 1))
			continue
		}
		to := from + part.Shape().Dim(0)
		y, from = Sum(y, s.partTimes(i, SliceAxis(x, -1, AxisRange(from, to)), 0)), to
	}
	if along {
		return s.narrowed(Concatenate(sides, -1), -1)
	}
	return y
}

// partTimes contracts x with an axis of a part.
func (s Stored) partTimes(i int, x *Node, axis int) *Node {
	part, kind, pieces := s.Parts[i], s.Types[i], exact
	switch {
	case kind.Quantized() && axis == 1:
		return nn.QuantizedDense(x, part, nil, QuantizedDenseConfig{
			WeightQuantization: kind.Quantization(), WeightLayout: compute.DenseLayoutOutputsInput, QuantizedMatmul: s.Rounding == Fine,
		})
	case kind == stored.F32:
		return DotGeneral(x, []int{x.Rank() - 1}, nil, part, []int{axis}, nil)
	case s.Rounding == Rough && Fuses(x) && multipliesNatively(kind):
		pieces = 1
	case kind.Quantized() || !s.Packed && (!Fuses(x) || !PiecesPay(kind, x.Shape().Size()/x.Shape().Dim(-1), part.Shape().Size() > tooLargeToWiden)):
		return DotGeneral(x, []int{x.Rank() - 1}, nil, kind.Decoded(part), []int{axis}, nil)
	case s.Rounding == Fine:
		return inPieces(x, part, axis, 2)
	case s.Packed:
		return inPieces(x, part, axis, exact)
	}
	return withGradient(func(inputs []*Node) (*Node, backward) {
		return inPieces(inputs[0], part, axis, pieces), func(gradient *Node) []*Node { return []*Node{inPieces(gradient, part, 1-axis, pieces)} }
	}, x)
}

const (
	exact           = 3 // pieces hold all of a float32's 24 bits
	tooLargeToWiden = 32 << 20
)

// PiecesPay weighs the extra rows of [inPieces] against widening the matrix, which a dear one is
// spared. Only a processor that multiplies bfloat16 itself does so faster than float32: nearly three times.
func PiecesPay(kind stored.Type, rows int, dear bool) bool {
	if multipliesNatively(kind) {
		return dear || rows <= 128
	}
	return rows <= 8
}

func multipliesNatively(kind stored.Type) bool { return kind == stored.BF16 && cpu.X86.HasAVX512BF16 }

// inPieces multiplies by a matrix in half precision, with a float32 result. It writes x as a sum
// of pieces in that precision, each what rounding left of the last. They are multiplied as
// extra rows, so the matrix is read once.
func inPieces(x, half *Node, axis, count int) *Node {
	if half.DType() == dtypes.BFloat16 {
		return sumOfPieces(x, half, axis, count)
	}
	// The range of float16 is small, so each row is brought near the top of it.
	scale := StopGradient(MaxScalar(MulScalar(ReduceAndKeep(Abs(x), ReduceMax, -1), 0x1p-14), 0x1p-120))
	return Mul(sumOfPieces(Div(x, scale), half, axis, count), scale)
}

func sumOfPieces(x, half *Node, axis, count int) *Node {
	x = InsertAxes(x, 0)
	pieces := []*Node{ConvertDType(x, half.DType())}
	for len(pieces) < count {
		x = Sub(x, ConvertDType(pieces[len(pieces)-1], dtypes.Float32))
		pieces = append(pieces, ConvertDType(x, half.DType()))
	}
	product := Dot(Concatenate(pieces, 0), half).WithAccumulatorDType(dtypes.Float32).WithOutputDType(dtypes.Float32)
	return ReduceSum(product.General([]int{x.Rank() - 1}, nil, []int{axis}, nil), 0)
}
