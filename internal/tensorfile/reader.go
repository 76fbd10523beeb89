package tensorfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/internal/vec"
)

// A Reader reads parts of a file's tensors, straight to where they are to stay. The
// library's own reader wants the whole file in memory, which would hold a model twice.
type Reader struct {
	io.Closer
	source   io.ReaderAt
	mapped   *stored.File
	metadata map[string]string
	entries  map[string]entry
}

type entry struct {
	DType   string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

var types = map[string]stored.Type{"F32": stored.F32, "F16": stored.F16, "BF16": stored.BF16}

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

// ParseHeader reads the names and shapes of the tensors from the start of a file of some size.
func ParseHeader(start []byte, size int64) (*Reader, error) {
	return newReader(bytes.NewReader(start), size)
}

// readHeader also checks that the tensors account for exactly the file's bytes, so that a damaged header can't cause
// a huge allocation.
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
			e.Offsets[0] += 8 + length // The file counts them from the end of the header.
			e.Offsets[1] += 8 + length
			r.entries[name] = e
		}
		if err != nil {
			return err
		}
	}
	end := 8 + length
	byPlace := func(a, b entry) int { return slices.Compare(a.Offsets[:], b.Offsets[:]) }
	for _, e := range slices.SortedFunc(maps.Values(r.entries), byPlace) {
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
	kind, known := types[e.DType]
	if !known {
		return fmt.Errorf("tensor %q is %.20s; only F32, F16 and BF16 can be read", name, e.DType)
	}
	bytes := float64(kind.Size(1))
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

// Metadata returns an entry of the metadata, which is empty if there is none.
func (r *Reader) Metadata(key string) string { return r.metadata[key] }

// Shape returns the shape of a tensor, or why it can't be read.
func (r *Reader) Shape(name string) ([]int, error) {
	e, ok := r.entries[name]
	if !ok {
		return nil, fmt.Errorf("tensor %q is missing", name)
	}
	return e.Shape, e.readable(name)
}

// read returns a tensor's values. Half precision is widened.
func (r *Reader) read(name string) ([]float32, error) {
	e := r.entries[name]
	if err := e.readable(name); err != nil {
		return nil, err
	}
	values := memory.Make[float32](vec.Size(e.Shape))
	bytes := memory.Recast[byte](values)
	if types[e.DType] != stored.F32 {
		bytes = make([]byte, types[e.DType].Size(len(values)))
	}
	_, err := r.source.ReadAt(bytes, e.Offsets[0])
	types[e.DType].Decode(values, bytes)
	return values, err
}

// Map is [Open] for a file whose tensors are to be used where they lie, through [Reader.Part]. It needs no closing.
func Map(path string) (*Reader, error) {
	r, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	r.mapped, err = stored.Open(path)
	return r, err
}

// Part returns a tensor of a mapped file, with a row for each index of its first axis.
func (r *Reader) Part(name string) (stored.Part, error) {
	shape, err := r.Shape(name)
	if err != nil || len(shape) == 0 {
		return stored.Part{}, cmp.Or(err, fmt.Errorf("tensor %q has no rows", name))
	}
	e := r.entries[name]
	return r.mapped.Part(types[e.DType], e.Offsets[0], shape[0], vec.Size(shape[1:]))
}
