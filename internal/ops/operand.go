package ops

import (
	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"

	"github.com/yatbox/yatbox/internal/stored"
)

// An Operand is a tensor in a graph: a plain node, or a matrix in the types and the order that its file has.
// Its methods give the same float32 results for both, so no layer's code knows how a weight is stored.
// The zero value is no tensor, such as a bias that a model lacks.
type Operand struct {
	node    *Node
	stored  *Stored
	experts *Experts
	halved  bool // see [Halved]
}

// A Stored is a [stored.Matrix] in a graph. Gradients pass through its products to the other factor only.
type Stored struct {
	// Parts has a node for each part's rows, and Types has its type.
	Parts      []*Node
	Types      []stored.Type
	Width      int
	Transposed bool
	// Packed parts are constants that the backend has laid out for its fastest kernels, for one kind of product.
	Packed bool
	// Outputs, unless it is zero, is the range of the packed rows that make this matrix.
	Outputs [2]int
	// Pieces says into how many pieces to cut some rows for a product with a part of a type and a size.
	// Zero widens the part instead. For a quantized part, 1 lets the product round to 8 bits.
	Pieces func(kind stored.Type, rows, size int) int
}

// Plain returns a node as an operand.
func Plain(node *Node) Operand { return Operand{node: node} }

// Operand returns the matrix as an operand.
func (s Stored) Operand() Operand { return Operand{stored: &s} }

// Shape is the size of each axis.
func (o Operand) Shape() []int {
	if o.experts != nil {
		return o.experts.shape()
	}
	s := o.stored
	if s == nil {
		return o.node.Shape().Dimensions
	}
	rows := s.Outputs[1] - s.Outputs[0]
	for i := 0; s.Outputs == [2]int{} && i < len(s.Parts); i++ {
		rows += s.Parts[i].Shape().Dim(0)
	}
	if s.Transposed {
		return []int{s.Width, rows}
	}
	return []int{rows, s.Width}
}

// Node returns the tensor in float32, which for a stored matrix costs widening it.
func (o Operand) Node() *Node {
	if o.experts != nil {
		return o.experts.node()
	}
	s := o.stored
	if s == nil {
		return o.node
	}
	parts := make([]*Node, len(s.Parts))
	for i, part := range s.Parts {
		parts[i] = s.Types[i].Decoded(part)
	}
	rows := s.narrowed(Concatenate(parts, 0), 0)
	if s.Transposed {
		return Transpose(rows, 0, 1)
	}
	return rows
}

// Affine is x [..., in] times the matrix [in, out], plus a bias [out] that may be nil.
func (o Operand) Affine(x, bias *Node) *Node {
	switch s := o.stored; {
	case o.experts != nil:
		return Biased(o.experts.timesAll(x, false), bias)
	case o.halved:
		return Biased(halfProduct(x, o.node, 0, dtypes.BFloat16), bias)
	case s == nil:
		return Affine(x, o.node, bias)
	case s.Transposed:
		return Biased(s.dots(x), bias)
	default:
		return Biased(s.mixture(x), bias)
	}
}

// Dots is the inner product of x [..., in] with each row of the matrix [out, in].
func (o Operand) Dots(x *Node) *Node {
	switch s := o.stored; {
	case o.experts != nil:
		return o.experts.timesAll(x, true)
	case o.halved:
		return halfProduct(x, o.node, 1, dtypes.BFloat16)
	case s == nil:
		return Dots(x, o.node)
	case s.Transposed:
		return s.mixture(x)
	default:
		return s.dots(x)
	}
}

// KnownAffine is an [Operand.Affine] whose value an earlier run has found. It costs only its gradient for x.
func (o Operand) KnownAffine(x, value *Node) *Node { return known(x, value, o.Dots) }

// Rows looks up a row of the matrix [rows, width] for each int32 index [...], and returns [..., width].
func (o Operand) Rows(indices *Node) *Node { return o.lines(indices, 0) }

// Columns is [Operand.Rows] for the matrix's transpose.
func (o Operand) Columns(indices *Node) *Node { return o.lines(indices, 1) }

// lines looks up indices along an axis, without widening or turning the whole matrix.
func (o Operand) lines(indices *Node, axis int) *Node {
	s := o.stored
	if s == nil && o.experts == nil {
		return gatherLines(o.node, indices, axis)
	}
	if s != nil && len(s.Parts) == 1 {
		storedAxis := axis
		if s.Transposed {
			storedAxis = 1 - axis
		}
		switch {
		case !s.Types[0].Quantized():
			return ConvertDType(gatherLines(s.Parts[0], indices, storedAxis), dtypes.Float32)
		case storedAxis == 0:
			return nn.QuantizedGather(s.Parts[0], InsertAxes(indices, -1), s.Types[0].Quantization())
		}
	}
	// The lines lie across blocks or parts, so a product finds them.
	return o.times(OneHot(indices, o.Shape()[axis], dtypes.Float32), axis == 1)
}

func gatherLines(matrix, indices *Node, axis int) *Node {
	if axis == 0 {
		return RowsAt(matrix, indices)
	}
	return Squeeze(GatherSlices(matrix, []int{1}, InsertAxes(indices, -1), []int{1}, false), -1)
}

// LastColumns returns so many of the last columns of a matrix. If they lie in one stored part, they keep its type.
func (o Operand) LastColumns(count int) Operand {
	if s := o.stored; s != nil && s.Transposed && !s.Packed {
		last := *s
		last.Parts = s.Parts[len(s.Parts)-1:]
		last.Types = s.Types[len(s.Types)-1:]
		switch spare := last.Parts[0].Shape().Dim(0) - count; {
		case spare == 0:
			return last.Operand()
		case spare > 0 && !last.Types[0].Quantized():
			last.Parts = []*Node{SliceAxis(last.Parts[0], 0, AxisRange(spare))}
			return last.Operand()
		}
	}
	return Plain(SliceAxis(o.Node(), 1, AxisRange(o.Shape()[1]-count)))
}

func (s *Stored) narrowed(x *Node, axis int) *Node {
	if s.Outputs == [2]int{} {
		return x
	}
	return SliceAxis(x, axis, AxisRange(s.Outputs[0], s.Outputs[1]))
}

// dots gives the inner product of x with each stored row.
func (s *Stored) dots(x *Node) *Node {
	products := make([]*Node, len(s.Parts))
	for i := range s.Parts {
		products[i] = s.contract(x, i, 1)
	}
	return s.narrowed(Concatenate(products, -1), -1)
}

// mixture gives the sum of the stored rows, with x as their weights.
func (s *Stored) mixture(x *Node) (sum *Node) {
	from := 0
	for i, part := range s.Parts {
		to := from + part.Shape().Dim(0)
		sum = Sum(sum, s.contract(SliceAxis(x, -1, AxisRange(from, to)), i, 0))
		from = to
	}
	return sum
}

// contract multiplies the last axis of x by an axis of a part.
func (s *Stored) contract(x *Node, index, axis int) *Node {
	part, kind := s.Parts[index], s.Types[index]
	pieces := s.Pieces(kind, x.Shape().Size()/x.Shape().Dim(-1), part.Shape().Size())
	switch {
	case kind.Quantized() && !HasKernels(x) && pieces == 1:
		part = ConvertDType(kind.Decoded(part), dtypes.BFloat16)
	case kind.Quantized() && HasKernels(x) && axis == 1:
		return nn.QuantizedDense(x, part, nil, QuantizedDenseConfig{
			WeightQuantization: kind.Quantization(),
			WeightLayout:       compute.DenseLayoutOutputsInput,
			QuantizedMatmul:    pieces == 1,
		})
	case kind == stored.F32:
		return DotGeneral(x, []int{x.Rank() - 1}, nil, part, []int{axis}, nil)
	case kind.Quantized() || pieces == 0:
		return DotGeneral(x, []int{x.Rank() - 1}, nil, kind.Decoded(part), []int{axis}, nil)
	case s.Packed:
		return inPieces(x, part, axis, pieces)
	}
	return withGradient(func(inputs []*Node) (*Node, backward) {
		back := func(gradient *Node) []*Node { return []*Node{inPieces(gradient, part, 1-axis, pieces)} }
		return inPieces(inputs[0], part, axis, pieces), back
	}, x)
}

// inPieces multiplies by a matrix in half precision, with a float32 result. It writes x as a sum of pieces in that
// precision, each of them what rounding left of the last. They are multiplied as extra rows, so the matrix is
// read once.
func inPieces(x, half *Node, axis, count int) *Node {
	if half.DType() == dtypes.BFloat16 {
		return sumOfPieces(x, half, axis, count)
	}
	// The range of float16 is small, so each row is brought near the top of it.
	largest := ReduceAndKeep(Abs(x), ReduceMax, -1)
	scale := StopGradient(MaxScalar(MulScalar(largest, 0x1p-14), 0x1p-120))
	return Mul(sumOfPieces(Div(x, scale), half, axis, count), scale)
}

func sumOfPieces(x, half *Node, axis, count int) *Node {
	x = InsertAxes(x, 0)
	var pieces []*Node
	for range count - 1 {
		piece, widened := leadingPiece(x, half.DType())
		pieces = append(pieces, piece)
		x = Sub(x, widened)
	}
	pieces = append(pieces, ConvertDType(x, half.DType()))
	product := Dot(Concatenate(pieces, 0), half).WithAccumulatorDType(dtypes.Float32).WithOutputDType(dtypes.Float32)
	return ReduceSum(product.General([]int{x.Rank() - 1}, nil, []int{axis}, nil), 0)
}

// leadingPiece returns as much of x as a half-precision type holds, in that type and in float32.
func leadingPiece(x *Node, half dtypes.DType) (piece, widened *Node) {
	if HasKernels(x) || half != dtypes.BFloat16 {
		piece = ConvertDType(x, half)
		return piece, ConvertDType(piece, dtypes.Float32)
	}
	// On a GPU, XLA drops a conversion to bfloat16 and back, which would leave the later pieces zero.
	// So a mask cuts the piece.
	bits := Bitcast(StopGradient(x), dtypes.Uint32)
	widened = StopGradient(Bitcast(BitwiseAnd(bits, Const(x.Graph(), uint32(0xffff0000))), dtypes.Float32))
	return ConvertDType(widened, half), widened
}
