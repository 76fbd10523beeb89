package hf

import (
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// A source is the tensors of a checkpoint whose rows, one under another, make up one of ours.
type source struct {
	names      []string
	order      func(row int) int // where a row goes, among the rows of its own tensor; nil leaves it in place
	transposed bool              // whether the rows are our columns, as in PyTorch's Linear
	offset     float32           // a number to add to every entry
}

func plain(names ...string) source      { return source{names: names} }
func transposed(names ...string) source { return source{names: names, transposed: true} }

// under returns the source with a prefix before each of its names.
func (s source) under(prefix string) source {
	s.names = slices.Clone(s.names)
	for i := range s.names {
		s.names[i] = prefix + s.names[i]
	}
	return s
}

// fits returns an error unless the tensors together have our shape.
func (s source) fits(c checkpoint, shape []int) error {
	shape = slices.Clone(shape)
	if s.transposed {
		slices.Reverse(shape)
	}
	misfit := fmt.Errorf("%q should have the shape %v by the settings, and does not; the two don't belong together",
		s.names, shape)
	rows := 0
	for _, name := range s.names {
		own, err := c.shape(name)
		if err != nil {
			return err
		}
		if len(own) != len(shape) || !slices.Equal(own[1:], shape[1:]) {
			return misfit
		}
		rows += own[0]
	}
	if rows != shape[0] {
		return misfit
	}
	return nil
}

// read returns our tensor, once [source.fits] has checked its shape. A matrix stays as it is stored.
func (s source) read(c checkpoint, shape []int) (*nn.Tensor, error) {
	matrix := &stored.Matrix{Width: vec.Size(shape[1:]), Transposed: s.transposed}
	if s.transposed {
		matrix.Width = shape[0]
	}
	first := 0
	for _, name := range s.names {
		part, err := c[name].file.Part(c[name].name)
		if err != nil {
			return nil, err
		}
		place := func(row int) int { return s.order(first+row) - first }
		moves := func(row int) bool { return place(row) != row }
		if s.order != nil && slices.ContainsFunc(vec.Range(part.Rows), moves) {
			part = part.Reordered(place)
		}
		matrix.Parts = append(matrix.Parts, part)
		first += part.Rows
	}
	tensor := nn.FromStored(matrix, shape...)
	if s.offset != 0 {
		tensor = nn.NewTensor(vec.Plus(tensor.Values(), nn.Filled(s.offset, shape...).Values()), shape...)
	}
	if !tensor.Finite() {
		return nil, fmt.Errorf("%q is not finite; the checkpoint is damaged", s.names)
	}
	return tensor, nil
}

func (s source) placeOf(row int) int {
	if s.order == nil {
		return row
	}
	return s.order(row)
}
