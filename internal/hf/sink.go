package hf

import (
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// A sink is one tensor of an export. It has rows of one of our tensors, or of two that are its halves.
type sink struct {
	name   string
	role   nn.Role
	shape  []int
	shares []share
}

// A share is some of the rows that a [source] would read for one of our tensors.
type share struct {
	source
	tensor      *nn.Tensor
	first, rows int
}

// streamed lists the tensors as a checkpoint has them. Each is in the model's half precision
// if it has one and that changes no number, and otherwise in float32.
func (f family) streamed(w *nn.Weights) (all []tensorfile.Streamed) {
	half := halfPrecisionOf(w.Fields(0))
	for _, s := range f.sinks(w, nil) {
		kind := stored.F32
		if half != stored.F32 && !slices.ContainsFunc(s.shares, func(own share) bool { return !own.heldBy(half) }) {
			kind = half
		}
		write := func(to io.Writer) error { return s.write(to, kind) }
		all = append(all, tensorfile.Streamed{Name: s.name, Type: kind, Shape: s.shape, Write: write})
	}
	return all
}

// sinks lists some weights' tensors. Where there are several layouts, it takes that of the tensors which are present.
func (f family) sinks(w *nn.Weights, present checkpoint) (all []*sink) {
	c := w.Config
	sources, named := f.tensors(c), map[string]*sink{}
	for _, field := range w.Fields(w.Tokens.Rows()) {
		from, tensor := sources.of(field, c, f.prefixOf(field), present), *field.Tensor
		first := 0
		for i, rows := range from.heights(field, c) {
			name := from.names[i]
			if named[name] == nil {
				named[name] = &sink{name: name, role: field.Role, shape: from.shapeOf(tensor.Shape(), rows)}
				all = append(all, named[name])
			}
			s := named[name]
			s.shares = append(s.shares, share{from, tensor, first, rows})
			slices.SortFunc(s.shares, func(a, b share) int { return int(a.half - b.half) })
			first += rows
		}
	}
	return all
}

// heights returns how many of a field's rows each of the source's tensors gives.
func (s source) heights(field nn.Field, c nn.Config) []int {
	rows, _ := s.layout((*field.Tensor).Shape())
	if s.experts > 0 || len(s.names) == 1 {
		return slices.Repeat([]int{rows / len(s.names)}, len(s.names))
	}
	keys := c.KVHeads() * c.HeadWidth() // Otherwise only queries, keys and values are stored apart.
	return []int{rows - 2*keys, keys, keys}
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
func (f family) prefixOf(field nn.Field) string {
	switch {
	case field.Layer >= 0:
		return f.base + fmt.Sprintf(f.layer, field.Layer)
	case field.Role == nn.UnembeddingTable:
		return ""
	}
	return f.base
}

// row returns one of the share's rows, in the checkpoint's order.
func (s share) row(i int) []float32 {
	t, at := s.tensor, s.placeOf(s.first+i)
	_, width := s.layout(t.Shape())
	var row []float32
	switch {
	case s.stacked && !t.Widened():
		row = make([]float32, width)
		t.Stored().Row(row, at)
	case s.stacked:
		expert := at / t.Shape()[1]
		row = t.Slice(expert*width, (expert+1)*width).Column(at % t.Shape()[1])
	case s.transposed:
		row = t.Column(at)
	default:
		row = t.Row(at)
	}
	if s.offset != 0 {
		return vec.Plus(row, nn.Filled(-s.offset, width).Values())
	}
	return row
}

// heldBy reports whether a type holds every number of the rows exactly.
func (s share) heldBy(kind stored.Type) bool {
	if !s.tensor.Widened() {
		return !slices.ContainsFunc(s.tensor.Stored().Parts, func(p stored.Part) bool { return p.Type != kind })
	}
	_, width := s.layout(s.tensor.Shape())
	again, encoded := make([]float32, width), make([]byte, kind.Size(width))
	for i := range s.rows {
		row := s.row(i)
		kind.Encode(encoded, row)
		kind.Decode(again, encoded)
		if !slices.Equal(again, row) {
			return false
		}
	}
	return true
}

// rows takes the shares in turn, for each expert that the tensor has.
func (s *sink) rows() iter.Seq[[]float32] {
	first, turns := s.shares[0], 1
	if len(first.names) == 1 {
		turns = max(first.experts, 1)
	}
	return func(yield func([]float32) bool) {
		for turn := range turns {
			for _, own := range s.shares {
				for i := turn * own.rows / turns; i < (turn+1)*own.rows/turns; i++ {
					if !yield(own.row(i)) {
						return
					}
				}
			}
		}
	}
}

func (s *sink) write(to io.Writer, kind stored.Type) error {
	_, width := s.shares[0].layout(s.shares[0].tensor.Shape())
	encoded := make([]byte, kind.Size(width))
	for row := range s.rows() {
		kind.Encode(encoded, row)
		if _, err := to.Write(encoded); err != nil {
			return err
		}
	}
	for _, own := range s.shares {
		own.tensor.Stored().Slice(own.first, own.first+own.rows).Rest()
	}
	return nil
}
