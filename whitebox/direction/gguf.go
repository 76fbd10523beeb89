package direction

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/yatbox/yatbox/internal/hf"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/yat"
)

// ControlVector returns the direction as a GGUF file for llama.cpp's --control-vector-scaled, whose scale is our
// strength.
func (d *Direction) ControlVector() ([]byte, error) {
	switch {
	case d.Gate != "":
		return nil, fmt.Errorf("a control vector can't hold the gate %s; leave the gate out, or steer with yatbox",
			d.Gate)
	case d.Layer == 0:
		return nil, errors.New("a control vector can't steer in layer 0; choose a later one with --steer-layer")
	}
	const (
		version     = uint32(3)
		typeString  = uint32(8)
		typeFloat32 = uint32(0)
	)
	file := appendGGUF([]byte("GGUF"), version, uint64(1), uint64(2)) // one tensor, and two settings
	file = appendGGUF(file, "general.architecture", typeString, "controlvector")
	file = appendGGUF(file, "general.name", typeString, d.Name)
	// The tensor's name, rank, shape, type and offset.
	file = appendGGUF(file, fmt.Sprint("direction.", d.Layer), uint32(1), uint64(len(d.Value)), typeFloat32, uint64(0))
	return aligned(append(aligned(file), memory.Recast[byte](d.Value)...)), nil
}

// appendGGUF appends numbers of a fixed size, and strings after their lengths.
func appendGGUF(file []byte, fields ...any) []byte {
	for _, field := range fields {
		if text, ok := field.(string); ok {
			file = binary.LittleEndian.AppendUint64(file, uint64(len(text)))
			field = []byte(text)
		}
		file, _ = binary.Append(file, binary.LittleEndian, field) // Each has a fixed size.
	}
	return file
}

func aligned(file []byte) []byte {
	const alignment = 32
	return append(file, make([]byte, -len(file)&(alignment-1))...)
}

// loadControlVector reads a direction for each layer of a control vector. The format has no probe, so theirs are zero.
func loadControlVector(path string, model *yat.Model) (set Set, err error) {
	vectors, err := hf.ReadControlVector(path)
	if err != nil {
		return nil, err
	}
	config := model.Config()
	for _, layer := range slices.Sorted(maps.Keys(vectors)) {
		value := vectors[layer]
		if len(value) != config.Width || layer > config.Layers {
			return nil, fmt.Errorf("%s has width %d and steers in layer %d, and the model has width %d and %d layers; "+
				"name the model that it was made for with --model",
				path, len(value), layer, config.Width, config.Layers)
		}
		if layer == config.Layers { // Some tools write this one too. No layer has that number, so llama.cpp skips it.
			continue
		}
		probe := Probe{Layer: layer, Key: make([]float32, len(value))}
		set = append(set, &Direction{Name: layerName(NameOf(path), layer), Layer: layer, Value: value, Probe: probe})
	}
	if set == nil {
		return nil, fmt.Errorf("%s steers in none of the model's layers; make it again", path)
	}
	return set, nil
}
