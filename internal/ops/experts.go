package ops

import (
	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
)

// Experts is a stored matrix that is made of a block for each expert; see [stored.Matrix].
type Experts struct {
	// Each describes one expert's block, and has no nodes.
	Each  Stored
	Count int
	Rows  int // of each block
	// Stacked says that the experts' matrices lie one under another, and not side by side.
	Stacked bool

	// Blocks is [blocks, Rows, width], and expert e's block is at e·Step.
	Blocks *Node
	Step   int
	// Packed gives an expert's block as a constant, in place of Blocks. It may be asked once for each in a graph.
	Packed func(expert int) *Node
}

// Operand returns the whole matrix as an operand.
func (e Experts) Operand() Operand { return Operand{experts: &e} }

func (e *Experts) shape() []int {
	if e.Stacked {
		return []int{e.Count * e.Each.Width, e.Rows}
	}
	return []int{e.Each.Width, e.Count * e.Rows}
}

// axis is the one along which the experts' matrices lie.
func (e *Experts) axis() int {
	if e.Stacked {
		return 0
	}
	return 1
}

func (e *Experts) withBlock(block *Node) Operand {
	s := e.Each
	s.Parts = []*Node{block}
	return s.Operand()
}

// expert returns the matrix of an expert that is known when the graph is built.
func (e *Experts) expert(expert int) Operand {
	if e.Packed != nil {
		return e.withBlock(e.Packed(expert))
	}
	return e.withBlock(Squeeze(Slice(e.Blocks, AxisElem(expert*e.Step)), 0))
}

func (e *Experts) node() *Node {
	matrices := make([]*Node, e.Count)
	for expert := range matrices {
		matrices[expert] = e.expert(expert).Node()
	}
	return Concatenate(matrices, e.axis())
}

// timesAll multiplies x by the whole matrix, or by its transpose.
func (e *Experts) timesAll(x *Node, transposed bool) (sum *Node) {
	if e.Stacked == transposed {
		products := make([]*Node, e.Count)
		for expert := range products {
			products[expert] = e.expert(expert).times(x, transposed)
		}
		return Concatenate(products, -1)
	}
	for expert, share := range Split(x, -1, e.Count) {
		sum = Sum(sum, e.expert(expert).times(share, transposed))
	}
	return sum
}

// block returns the matrix of an expert whose number is an int32 scalar. The Go backend multiplies by it where it
// lies, with no copy.
func (e *Experts) block(expert *Node) Operand { return e.withBlock(Pick(e.Blocks, e.placeOf(expert))) }

func (e *Experts) placeOf(experts *Node) *Node {
	if e.Step == 1 {
		return experts
	}
	return MulScalar(experts, e.Step)
}

func (o Operand) hasPackedExperts() bool { return o.experts != nil && o.experts.Packed != nil }

// widened returns the blocks of some experts [n] in float32, as [n, Rows, width].
func (e *Experts) widened(experts *Node) *Node {
	count := experts.Shape().Dim(0)
	rows := e.Each
	rows.Transposed = false
	// Devices divide each block's rows. With those as the leading axis, the shares survive the reshaping.
	byRow := Transpose(Gather(e.Blocks, InsertAxes(e.placeOf(experts), -1)), 0, 1)
	rows.Parts = []*Node{Reshape(byRow, e.Rows*count, -1)}
	return Transpose(Reshape(ConvertDType(rows.Operand().Node(), dtypes.Float32), e.Rows, count, -1), 0, 1)
}

// times is [Operand.Affine] with no bias, or with transposed [Operand.Dots].
func (o Operand) times(x *Node, transposed bool) *Node {
	if transposed {
		return o.Dots(x)
	}
	return o.Affine(x, nil)
}
