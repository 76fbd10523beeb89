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

// A sink writes some rows of one of our tensors as one of its [source]'s tensors.
type sink struct {
	source
	tensor      *nn.Tensor
	first, rows int
}

// streamed lists the tensors as a checkpoint has them. Each is in the model's half precision
// if it has one and that changes no number, and otherwise in float32.
func (a architecture) streamed(w *nn.Weights) (all []tensorfile.Streamed) {
	fields := w.Fields(w.Tokens.Rows())
	half := halfPrecisionOf(fields)
	sources := a.tensors(w.Config)
	for _, field := range fields {
		from := sources[field.Local].under(a.prefixOf(field))
		shape := slices.Clone((*field.Tensor).Shape())
		if from.transposed {
			slices.Reverse(shape)
		}
		heights := shape[:1]
		if c := w.Config; len(from.names) > 1 { // Only queries, keys and values are stored apart.
			heights = []int{c.Heads * c.HeadWidth(), c.KVHeads() * c.HeadWidth(), c.KVHeads() * c.HeadWidth()}
		}
		first := 0
		for i, name := range from.names {
			s := sink{source: from, tensor: *field.Tensor, first: first, rows: heights[i]}
			first += s.rows
			kind := stored.F32
			if half != stored.F32 && s.heldBy(half) {
				kind = half
			}
			all = append(all, tensorfile.Streamed{
				Name:  name,
				Type:  kind,
				Shape: append([]int{s.rows}, shape[1:]...),
				Write: func(to io.Writer) error { return s.write(to, kind) },
			})
		}
	}
	return all
}

// halfPrecisionOf returns the 16-bit type that a model's tensors are stored in, or else float32.
func halfPrecisionOf(fields []nn.Field) stored.Type {
	for _, t := range nn.Tensors(fields) {
		if kind := t.Stored().Parts[0].Type; kind == stored.F16 || kind == stored.BF16 {
			return kind
		}
	}
	return stored.F32
}

// prefixOf returns what transformers puts before the local names of a field's tensors.
func (a architecture) prefixOf(field nn.Field) string {
	switch {
	case field.Layer >= 0:
		return a.base + fmt.Sprintf(a.layer, field.Layer)
	case field.Role == nn.UnembeddingTable:
		return ""
	}
	return a.base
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

// heldBy reports whether a type holds every number of the rows exactly.
func (s sink) heldBy(kind stored.Type) bool {
	if !s.tensor.Widened() {
		return !slices.ContainsFunc(s.tensor.Stored().Parts, func(p stored.Part) bool { return p.Type != kind })
	}
	m := s.matrix()
	row := make([]float32, m.Width)
	again := make([]float32, m.Width)
	encoded := make([]byte, kind.Size(m.Width))
	for i := range s.rows {
		m.Row(row, i)
		kind.Encode(encoded, row)
		kind.Decode(again, encoded)
		if !slices.Equal(again, row) {
			return false
		}
	}
	return true
}

func (s sink) write(to io.Writer, kind stored.Type) error {
	m := s.matrix()
	row := make([]float32, m.Width)
	encoded := make([]byte, kind.Size(m.Width))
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
