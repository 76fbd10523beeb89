package sae

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/yatbox/yatbox/yat"
)

// setFile describes a set of circuit-tracer's.
const setFile = "config.yaml"

// A set is a transcoder for each layer of a model.
type set struct {
	Model  string `yaml:"model_name"`
	Kind   string `yaml:"model_kind"`
	Input  string `yaml:"feature_input_hook"`
	Output string `yaml:"feature_output_hook"`
	// Files, if set, says where each layer's is. Otherwise they lie beside the settings, as layer_0.safetensors.
	Files []string `yaml:"transcoders"`
	// Activation is not read by circuit-tracer, which goes by whether a file has thresholds.
	Activation string `yaml:"activation"`
}

func readSet(file string) (s set, err error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return s, err
	}
	switch {
	case yaml.Unmarshal(content, &s) != nil:
		return s, fmt.Errorf("%s is not the YAML of a set of transcoders", file)
	case s.Kind != "transcoder_set":
		return s, fmt.Errorf("%s has the model_kind %.40q, and only a transcoder_set can be spliced in, "+
			"which has a transcoder for each layer", file, s.Kind)
	case s.Activation == "topk":
		return s, fmt.Errorf("%s has the activation topk; use a set with ReLU or JumpReLU", file)
	}
	return s, nil
}

// openSet reads the set that a file of the folder describes.
func (f folder) openSet(ctx context.Context, model *yat.Model, listing string) ([]*SAE, error) {
	s, err := readSet(listing)
	if err != nil {
		return nil, err
	}
	layers := model.Config().Layers
	beyond, err := f.find(ctx, layerFile(layers))
	if err != nil {
		return nil, err
	}
	if beyond != "" || s.Files != nil && len(s.Files) != layers {
		return nil, fmt.Errorf("%s does not have a transcoder for each of this model's %d layers; "+
			"use it with the model that it was trained on", f, layers)
	}
	all := make([]*SAE, layers)
	for layer := range all {
		c := config{published: true, keysAreRows: true, file: layerFile(layer)}
		c.Origin.Name = s.Model
		block := fmt.Sprintf("blocks.%d.", layer)
		if err := cmp.Or(c.setHooks(block+s.Input, block+s.Output), c.fits(model)); err != nil {
			return nil, fmt.Errorf("%s: %w", f, err)
		}
		home := f
		if s.Files != nil {
			if home, c.file, err = f.listed(s.Files[layer]); err != nil {
				return nil, err
			}
		}
		if all[layer], err = home.load(ctx, c); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func layerFile(layer int) string { return fmt.Sprintf("layer_%d.safetensors", layer) }

// listed returns the place of a file that a set names. Only a set that is on this machine can name files here.
func (f folder) listed(entry string) (home folder, file string, err error) {
	if address, err := url.Parse(entry); err == nil && address.Scheme == "hf" {
		if home, ok := onHub(address.Host+path.Dir(address.Path), address.Query().Get("revision")); ok {
			return home, path.Base(address.Path), nil
		}
	} else if f.isLocal() && filepath.IsAbs(entry) {
		return folder{dir: filepath.Dir(entry)}, filepath.Base(entry), nil
	} else if f.isLocal() {
		return f, entry, nil
	}
	return f, "", fmt.Errorf("%s lists %.200q, which is not an address such as hf://OWNER/NAME/FILE", f, entry)
}
