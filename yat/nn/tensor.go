package nn

import (
	"encoding/json"
	"fmt"
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/internal/vec"
)

// A Tensor is an immutable float32 array, in row-major order. Models and runtimes share tensors freely, so the slices
// that its methods return must not be written to.
//
// A pretrained model's matrices stay as their file stores them, and are widened as they are read. For those,
// [Tensor.Values] makes a copy, and [Tensor.Row] is cheap.
//
// What a device has computed stays there until its numbers are first read. Until then, [Tensor.Slice] and [Stacked]
// move nothing, and using the tensor in further work sends nothing.
type Tensor struct {
	shape []int
	// One of these three is set.
	values []float32
	stored *storedMatrix
	joined *joined
}

// NewTensor takes ownership of values. It panics if they don't fill the shape.
func NewTensor(values []float32, shape ...int) *Tensor {
	if len(values) != vec.Size(shape) {
		panic(fmt.Errorf("nn: %d values don't fill the shape %v", len(values), shape))
	}
	return &Tensor{shape: slices.Clone(shape), values: values}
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
func (t *Tensor) Values() []float32 {
	switch {
	case t.stored != nil:
		return t.stored.values()
	case t.joined != nil:
		return t.joined.fetch(t.rowSize(), t.Size())
	}
	return t.values
}

// Size is the number of entries.
func (t *Tensor) Size() int { return vec.Size(t.shape) }

// Rows is the size of the first axis.
func (t *Tensor) Rows() int { return t.shape[0] }

// Row returns the entries at index i of the first axis.
func (t *Tensor) Row(i int) []float32 {
	if t.stored != nil {
		return t.stored.line(i, true)
	}
	width := t.rowSize()
	return t.Values()[i*width : (i+1)*width : (i+1)*width]
}

// AllRows lists the rows.
func (t *Tensor) AllRows() [][]float32 {
	return slices.Collect(slices.Chunk(t.Values(), t.rowSize()))
}

// Slice returns the rows from one index up to, not including, another.
func (t *Tensor) Slice(from, to int) *Tensor {
	if from < 0 || from > to || to > t.Rows() {
		panic(fmt.Errorf("nn: rows %d up to %d are not in a tensor of shape %v", from, to, t.shape))
	}
	shape := append([]int{to - from}, t.shape[1:]...)
	switch {
	case t.stored != nil && !t.stored.Transposed && from < to:
		return FromStored(t.stored.Slice(from, to), shape...)
	case !t.OnHost():
		return FromPieces(sliceOf(t.joined.pieces, from, to), shape...)
	}
	width := t.rowSize()
	return &Tensor{shape: shape, values: t.Values()[from*width : to*width : to*width]}
}

// Column returns a copy of column j of a matrix.
func (t *Tensor) Column(j int) []float32 {
	if t.stored != nil {
		return t.stored.line(j, false)
	}
	column, values, width := make([]float32, t.Rows()), t.Values(), t.rowSize()
	for i := range column {
		column[i] = values[i*width : (i+1)*width][j]
	}
	return column
}

// MeanRow returns the mean of a matrix's rows.
func (t *Tensor) MeanRow() []float32 {
	if t.stored != nil {
		return slices.Clone(t.stored.meanRow())
	}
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
	if t.Stored().Stacked {
		t = NewTensor(t.Values(), t.shape...)
	}
	flipped := *t.Stored()
	flipped.Transposed = !flipped.Transposed
	return NewTensor(flipped.Widened(), t.shape[1], t.shape[0])
}

// Edited returns a copy of t whose values have passed through edit.
func (t *Tensor) Edited(edit func(values []float32)) *Tensor {
	var values []float32
	if t.stored != nil {
		values = t.stored.Widened()
	} else {
		values = slices.Clone(t.Values())
	}
	edit(values)
	return &Tensor{shape: t.shape, values: values}
}

// Plus returns the matrix t + leftᵀ·right.
func (t *Tensor) Plus(left, right *Tensor) *Tensor {
	return t.Edited(func(values []float32) {
		a, b := vec.Matrix(left.Values(), left.Rows()), vec.Matrix(right.Values(), right.Rows())
		blas32.Gemm(blas.Trans, blas.NoTrans, 1, a, b, 1, vec.Matrix(values, t.Rows()))
	})
}

// Times returns the inner product of each of a matrix's rows with x.
func (t *Tensor) Times(x []float32) []float64 {
	if t.stored != nil {
		return t.stored.times(x)
	}
	products := make([]float64, t.Rows())
	for i := range products {
		products[i] = vec.Dot(t.Row(i), x)
	}
	return products
}

// Pieces yields the entries in order, in pieces that are valid until the next.
func (t *Tensor) Pieces() iter.Seq[[]float32] {
	if t.stored != nil {
		return t.stored.Pieces()
	}
	return slices.Values([][]float32{t.Values()})
}

// Checksum is a quick hash of the entries, whatever their stored type.
func (t *Tensor) Checksum() uint64 {
	digest := xxhash.New()
	for piece := range t.Pieces() {
		_, _ = digest.Write(memory.Recast[byte](piece)) // It can't fail.
	}
	return digest.Sum64()
}

// Equal reports whether two tensors have the same shape and entries.
func (t *Tensor) Equal(other *Tensor) bool {
	if t == other {
		return true
	}
	return slices.Equal(t.shape, other.shape) &&
		(t.Fingerprint() == other.Fingerprint() || slices.Equal(t.Values(), other.Values()))
}

// Finite reports whether no entry is NaN or infinite.
func (t *Tensor) Finite() bool {
	if t.stored != nil {
		return t.stored.finite()
	}
	return allFinite(t.Values())
}

func allFinite(values []float32) bool { return stored.F32.Finite(memory.Recast[byte](values)) }

// MarshalJSON writes the values as nested lists, as NumPy's tolist does.
func (t *Tensor) MarshalJSON() ([]byte, error) { return json.Marshal(t.nested()) }

func (t *Tensor) nested() any {
	switch len(t.shape) {
	case 0:
		return t.Values()[0]
	case 1:
		return t.Values()
	}
	rows := make([]any, t.Rows())
	for i := range rows {
		rows[i] = NewTensor(t.Row(i), t.shape[1:]...).nested()
	}
	return rows
}
