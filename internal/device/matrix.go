package device

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/core/tensors"
	"github.com/gomlx/gomlx/ml/model"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/stored"
)

// A matrix is a [stored.Matrix] on the device.
type matrix struct {
	ops.Stored        // with no nodes
	key        string // tells the programs that take it from those that take other matrices
	bytes      int
	parts      []Array      // are inputs of a program
	experts    *ops.Experts // with no nodes; nil unless the matrix has experts

	// A packed matrix is built into its programs as constants, in place of the parts.
	constants []*model.Variable
	packer    *graph.Graph // the program that packed the constants, and keeps them packed
}

// Hold puts a stored matrix on the device. Programs see it as an [ops.Operand]. The split's axes are those of
// the matrix that m stands for.
func (d *Device) Hold(m *stored.Matrix, split Split) Array {
	// Such a backend would copy a file's float32 in any case, as that is seldom aligned.
	notHalf := func(p stored.Part) bool { return p.Type.Quantized() || p.Type == stored.F32 }
	if d.WidensBlocks && slices.ContainsFunc(m.Parts, notHalf) {
		return d.holdWidened(m, split)
	}
	if m.Experts > 0 {
		return d.holdExperts(m, split)
	}
	held := &matrix{Width: m.Width, Transposed: m.Transposed, bytes: m.Size()}
	a := Array{device: d, matrix: held}
	a.release = func() error {
		Release(held.parts...)
		return nil
	}
	for _, p := range m.Parts {
		shape := shapes.Make(p.Type.DType, p.Rows, len(p.Bytes)/p.Rows/p.Type.DType.Size())
		part := d.send(p.Bytes, shape, d.storedAxis(m, p, split), d.shareWith)
		if !d.ReadsFiles {
			p.Rest()
		}
		a.err = cmp.Or(a.err, part.err)
		held.parts = append(held.parts, part)
		held.Types = append(held.Types, p.Type)
		held.key += fmt.Sprint(p.Type, shape, m.Transposed, part.axis)
	}
	return a
}

// storedAxis returns the axis along which the devices divide a part's rows. They never divide a quantized block.
func (d *Device) storedAxis(m *stored.Matrix, p stored.Part, split Split) int {
	numbers, _ := p.Type.Block()
	units := []int{p.Rows, m.Width / numbers}
	if !m.Transposed {
		return d.axisFor(split, units)
	}
	axis := d.axisFor(split, []int{units[1], units[0]})
	if axis == whole {
		return whole
	}
	return 1 - axis
}

func (d *Device) holdWidened(m *stored.Matrix, split Split) Array {
	defer m.Rest()
	return d.ShareSplit(split, m.Widened(), m.Shape()...)
}

// Pack is [Device.Hold] for a backend whose fastest kernels have a layout of their own. Their copy takes the place of
// the file's pages. A packed table is only for [ops.Operand.Dots], and any other matrix for [ops.Operand.Affine].
func (d *Device) Pack(m *stored.Matrix, table bool) Array {
	defer m.Rest()
	a := d.holdForPacking(m)
	if a.err != nil {
		return a
	}
	held := a.matrix
	held.Packed = true
	held.key = fmt.Sprintf("%p", held)
	a.release = func() error { return d.forget(held) }
	width := m.Shape()[0]
	if table {
		width = m.Shape()[1]
	}
	a.err = guard(func() error {
		if err := d.makeConstant(held); err != nil {
			return err
		}
		return d.multiplyOnce(a, width, table)
	})
	return a
}

// makeConstant uses a donated store, which is GoMLX's way to have programs share a constant and keep only its
// packed form.
func (d *Device) makeConstant(m *matrix) error {
	store := model.NewStore()
	for i, part := range m.parts {
		tensor, err := tensors.FromBuffer(part.buffers[0])
		if err != nil {
			return err
		}
		path := fmt.Sprintf("/%s/%d", m.key, i) // A graph tells variables apart by their paths alone.
		m.constants = append(m.constants, store.VariableWithValue(path, tensor))
	}
	identity := func(_ *model.Scope, x *graph.Node) *graph.Node { return x }
	model.MustNewExec(d.Backend.Backend, store, identity).DonateStore()
	m.parts = nil
	return nil
}

// multiplyOnce has the backend pack a constant. It does so at the first product, and keeps the packed form for as long
// as that product's program.
func (d *Device) multiplyOnce(a Array, width int, table bool) (err error) {
	row := Upload(d, make([]float32, width), 1, width)
	defer Release(row)
	product := func(in *ops.Inputs) []*graph.Node {
		if table {
			return []*graph.Node{in.Operand().Dots(in.Next())}
		}
		return []*graph.Node{in.Operand().Affine(in.Next(), nil)}
	}
	a.matrix.packer, err = d.compile(product, []Array{a.With(Fine), row})
	if err != nil {
		return err
	}
	return a.matrix.packer.RunWithBuffers(row.buffers, []bool{false}, 0)[0].FinalizeAll()
}

// forget drops the programs that hold a packed matrix, and with them its memory.
func (d *Device) forget(m *matrix) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, key := range d.programs.Keys() {
		if !strings.Contains(key.shapes, m.key) {
			continue
		}
		program, _ := d.programs.Peek(key)
		d.programs.Remove(key)
		err = guard(func() error {
			g, err := program()
			g.Finalize()
			return err
		})
	}
	m.packer.Finalize()
	for _, constant := range m.constants {
		err = constant.Finalize()
	}
	return err
}

// Outputs returns some of a packed matrix's stored rows, as an input. Products of one x with several such ranges share
// their work.
func (a Array) Outputs(from, to int) Array {
	a.outputs = [2]int{from, to}
	return a
}

func (a Array) storedIn(g *graph.Graph) ops.Operand {
	s := a.matrix.Stored
	s.Outputs = a.outputs
	s.Pieces = a.pieces
	if a.matrix.experts != nil {
		return a.matrix.expertsIn(g, s)
	}
	for _, part := range a.matrix.parts {
		s.Parts = append(s.Parts, part.parameterIn(g))
	}
	for _, constant := range a.matrix.constants {
		s.Parts = append(s.Parts, constant.NodeValue(g))
	}
	return s.Operand()
}

// A Precision is how far a product may round what it multiplies a stored matrix by.
type Precision uint8

const (
	// Exact keeps float32.
	Exact Precision = iota
	// Fine is for packed matrices. It keeps 8 bits if they are quantized, and otherwise 16, unless the policy says
	// that the processor is too slow for that.
	Fine
	// Finer is [Fine], but keeps those 16 bits on any processor.
	Finer
	// Rough keeps only bfloat16's 8 bits where that is faster, also of a gradient, as mixed-precision training does.
	Rough
)

// With returns a stored matrix as an input whose products have a precision.
func (a Array) With(p Precision) Array {
	a.precision = p
	return a
}

// pieces is [ops.Stored].Pieces, by the device's policy.
func (a Array) pieces(kind stored.Type, rows, size int) int {
	const large, tooLargeToWiden = 64 << 10, 32 << 20
	d, fine := a.device, a.precision == Fine || a.precision == Finer
	switch {
	case kind.Quantized() && (fine || a.precision == Rough && !d.OnHost()):
		return 1
	case kind.Quantized():
		return 0
	case a.precision == Rough && d.multipliesNatively(kind):
		return 1
	case !a.matrix.Packed && !d.PiecesPay(kind, rows, size > tooLargeToWiden):
		return 0
	case a.precision == Fine && size >= large:
		return d.Halves.PackedPieces
	case fine:
		return 2
	}
	return d.Halves.Pieces
}

// PiecesPay reports whether so many rows are multiplied faster in pieces than by a widened matrix. Costly says that
// widening it would cost more than usual.
func (d *Device) PiecesPay(kind stored.Type, rows int, costly bool) bool {
	if d.multipliesNatively(kind) {
		return costly || rows <= d.Halves.NativeRows
	}
	return rows <= d.Halves.OtherRows
}

func (d *Device) multipliesNatively(kind stored.Type) bool {
	return kind == stored.BF16 && d.Halves.Native
}
