package direction

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/yatbox/yatbox/internal/memory"
)

// ControlVector returns the direction as a GGUF file for llama.cpp's --control-vector-scaled, whose scale is our strength.
func (d *Direction) ControlVector() ([]byte, error) {
	switch {
	case d.Gate != "":
		return nil, fmt.Errorf("a control vector can't hold the gate %s; leave the gate out, or steer with yatbox", d.Gate)
	case d.Layer == 0:
		return nil, errors.New("a control vector can't steer in layer 0; choose a later one with --steer-layer")
	}
	const version, alignment, typeString, typeFloat32 = uint32(3), 32, uint32(8), uint32(0)
	file := []byte("GGUF")
	for _, field := range []any{
		version, uint64(1), uint64(2), // tensors, and settings
		"general.architecture", typeString, "controlvector",
		"general.name", typeString, d.Name,
		fmt.Sprint("direction.", d.Layer), uint32(1), uint64(len(d.Value)), typeFloat32, uint64(0), // its rank, shape, type and offset
	} {
		if text, ok := field.(string); ok {
			file, field = binary.LittleEndian.AppendUint64(file, uint64(len(text))), []byte(text)
		}
		file, _ = binary.Append(file, binary.LittleEndian, field) // Each has a fixed size.
	}
	aligned := func(b []byte) []byte { return append(b, make([]byte, -len(b)&(alignment-1))...) }
	return aligned(append(aligned(file), memory.Recast[byte](d.Value)...)), nil
}
