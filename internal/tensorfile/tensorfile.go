// Package tensorfile reads and writes safetensors files of float32 arrays.
package tensorfile

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/nlpodyssey/safetensors"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/internal/vec"
)

// maxBytes is the size of the largest file that is read.
const maxBytes = 16 << 30

// An Array is a tensor's shape and its values in row-major order.
type Array struct {
	Shape  []int
	Values []float32
	// Later, if set, gives the values when their turn to be written comes, so that they need not all be held at once.
	Later func() ([]float32, error)
}

// A File is the content of a safetensors file.
type File struct {
	Metadata map[string]string
	arrays   map[string]Array
}

// Read reads the whole file at path.
func Read(path string) (*File, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxBytes {
		return nil, fmt.Errorf("%s is larger than the limit of 16 GiB", path)
	}
	reader, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	file, err := reader.all()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

// Parse is [Read] for a file that is in memory.
func Parse(content []byte) (*File, error) {
	return Decode(bytes.NewReader(content), int64(len(content)))
}

// Decode is [Read] for a file of so many bytes at the start of a source.
func Decode(source io.ReaderAt, size int64) (*File, error) {
	reader, err := newReader(source, size)
	if err != nil {
		return nil, err
	}
	return reader.all()
}

func (r *Reader) all() (*File, error) {
	file := &File{r.metadata, map[string]Array{}}
	for name, entry := range r.entries {
		values, err := r.read(name)
		if err != nil {
			return nil, err
		}
		file.arrays[name] = Array{Shape: entry.Shape, Values: values}
	}
	return file, nil
}

// Names lists the tensors, sorted.
func (f *File) Names() []string { return slices.Sorted(maps.Keys(f.arrays)) }

// Has reports whether there is such a tensor.
func (f *File) Has(name string) bool { return f.arrays[name].Values != nil }

// Array returns the named tensor. Half precision is widened.
func (f *File) Array(name string) (Array, error) {
	array, ok := f.arrays[name]
	if !ok {
		return Array{}, fmt.Errorf("tensor %q is missing", name)
	}
	return array, nil
}

// Write replaces the file at path in one step: after a crash or a full disk it
// holds either what it held before or all of the new content.
func Write(path string, arrays map[string]Array, metadata map[string]string) error {
	err := outfile.WriteWith(path, func(file *os.File) error { return Encode(file, arrays, metadata) })
	if err != nil {
		return fmt.Errorf("saving %s: %w", path, err)
	}
	return nil
}

// Encode writes the bytes of a file that holds the arrays.
func Encode(to io.Writer, arrays map[string]Array, metadata map[string]string) error {
	reader, writer := io.Pipe()
	defer reader.Close()
	views := make(map[string]view, len(arrays))
	for name, array := range arrays {
		views[name] = view{array, writer}
	}
	go func() { writer.CloseWithError(safetensors.SerializeToWriter(views, metadata, writer)) }()
	_, err := io.Copy(to, reader)
	return err
}

// WriteFolder makes a folder of arrays and of the file that describes them, which is written last.
func WriteFolder(dir, arraysName string, arrays map[string]Array, descriptionName string, description []byte) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	if err := Write(filepath.Join(dir, arraysName), arrays, nil); err != nil {
		return err
	}
	return outfile.Write(filepath.Join(dir, descriptionName), bytes.NewReader(description))
}

// view stands in for the library's own, which refuses scalars.
type view struct {
	array Array
	pipe  *io.PipeWriter
}

func (v view) DType() safetensors.DType { return safetensors.F32 }
func (v view) DataLen() uint64          { return 4 * uint64(vec.Size(v.array.Shape)) }

func (v view) Data() []byte {
	if v.array.Later == nil {
		return memory.Recast[byte](v.array.Values)
	}
	values, err := v.array.Later()
	if err != nil {
		v.pipe.CloseWithError(err)
	}
	return memory.Recast[byte](values)
}

func (v view) Shape() []uint64 {
	shape := make([]uint64, len(v.array.Shape))
	for axis, size := range v.array.Shape {
		shape[axis] = uint64(size)
	}
	return shape
}
