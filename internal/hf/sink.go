package hf

import (
	"fmt"
	"io"
	"slices"

	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// A sink is the way back from one of our tensors to one of its [source]'s.
type sink struct {
	source
	tensor      *nn.Tensor
	first, rows int
}

// streamed lists the tensors as a checkpoint has them. Each is in the model's half precision
// if it has one and that changes no number, and otherwise in float32.
func (a architecture) streamed(w *nn.Weights) (all []tensorfile.Streamed) {
	c, fields, half := w.Config, w.Fields(w.Tokens.Rows()), stored.F32
	for _, t := range nn.Tensors(fields) {
		if kind := t.Stored().Parts[0].Type; kind == stored.F16 || kind == stored.BF16 {
			half = kind
		}
	}
	sources := a.tensors(c)
	for _, field := range fields {
		s, shape, prefix := sink{source: sources[field.Local], tensor: *field.Tensor}, slices.Clone((*field.Tensor).Shape()), a.base
		if s.transposed {
			slices.Reverse(shape)
		}
		if field.Layer >= 0 {
			prefix += fmt.Sprintf(a.layer, field.Layer)
		} else if field.Role == nn.UnembeddingTable {
			prefix = ""
		}
		heights := shape[:1]
		if len(s.names) > 1 { // Only queries, keys and values are stored apart.
			heights = []int{c.Heads * c.HeadWidth(), c.KVHeads() * c.HeadWidth(), c.KVHeads() * c.HeadWidth()}
		}
		for i, name := range s.names {
			s.first, s.rows = s.first+s.rows, heights[i]
			own, kind := s, stored.F32
			if half != stored.F32 && own.heldBy(half) {
				kind = half
			}
			all = append(all, tensorfile.Streamed{Name: prefix + name, Type: kind, Shape: append([]int{s.rows}, shape[1:]...), Write: func(to io.Writer) error {
				return own.write(to, kind)
			}})
		}
	}
	return all
}

// matrix has the rows of the checkpoint's tensor, though perhaps not in its order.
func (s sink) matrix() *stored.Matrix {
	t := s.tensor
	if s.offset != 0 {
		t = nn.NewTensor(vec.Plus(t.Values(), nn.Filled(-s.offset, t.Shape()...).Values()), t.Shape()...)
	}
	switch {
	case t.Stored().Transposed == s.transposed:
	case s.transposed:
		t = t.Transposed()
	default:
		t = nn.NewTensor(t.Values(), t.Shape()...)
	}
	return t.Stored().Slice(s.first, s.first+s.rows)
}

func (s sink) heldBy(kind stored.Type) bool {
	if !s.tensor.Widened() {
		return !slices.ContainsFunc(s.tensor.Stored().Parts, func(p stored.Part) bool { return p.Type != kind })
	}
	m := s.matrix()
	row, again, encoded := make([]float32, m.Width), make([]float32, m.Width), make([]byte, kind.Size(m.Width))
	for i := range s.rows {
		m.Row(row, i)
		kind.Encode(encoded, row)
		if kind.Decode(again, encoded); !slices.Equal(again, row) {
			return false
		}
	}
	return true
}

func (s sink) write(to io.Writer, kind stored.Type) error {
	m := s.matrix()
	row, encoded := make([]float32, m.Width), make([]byte, kind.Size(m.Width))
	for i := range s.rows {
		m.Row(row, s.placeOf(s.first+i)-s.first)
		kind.Encode(encoded, row)
		if _, err := to.Write(encoded); err != nil {
			return err
		}
	}
	for _, part := range m.Parts {
		part.Rest()
	}
	return nil
}
