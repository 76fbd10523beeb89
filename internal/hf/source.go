package hf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// A source is the tensors of a checkpoint whose rows, one under another, make up one of ours.
// A tensor's rows lie along its last axis.
type source struct {
	names      []string
	order      func(row int) int // where a row goes, among the rows of its own tensor; nil leaves it in place
	transposed bool              // whether the rows are our columns, as in PyTorch's Linear
	offset     float32           // a number to add to every entry
	// half is for a tensor that holds both gates and keys, as two halves of each expert's rows or of all.
	half half
	// experts and stacked are as in a [stored.Matrix].
	experts int
	stacked bool
	// otherwise is the source in another layout, for a checkpoint that lacks the first name.
	otherwise *source
}

type half int

const (
	firstHalf half = iota + 1
	secondHalf
)

// sources gives the source of each of our fields, by its local name.
type sources map[string]source

// inDelta goes before a local name whose source in a delta layer is not the one in a layer with attention.
const inDelta = "delta:"

func plain(names ...string) source      { return source{names: names} }
func transposed(names ...string) source { return source{names: names, transposed: true} }

// halfOf returns the source of gates or keys that are stored together.
func halfOf(name string, h half) source {
	return source{names: []string{name}, transposed: true, half: h}
}

// eachExpert returns the source that has a tensor for each expert. A star in the name stands for the expert's number.
func eachExpert(name string, c nn.Config) source {
	s := transposed()
	for expert := range c.Routing.Experts {
		s.names = append(s.names, strings.Replace(name, "*", strconv.Itoa(expert), 1))
	}
	return s
}

// or returns the source, with another for checkpoints that are laid out otherwise. An export has the first layout.
func (s source) or(other source) source {
	if s.otherwise != nil {
		other = s.otherwise.or(other)
	}
	s.otherwise = &other
	return s
}

// of returns a field's source in a model of some config, with a prefix before each name. Where there are several
// layouts, it takes the one that a checkpoint has.
func (all sources) of(field nn.Field, config nn.Config, prefix string, c checkpoint) source {
	s := all[field.Local]
	if own, differs := all[inDelta+field.Local]; differs && config.Attention(field.Layer).Recurrent() {
		s = own
	}
	for other := s.otherwise; other != nil && !c.has(prefix+s.names[0]); other = other.otherwise {
		if c.has(prefix + other.names[0]) {
			s = *other
		}
	}
	s.names = slices.Clone(s.names)
	for i := range s.names {
		s.names[i] = prefix + s.names[i]
	}
	if slices.Contains([]nn.Role{nn.GateMatrix, nn.KeyMatrix, nn.ValueMatrix}, field.Role) {
		s.experts = config.Routing.Experts
		s.stacked = s.experts > 0 && field.Role == nn.ValueMatrix
	}
	return s
}

// layout returns how many rows make up a tensor of ours, and their width. A vector's rows are its entries.
func (s source) layout(shape []int) (rows, width int) {
	switch {
	case s.stacked:
		return s.experts * shape[1], shape[0] / s.experts
	case s.transposed:
		return shape[1], shape[0]
	}
	return shape[0], vec.Size(shape[1:])
}

// shapeOf returns the shape in the checkpoint of a tensor that gives so many of the rows of ours.
func (s source) shapeOf(shape []int, rows int) []int {
	_, width := s.layout(shape)
	if s.half != 0 {
		rows *= 2
	}
	switch {
	case s.experts > 0 && len(s.names) == 1:
		return []int{s.experts, rows / s.experts, width}
	case s.transposed:
		return []int{rows, width}
	}
	return append([]int{rows}, shape[1:]...)
}

// rowsIn returns how many rows of ours a tensor of the checkpoint gives.
func (s source) rowsIn(shape []int) int {
	rows := shape[0]
	if s.experts > 0 && len(shape) == 3 {
		rows *= shape[1]
	}
	if s.half != 0 {
		rows /= 2
	}
	return rows
}

// fits returns an error unless the tensors together have our shape.
func (s source) fits(c checkpoint, shape []int) error {
	wanted, _ := s.layout(shape)
	fits, rows := true, 0
	for _, name := range s.names {
		own, err := c.shape(name)
		if err != nil {
			return err
		}
		share := 0
		if len(own) > 0 {
			share = s.rowsIn(own)
		}
		fits = fits && slices.Equal(own, s.shapeOf(shape, share)) && (s.experts == 0 || share*len(s.names) == wanted)
		rows += share
	}
	if !fits || rows != wanted {
		return fmt.Errorf(
			"%.200q should have the shape %v by the settings, and does not; the two don't belong together",
			s.names[:min(len(s.names), 4)], s.shapeOf(shape, wanted))
	}
	return nil
}

// read returns our tensor, once [source.fits] has checked its shape. A matrix stays as it is stored.
func (s source) read(c checkpoint, shape []int) (*nn.Tensor, error) {
	_, width := s.layout(shape)
	matrix := &stored.Matrix{Width: width, Transposed: s.transposed, Experts: s.experts, Stacked: s.stacked}
	for _, name := range s.names {
		part, err := c[name].rows(width)
		if err != nil {
			return nil, err
		}
		if s.experts > 0 && matrix.Parts != nil && part.Type != matrix.Parts[0].Type {
			return nil, fmt.Errorf("%q is not of the type of the other experts; save the model in one precision", name)
		}
		matrix.Parts = append(matrix.Parts, s.ownRows(s.inOrder(part, matrix.Rows()))...)
	}
	tensor := nn.FromStored(matrix, shape...)
	if s.offset != 0 {
		tensor = nn.NewTensor(vec.Plus(tensor.Values(), nn.Filled(s.offset, shape...).Values()), shape...)
	}
	if !tensor.Finite() {
		return nil, fmt.Errorf("%q is not finite; the checkpoint is damaged", s.names[:min(len(s.names), 4)])
	}
	return tensor, nil
}

// inOrder moves a tensor's rows to their places. So many rows come before them.
func (s source) inOrder(part stored.Part, first int) stored.Part {
	place := func(row int) int { return s.placeOf(first+row) - first }
	moves := func(row int) bool { return place(row) != row }
	if s.order == nil || !slices.ContainsFunc(vec.Range(part.Rows), moves) {
		return part
	}
	return part.Reordered(place)
}

// ownRows returns the rows of a tensor that belong to the source.
func (s source) ownRows(part stored.Part) (own []stored.Part) {
	if s.half == 0 {
		return []stored.Part{part}
	}
	size := part.Rows / max(s.experts, 1) / 2
	for first := int(s.half-firstHalf) * size; first < part.Rows; first += 2 * size {
		own = append(own, part.Slice(first, first+size))
	}
	return own
}

func (s source) placeOf(row int) int {
	if s.order == nil {
		return row
	}
	return s.order(row)
}
