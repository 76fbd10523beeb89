package nn

import (
	"github.com/cespare/xxhash/v2"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"encoding/json"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/vec"
)

// A Tensor is an immutable float32 array in host memory, in row-major order.
// Models and runtimes share tensors freely, so the slices that its methods
// return must not be written to.
type Tensor struct {
	shape  []int
	values []float32
}

// NewTensor takes ownership of values. It panics if they don't fill the shape.
func NewTensor(values []float32, shape ...int) *Tensor {
	if len(values) != vec.Size(shape) {
		panic(fmt.Errorf("nn: %d values don't fill the shape %v", len(values), shape))
	}
	return &Tensor{slices.Clone(shape), values}
}

// Matrix returns the matrix with the given rows, of which there is at least one.
func Matrix(rows ...[]float32) *Tensor {
	return NewTensor(slices.Concat(rows...), len(rows), len(rows[0]))
}

// Filled returns a tensor with one value everywhere.
func Filled(value float32, shape ...int) *Tensor {
	if value == 0 { // Fresh memory is zero already.
		return NewTensor(make([]float32, vec.Size(shape)), shape...)
	}
	return NewTensor(slices.Repeat([]float32{value}, vec.Size(shape)), shape...)
}

// Shape is the size of each axis; a scalar has none.
func (t *Tensor) Shape() []int { return t.shape }

// Values returns every entry.
func (t *Tensor) Values() []float32 { return t.values }

// Rows is the size of the first axis.
func (t *Tensor) Rows() int { return t.shape[0] }

// Row returns the entries at index i of the first axis.
func (t *Tensor) Row(i int) []float32 {
	width := vec.Size(t.shape[1:])
	return t.values[i*width : (i+1)*width : (i+1)*width]
}

// AllRows lists the rows.
func (t *Tensor) AllRows() [][]float32 {
	return slices.Collect(slices.Chunk(t.values, vec.Size(t.shape[1:])))
}

// Slice returns the rows from one index up to, not including, another.
func (t *Tensor) Slice(from, to int) *Tensor {
	width := vec.Size(t.shape[1:])
	return &Tensor{append([]int{to - from}, t.shape[1:]...), t.values[from*width : to*width : to*width]}
}

// Column returns a copy of column j of a matrix.
func (t *Tensor) Column(j int) []float32 {
	column := make([]float32, t.Rows())
	for i := range column {
		column[i] = t.Row(i)[j]
	}
	return column
}

// MeanRow returns the mean of a matrix's rows.
func (t *Tensor) MeanRow() []float32 {
	const block = 256 // One running sum of every row would lose digits.
	mean, sum := make([]float32, t.shape[1]), make([]float32, t.shape[1])
	for from := 0; from < t.Rows(); from += block {
		clear(sum)
		for row := from; row < min(from+block, t.Rows()); row++ {
			vec.AddScaled(sum, 1, t.Row(row))
		}
		vec.AddScaled(mean, 1/float64(t.Rows()), sum)
	}
	return mean
}

// Transposed returns a matrix with its axes swapped.
func (t *Tensor) Transposed() *Tensor {
	values := make([]float32, 0, len(t.values))
	for j := range t.shape[1] {
		values = append(values, t.Column(j)...)
	}
	return NewTensor(values, t.shape[1], t.shape[0])
}

// Edited returns a copy of t whose values have passed through edit.
func (t *Tensor) Edited(edit func(values []float32)) *Tensor {
	values := slices.Clone(t.values)
	edit(values)
	return &Tensor{t.shape, values}
}

// Plus returns the matrix t + leftᵀ·right.
func (t *Tensor) Plus(left, right *Tensor) *Tensor {
	return t.Edited(func(values []float32) {
		blas32.Gemm(blas.Trans, blas.NoTrans, 1, vec.Matrix(left.values, left.Rows()), vec.Matrix(right.values, right.Rows()), 1, vec.Matrix(values, t.Rows()))
	})
}

// Times returns the inner product of each of a matrix's rows with x.
func (t *Tensor) Times(x []float32) []float64 {
	products := make([]float64, t.Rows())
	for i := range products {
		products[i] = vec.Dot(t.Row(i), x)
	}
	return products
}

// Checksum is a quick hash of the entries.
func (t *Tensor) Checksum() uint64 { return xxhash.Sum64(memory.Recast[byte](t.values)) }

// Finite reports whether no entry is NaN or infinite.
func (t *Tensor) Finite() bool { return allFinite(t.values) }

func allFinite(values []float32) bool {
	return !slices.ContainsFunc(values, func(v float32) bool { return v-v != 0 })
}

// MarshalJSON writes the values as nested lists, as NumPy's tolist does.
func (t *Tensor) MarshalJSON() ([]byte, error) { return json.Marshal(t.nested()) }

func (t *Tensor) nested() any {
	switch len(t.shape) {
	case 0:
		return t.values[0]
	case 1:
		return t.values
	}
	rows := make([]any, t.Rows())
	for i := range rows {
		rows[i] = (&Tensor{t.shape[1:], t.Row(i)}).nested()
	}
	return rows
}
