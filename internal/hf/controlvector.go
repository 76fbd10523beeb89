package hf

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// ReadControlVector reads a control vector of llama.cpp's: for each of some layers, what is added to its output.
func ReadControlVector(path string) (map[int][]float32, error) {
	files, err := mapSplits(path)
	if err != nil {
		return nil, err
	}
	_, tensors, err := joinGGUF(files)
	if err != nil {
		return nil, err
	}
	vectors := map[int][]float32{}
	for name, entry := range tensors {
		number, isDirection := strings.CutPrefix(name, "direction.")
		layer, err := strconv.Atoi(number)
		if !isDirection || err != nil || layer < 1 {
			return nil, fmt.Errorf("%s is not a control vector, whose tensors are direction.1 and so on; "+
				"if it is a model, give it with --model", path)
		}
		vector, err := entry.whole()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		vectors[layer] = slices.Clone(vector.Values())
	}
	return vectors, nil
}

// ControlVector returns the file that [ReadControlVector] reads. llama.cpp ignores a vector for layer 0.
func ControlVector(name string, vectors map[int][]float32) ([]byte, error) {
	var tensors []ggufTensor
	for _, layer := range slices.Sorted(maps.Keys(vectors)) {
		if layer == 0 {
			return nil, errors.New("a control vector can't steer in layer 0; choose a later one with --steer-layer")
		}
		tensors = append(tensors, floatTensor(fmt.Sprint("direction.", layer), vectors[layer]))
	}
	var file bytes.Buffer
	err := writeGGUF(&file, object{"general.architecture": "controlvector", "general.name": name}, tensors)
	return file.Bytes(), err
}
