package hf

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"

	"github.com/gomlx/go-huggingface/models/gguf"
)

// A ggufTensor writes its own bytes when its turn comes. Its offset is worked out when the file is written.
type ggufTensor struct {
	gguf.TensorInfo
	write func(io.Writer) error
}

// ggufShape puts the rows last, as GGUF has them.
func ggufShape(shape ...int) (reversed []uint64) {
	for _, size := range slices.Backward(shape) {
		reversed = append(reversed, uint64(size))
	}
	return reversed
}

// writeGGUF writes a file without holding any of its tensors. Each value of the metadata has its type in the file:
// a string, a bool, a number of a fixed size, or a slice of those.
func writeGGUF(to io.Writer, metadata map[string]any, tensors []ggufTensor) error {
	const version, alignment = uint32(3), 32
	padding := func(size int64) []byte { return make([]byte, -size&(alignment-1)) }
	header := appendFields([]byte("GGUF"), version, uint64(len(tensors)), uint64(len(metadata)))
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		var err error
		if header, err = appendValue(appendFields(header, key), metadata[key]); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	var offset int64
	for _, t := range tensors {
		header = appendFields(header, t.Name, uint32(len(t.Shape)), t.Shape, uint32(t.Type), offset)
		offset += t.NumBytes() + int64(len(padding(t.NumBytes())))
	}
	buffered := bufio.NewWriterSize(to, 1<<20)
	_, _ = buffered.Write(append(header, padding(int64(len(header)))...)) // Flush reports an error.
	for _, t := range tensors {
		if err := t.write(buffered); err != nil {
			return err
		}
		_, _ = buffered.Write(padding(t.NumBytes()))
	}
	return buffered.Flush()
}

// valueKinds has each kind of value at the index that is its code in a file.
var valueKinds = []reflect.Kind{
	reflect.Uint8, reflect.Int8, reflect.Uint16, reflect.Int16, reflect.Uint32, reflect.Int32, reflect.Float32,
	reflect.Bool, reflect.String, reflect.Slice, reflect.Uint64, reflect.Int64, reflect.Float64,
}

func appendValue(header []byte, value any) ([]byte, error) {
	v := reflect.ValueOf(value)
	kinds := []reflect.Kind{v.Kind()}
	if v.Kind() == reflect.Slice {
		kinds = append(kinds, v.Type().Elem().Kind())
	}
	for _, kind := range kinds {
		code := slices.Index(valueKinds, kind)
		if code < 0 {
			return nil, fmt.Errorf("GGUF has no place for a value of the type %T", value)
		}
		header = appendFields(header, uint32(code))
	}
	if v.Kind() != reflect.Slice {
		return appendFields(header, value), nil
	}
	header = appendFields(header, uint64(v.Len()))
	for i := range v.Len() {
		header = appendFields(header, v.Index(i).Interface())
	}
	return header, nil
}

// appendFields appends numbers of a fixed size, and strings after their lengths.
func appendFields(header []byte, fields ...any) []byte {
	for _, field := range fields {
		if text, ok := field.(string); ok {
			header = binary.LittleEndian.AppendUint64(header, uint64(len(text)))
			field = []byte(text)
		}
		header, _ = binary.Append(header, binary.LittleEndian, field) // Each has a fixed size.
	}
	return header
}

// floatTensor is a vector in float32.
func floatTensor(name string, values []float32) ggufTensor {
	info := gguf.TensorInfo{Name: name, Shape: ggufShape(len(values)), Type: gguf.TensorTypeF32}
	return ggufTensor{info, func(to io.Writer) error { return binary.Write(to, binary.LittleEndian, values) }}
}
