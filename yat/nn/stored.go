package nn

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
	"weak"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/internal/vec"
)

// A storedMatrix is a [Tensor] as its file has it, with what is costly to find out twice.
type storedMatrix struct {
	*stored.Matrix
	meanRow     func() []float32
	fingerprint func() uint64
	finite      func() bool

	mu       sync.Mutex
	widened  weak.Pointer[float32] // lasts while anyone uses it
	gathered atomic.Int64          // lines read across the stored rows
}

// FromStored returns the tensor that a stored matrix stands for. A vector is widened.
func FromStored(m *stored.Matrix, shape ...int) *Tensor {
	if len(shape) != 2 {
		values := memory.Make[float32](vec.Size(shape))
		m.Decode(values)
		return NewTensor(values, shape...)
	}
	s := &storedMatrix{Matrix: m, fingerprint: sync.OnceValue(m.Hash), finite: sync.OnceValue(m.Finite)}
	s.meanRow = sync.OnceValue(s.mean)
	return &Tensor{shape: slices.Clone(shape), stored: s}
}

// Stored returns how a tensor of one axis or more is held. What was made or edited here is in float32.
func (t *Tensor) Stored() *stored.Matrix {
	if t.stored != nil {
		return t.stored.Matrix
	}
	whole := stored.Part{Type: stored.F32, Rows: t.Rows(), Bytes: memory.Recast[byte](t.Values())}
	return &stored.Matrix{Parts: []stored.Part{whole}, Width: t.rowSize()}
}

// Widened reports whether [Tensor.Values] is the tensor itself, and not a copy.
func (t *Tensor) Widened() bool { return t.stored == nil }

// Bytes is the memory that the tensor takes.
func (t *Tensor) Bytes() int {
	if t.stored != nil {
		return t.stored.Size()
	}
	return 4 * t.Size()
}

// Fingerprint is a hash of the tensor as it is held. For a stored one it is far quicker than [Tensor.Checksum].
func (t *Tensor) Fingerprint() uint64 {
	if t.stored != nil {
		return t.stored.fingerprint()
	}
	return t.Checksum()
}

// Intact returns an error if the file that holds any of the tensors has changed since it was opened.
func Intact(tensors ...*Tensor) error {
	var last *stored.File
	for _, t := range tensors {
		for i := 0; t.stored != nil && i < len(t.stored.Parts); i++ {
			if file := t.stored.Parts[i].File; file != last && file != nil {
				if err := file.Err(); err != nil {
					return err
				}
				last = file
			}
		}
	}
	return nil
}

func (s *storedMatrix) values() []float32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first := s.widened.Value(); first != nil {
		return unsafe.Slice(first, s.Rows()*s.Width)
	}
	values := s.Widened()
	s.widened = weak.Make(&values[0])
	s.gathered.Store(0)
	return values
}

// line returns a row of the matrix that s stands for, or else a column.
func (s *storedMatrix) line(i int, row bool) []float32 {
	shape := s.Shape()
	length := shape[0]
	if row {
		length = shape[1]
	}
	if row && s.Transposed && s.readsWidened(shape[0]) {
		return slices.Clone(s.values()[i*length:][:length]) // A part of the copy would keep all of it.
	}
	line := make([]float32, length)
	switch {
	case s.Stacked && row:
		s.Expert(i/s.Width).Column(line, i%s.Width)
	case s.Stacked:
		for expert := range s.Experts {
			s.Expert(expert).Row(line[expert*s.Width:], i)
		}
	case row == s.Transposed:
		s.Column(line, i)
	default:
		s.Row(line, i)
	}
	return line
}

// readsWidened counts one more line across the stored rows, of which there are so many. Whoever reads many slots'
// values is served from a widened copy, since such a line costs a cache miss or a block for each entry.
func (s *storedMatrix) readsWidened(lines int) bool {
	const few = 16
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.widened.Value() != nil || s.gathered.Add(1) > int64(lines/few)
}

// times returns the inner product of each row with x.
func (s *storedMatrix) times(x []float32) (products []float64) {
	switch {
	case s.Stacked:
		for expert := range s.Experts {
			products = append(products, s.Expert(expert).Mixture(x)...)
		}
		return products
	case s.Transposed:
		return s.Mixture(x)
	}
	return s.Dots(x)
}

// mean returns the mean of the rows.
func (s *storedMatrix) mean() []float32 {
	rows := s.Shape()[0]
	shares := Filled(1/float32(rows), rows).values
	if !s.Transposed {
		return vec.Convert[float32](s.Mixture(shares))
	}
	mean := make([]float32, s.Shape()[1])
	for block := range slices.Chunk(s.Dots(shares[:s.Width]), len(mean)) {
		vec.AddScaled(mean, 1, vec.Convert[float32](block))
	}
	return mean
}
