package hf

import (
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// A source is the tensors of a checkpoint whose rows, one under another, make up one of ours.
type source struct {
	names      []string
	order      func(row int) int // where a row goes; nil leaves it in place
	transposed bool              // the rows are our columns, as in PyTorch's Linear
	offset     float32           // is added to every entry
}

func plain(names ...string) source      { return source{names: names} }
func transposed(names ...string) source { return source{names: names, transposed: true} }

// rows returns how many rows each of the tensors has, if together they have our shape.
func (s source) rows(c checkpoint, shape []int) (counts []int, err error) {
	if shape = slices.Clone(shape); s.transposed {
		slices.Reverse(shape)
	}
	total := 0
	for _, name := range s.names {
		stored, err := c.shape(name)
		if err != nil {
			return nil, err
		}
		if len(stored) != len(shape) || !slices.Equal(stored[1:], shape[1:]) {
			break
		}
		counts, total = append(counts, stored[0]), total+stored[0]
	}
	if total != shape[0] || len(counts) != len(s.names) {
		return nil, fmt.Errorf("%q should have the shape %v by config.json, and does not; the two don't belong together", s.names, shape)
	}
	return counts, nil
}

// read returns our tensor. It holds no more than a few rows besides.
func (s source) read(c checkpoint, shape []int) (*nn.Tensor, error) {
	const rowsAtOnce = 16 // a cache line of our columns
	counts, err := s.rows(c, shape)
	if err != nil {
		return nil, err
	}
	values, width := memory.Make[float32](vec.Size(shape)), vec.Size(shape[1:])
	var buffer []float32
	if s.transposed {
		width = shape[0]
	}
	if s.transposed || s.order != nil {
		buffer = make([]float32, rowsAtOnce*width)
	}
	first := 0
	for i, name := range s.names {
		file := c[name]
		if buffer == nil {
			err = file.ReadAt(file.name, values[first*width:][:counts[i]*width], 0)
		}
		for row := 0; buffer != nil && row < counts[i] && err == nil; row += rowsAtOnce {
			some := buffer[:min(rowsAtOnce, counts[i]-row)*width]
			err = file.ReadAt(file.name, some, row*width)
			s.place(values, some, first+row, width)
		}
		if first += counts[i]; err != nil {
			return nil, err
		}
	}
	for i := 0; s.offset != 0 && i < len(values); i++ {
		values[i] += s.offset
	}
	tensor := nn.NewTensor(values, shape...)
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

// place puts some rows, of which the first has the given number, where they go.
func (s source) place(into, some []float32, first, width int) {
	places := make([]int, len(some)/width)
	for i := range places {
		if places[i] = s.placeOf(first + i); !s.transposed {
			copy(into[places[i]*width:], some[i*width:][:width])
		}
	}
	for j, rows := 0, len(into)/width; s.transposed && j < width; j++ {
		column := into[j*rows:][:rows]
		for i, place := range places {
			column[place] = some[i*width+j]
		}
	}
}
