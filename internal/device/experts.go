package device

import (
	"cmp"
	"fmt"

	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/stored"
)

// holdExperts is [Device.Hold] for a matrix of experts. Their blocks are one array, which a program can index.
// Every block is split, so whichever experts a token takes, each device has the same work and no weight moves.
func (d *Device) holdExperts(m *stored.Matrix, split Split) Array {
	span, step := m.Span()
	if !d.ReadsFiles && step > 1 { // What lies between the blocks would be copied with them.
		span, step = m.Joined().Parts[0], 1
	}
	held := expertsMatrix(m)
	held.experts.Step = step
	rows := held.experts.Rows
	rowSize := len(span.Bytes) / span.Rows / span.Type.DType.Size()
	shape := shapes.Make(span.Type.DType, span.Rows/rows, rows, rowSize)
	axis := d.storedAxis(m, span.Slice(0, rows), split)
	if axis != whole {
		axis++
	}
	blocks := d.send(span.Bytes, shape, axis, d.shareWith)
	if !d.ReadsFiles {
		m.Rest()
	}
	held.parts = []Array{blocks}
	held.key = fmt.Sprint(span.Type, shape, m.Experts, m.Stacked, axis)
	return Array{device: d, matrix: held, err: blocks.err, release: blocks.release}
}

// holdForPacking has the parts that are packed apart: one for each expert, or else as few as can be.
func (d *Device) holdForPacking(m *stored.Matrix) Array {
	if m.Experts == 0 {
		return d.Hold(m.Joined(), nil)
	}
	a := Array{device: d, matrix: expertsMatrix(m)}
	for expert := range m.Experts {
		block := d.Hold(m.Expert(expert), nil)
		a.err = cmp.Or(a.err, block.err)
		a.matrix.parts = append(a.matrix.parts, block.matrix.parts...)
	}
	return a
}

func expertsMatrix(m *stored.Matrix) *matrix {
	return &matrix{
		Width: m.Width, Transposed: true, Types: []stored.Type{m.Parts[0].Type}, bytes: m.Size(),
		experts: &ops.Experts{Count: m.Experts, Rows: m.Rows() / m.Experts, Stacked: m.Stacked},
	}
}

// expertsIn is [Array.storedIn] for a matrix of experts, each of whose blocks is like some matrix.
func (m *matrix) expertsIn(g *graph.Graph, each ops.Stored) ops.Operand {
	e := *m.experts
	e.Each = each
	if m.Packed {
		// A constant is packed only in the branch of the graph that makes its node.
		e.Packed = func(expert int) *graph.Node { return m.constants[expert].NodeValue(g) }
	} else {
		e.Blocks = m.parts[0].parameterIn(g)
	}
	return e.Operand()
}
