package hf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ReadControlVector reads a control vector of llama.cpp's: for each of some layers, what is added to its output.
func ReadControlVector(path string) (map[int][]float32, error) {
	_, tensors, err := readGGUF(path)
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
