package direction

import (
	"fmt"
	"maps"
	"slices"

	"github.com/yatbox/yatbox/internal/hf"
	"github.com/yatbox/yatbox/yat"
)

// ControlVector returns the direction as a GGUF file for llama.cpp's --control-vector-scaled, whose scale is our
// strength.
func (d *Direction) ControlVector() ([]byte, error) {
	if d.Gate != "" {
		return nil, fmt.Errorf("a control vector can't hold the gate %s; leave the gate out, or steer with yatbox",
			d.Gate)
	}
	return hf.ControlVector(d.Name, map[int][]float32{d.Layer: d.Value})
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
