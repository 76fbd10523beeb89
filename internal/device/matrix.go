package device

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gomlx/compute"

	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/core/tensors"
	"github.com/gomlx/gomlx/ml/model"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/yat/backend"
)

// A matrix is what an [Array] holds in place of one buffer, for a [stored.Matrix].
type matrix struct {
	ops.Stored                   // with no nodes
	key        string            // for the programs that take it
	parts      []Array           // are inputs of a program
	constants  []*model.Variable // or, if it is packed, these are built into it
	first      *graph.Graph      // the program that packed them
}

// Hold puts a stored matrix on the device. Programs see it as float32; see [ops.Stored].
func (d *Device) Hold(m *stored.Matrix) Array {
	// XLA has no kernels for blocks, and needs a copy of a file's float32 in any case.
	if d.Kind != backend.Go && slices.ContainsFunc(m.Parts, func(p stored.Part) bool { return p.Type.Quantized() || p.Type == stored.F32 }) {
		defer m.Rest()
		if m.Transposed {
			return d.Share(m.Widened(), m.Width, m.Rows())
		}
		return d.Share(m.Widened(), m.Rows(), m.Width)
	}
	held := &matrix{Stored: ops.Stored{Transposed: m.Transposed}}
	for _, p := range m.Parts {
		shape := shapes.Make(p.Type.DType, p.Rows, len(p.Bytes)/p.Rows/p.Type.DType.Size())
		part := d.shareBytes(p.Bytes, shape)
		if d.Kind != backend.Go {
			p.Rest()
		}
		held.parts, held.Types, held.key = append(held.parts, part), append(held.Types, p.Type), held.key+fmt.Sprint(p.Type, shape, m.Transposed)
	}
	a := Array{matrix: held, release: func() error { Release(held.parts...); return nil }}
	for _, part := range held.parts {
		a.err = cmp.Or(a.err, part.err)
	}
	return a
}

// Pack is [Device.Hold] for the Go backend's fastest kernels, which have a layout of their own. Their copy
// takes the place of the file's pages. It is for [ops.Product] alone or, if it is a table, for [ops.Dots].
func (d *Device) Pack(m *stored.Matrix, table bool) Array {
	defer m.Rest()
	a := d.Hold(m.Joined())
	if a.err != nil {
		return a
	}
	held := a.matrix
	held.Packed, held.key = true, fmt.Sprintf("%p", held)
	a.release = func() error { return d.forget(held) }
	a.err = guard(func() error {
		// A donated store is GoMLX's way to have programs share a constant, and keep only its packed form.
		store := model.NewStore()
		for i, part := range held.parts {
			tensor, err := tensors.FromBuffer(part.buffer)
			if err != nil {
				return err
			}
			// A graph tells variables apart by their paths alone.
			held.constants = append(held.constants, store.VariableWithValue(fmt.Sprintf("/%s/%d", held.key, i), tensor))
		}
		model.MustNewExec(d.Backend.Backend, store, func(_ *model.Scope, x *graph.Node) *graph.Node { return x }).DonateStore()
		held.parts = nil
		// The backend packs a constant at its first product, and keeps it for as long as that program.
		product, width := ops.Product, m.Width
		if table {
			product = ops.Dots
		}
		if table == m.Transposed {
			width = m.Rows()
		}
		row := Upload(d, make([]float32, width), 1, width)
		defer Release(row)
		first, err := d.compile(func(in []*graph.Node) []*graph.Node { return []*graph.Node{product(in[1], in[0])} }, []Array{a.Rounding(ops.Fine), row})
		if held.first = first; err != nil {
			return err
		}
		return first.RunWithBuffers([]compute.Buffer{row.buffer}, []bool{false}, 0)[0].FinalizeAll()
	})
	return a
}

// Rounding returns a stored matrix as an input that may round what it multiplies.
func (a Array) Rounding(r ops.Rounding) Array {
	a.rounding = r
	return a
}

// Outputs returns a packed matrix as an input that is some of its stored rows. Products of one x with several such share their work.
func (a Array) Outputs(from, to int) Array {
	a.outputs = [2]int{from, to}
	return a
}

// node returns the matrix in a graph, given a way to make the next input.
func (a Array) node(g *graph.Graph, input func(Array) *graph.Node) (w *graph.Node, forget func()) {
	m := a.matrix
	s := m.Stored
	s.Rounding, s.Outputs = a.rounding, a.outputs
	for _, part := range m.parts {
		s.Parts = append(s.Parts, input(part))
	}
	for _, constant := range m.constants {
		s.Parts = append(s.Parts, constant.NodeValue(g))
	}
	return s.Widened()
}

// forget drops the programs that hold a packed matrix, and with them its memory.
func (d *Device) forget(m *matrix) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, compile := range d.programs {
		if strings.Contains(key.shapes, m.key) {
			delete(d.programs, key)
			err = guard(func() error { g, err := compile(); g.Finalize(); return err })
		}
	}
	m.first.Finalize()
	for _, constant := range m.constants {
		err = constant.Finalize()
	}
	return err
}
