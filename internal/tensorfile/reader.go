package tensorfile

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/gomlx/compute/dtypes/float16"
	"github.com/yatbox/yatbox/internal/memory"
)

// A Reader reads parts of a file's tensors, straight to where they are to stay. The
// library's own reader wants the whole file in memory, which would hold a model twice.
type Reader struct {
	io.Closer
	source   io.ReaderAt
	metadata map[string]string
	entries  map[string]entry
}

type entry struct {
	DType   string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

var floatBytes = map[string]int64{"F32": 4, "F16": 2, "BF16": 2}

// Open reads the header of the file at path.
func Open(path string) (*Reader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var reader *Reader
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		err = errors.New("this is a folder; give the name of a file")
	} else if err == nil {
		reader, err = newReader(file, info.Size())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	reader.Closer = file
	return reader, nil
}

func newReader(source io.ReaderAt, size int64) (*Reader, error) {
	r := &Reader{source: source, entries: map[string]entry{}}
	if err := r.readHeader(size); err != nil {
		return nil, fmt.Errorf("truncated, or not a safetensors file (%w); restore it or make it again", err)
	}
	return r, nil
}

// readHeader checks that the tensors account for exactly the file's bytes, so nothing is allocated on their word alone.
func (r *Reader) readHeader(size int64) error {
	const mostHeader = 100 << 20 // the format's own limit
	var length int64
	if err := binary.Read(io.NewSectionReader(r.source, 0, size), binary.LittleEndian, &length); err != nil {
		return err
	}
	if length < 0 || length > min(size-8, mostHeader) {
		return errors.New("its header is too long")
	}
	var header map[string]json.RawMessage
	if err := json.NewDecoder(io.NewSectionReader(r.source, 8, length)).Decode(&header); err != nil {
		return err
	}
	for name, raw := range header {
		var err error
		if name == "__metadata__" {
			err = json.Unmarshal(raw, &r.metadata)
		} else {
			var e entry
			err = json.Unmarshal(raw, &e)
			e.Offsets[0], e.Offsets[1] = e.Offsets[0]+8+length, e.Offsets[1]+8+length
			r.entries[name] = e
		}
		if err != nil {
			return err
		}
	}
	end := 8 + length
	for _, e := range slices.SortedFunc(maps.Values(r.entries), func(a, b entry) int { return slices.Compare(a.Offsets[:], b.Offsets[:]) }) {
		if e.Offsets[0] != end || e.Offsets[1] < end {
			return errors.New("its tensors overlap, or leave gaps")
		}
		end = e.Offsets[1]
	}
	if end != size {
		return fmt.Errorf("its header describes %d bytes, and it has %d", end, size)
	}
	return nil
}

func (e entry) readable(name string) error {
	bytes := float64(floatBytes[e.DType])
	if bytes == 0 {
		return fmt.Errorf("tensor %q is %.20s; only F32, F16 and BF16 can be read", name, e.DType)
	}
	for _, size := range e.Shape {
		bytes *= float64(max(size, 0))
	}
	if bytes == 0 || bytes != float64(e.Offsets[1]-e.Offsets[0]) {
		return fmt.Errorf("tensor %q is empty, or its shape does not fit its bytes", name)
	}
	return nil
}

// Names lists the tensors, sorted.
func (r *Reader) Names() []string { return slices.Sorted(maps.Keys(r.entries)) }

// Shape returns the shape of a tensor, or why it can't be read.
func (r *Reader) Shape(name string) ([]int, error) {
	e, ok := r.entries[name]
	if !ok {
		return nil, fmt.Errorf("tensor %q is missing", name)
	}
	return e.Shape, e.readable(name)
}

// ReadAt fills into with a tensor's values from an index on. Half precision is widened.
func (r *Reader) ReadAt(name string, into []float32, index int) error {
	e := r.entries[name]
	bytes := memory.Recast[byte](into)
	bytes = bytes[:int64(len(into))*floatBytes[e.DType]]
	_, err := r.source.ReadAt(bytes, e.Offsets[0]+int64(index)*floatBytes[e.DType])
	// Widening runs backwards, so that it overwrites only what it has read.
	switch halves := memory.Recast[uint16](bytes); e.DType {
	case "BF16":
		for i := len(into) - 1; i >= 0; i-- {
			into[i] = math.Float32frombits(uint32(halves[i]) << 16)
		}
	case "F16":
		widened := float16Table()
		for i := len(into) - 1; i >= 0; i-- {
			into[i] = widened[halves[i]]
		}
	}
	return err
}

var float16Table = sync.OnceValue(func() *[1 << 16]float32 {
	var table [1 << 16]float32
	for bits := range table {
		table[bits] = float16.Float16(bits).Float32()
	}
	return &table
})
