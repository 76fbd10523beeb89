// Package tensorfile reads and writes safetensors files of float32 arrays.
package tensorfile

import (
	"fmt"
	"io"
	"os"
	"slices"
	"unsafe"

	"github.com/gomlx/compute/dtypes/bfloat16"
	"github.com/gomlx/compute/dtypes/float16"
	"github.com/nlpodyssey/safetensors"

	"github.com/yatbox/yatbox/internal/outfile"
)

// maxBytes is the size of the largest file that is read.
const maxBytes = 16 << 30

// An Array is a tensor's shape and its values in row-major order.
type Array struct {
	Shape  []int
	Values []float32
}

// A File is a parsed safetensors file.
type File struct {
	Metadata map[string]string
	tensors  safetensors.SafeTensors
}

// Read parses the file at path.
func Read(path string) (*File, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxBytes {
		return nil, fmt.Errorf("%s is larger than the limit of 16 GiB", path)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := Parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

// Parse checks that the header accounts for exactly the bytes of content, which
// the File goes on to share. Nothing is allocated on the header's word.
func Parse(content []byte) (*File, error) {
	_, header, err := safetensors.ReadMetadata(content)
	if err != nil {
		return nil, fmt.Errorf("truncated, or not a safetensors file (%w); restore it or make it again", err)
	}
	tensors, err := safetensors.Deserialize(content)
	return &File{header.Metadata(), tensors}, err
}

// Names lists the tensors, sorted.
func (f *File) Names() []string { return slices.Sorted(slices.Values(f.tensors.Names())) }

// Array returns the named tensor. Half precision is widened.
func (f *File) Array(name string) (Array, error) {
	stored, ok := f.tensors.Tensor(name)
	if !ok {
		return Array{}, fmt.Errorf("tensor %q is missing", name)
	}
	var array Array
	for _, size := range stored.Shape() {
		if size == 0 {
			return Array{}, fmt.Errorf("tensor %q is empty", name)
		}
		array.Shape = append(array.Shape, int(size))
	}
	switch stored.DType() {
	case safetensors.F32:
		array.Values = Recast[float32](stored.Data())
	case safetensors.F16:
		array.Values = widen(Recast[float16.Float16](stored.Data()))
	case safetensors.BF16:
		array.Values = widen(Recast[bfloat16.BFloat16](stored.Data()))
	default:
		return Array{}, fmt.Errorf("tensor %q is %s; only F32, F16 and BF16 can be read", name, stored.DType())
	}
	return array, nil
}

func widen[Half interface{ Float32() float32 }](halves []Half) []float32 {
	values := make([]float32, len(halves))
	for i, half := range halves {
		values[i] = half.Float32()
	}
	return values
}

// Recast views a slice of numbers as another kind, without copying. The format
// is little-endian, as is every machine that GoMLX runs on.
func Recast[To, From any](from []From) []To {
	size := len(from) * int(unsafe.Sizeof(*new(From))) / int(unsafe.Sizeof(*new(To)))
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(from))), size)
}

// Write replaces the file at path in one step: after a crash or a full disk it
// holds either what it held before or all of the new content.
func Write(path string, arrays map[string]Array, metadata map[string]string) error {
	views := make(map[string]view, len(arrays))
	for name, array := range arrays {
		views[name] = view{array}
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(safetensors.SerializeToWriter(views, metadata, writer)) }()
	if err := outfile.Write(path, reader); err != nil {
		return fmt.Errorf("saving %s: %w", path, err)
	}
	return nil
}

// view stands in for the library's own, which refuses scalars.
type view struct{ array Array }

func (v view) DType() safetensors.DType { return safetensors.F32 }
func (v view) Data() []byte             { return Recast[byte](v.array.Values) }
func (v view) DataLen() uint64          { return uint64(len(v.Data())) }

func (v view) Shape() []uint64 {
	shape := make([]uint64, len(v.array.Shape))
	for axis, size := range v.array.Shape {
		shape[axis] = uint64(size)
	}
	return shape
}
