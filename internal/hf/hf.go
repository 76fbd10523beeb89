// Package hf reads checkpoints as Hugging Face's transformers saves them. Each
// architecture is one small file, which maps its settings and its tensors to ours.
package hf

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/hf/hub"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/yat/nn"
)

// An architecture is a model_type of transformers.
type architecture struct {
	// config reads the settings, and refuses those that it can't obey.
	config func(s *settings) nn.Config
	// base is the prefix that a checkpoint's names may have, and layer the format of a layer's.
	base, layer string
	// tensors gives the source of each of our fields, by its local name.
	tensors func(c nn.Config) map[string]source
}

var architectures = map[string]architecture{"gpt2": gpt2, "gpt_neox": neoX, "llama": llama, "qwen2": qwen2, "qwen3": qwen3}

// readConfig returns the architecture and shape of the model in a folder, if it can be run here.
func readConfig(dir string) (architecture, nn.Config, error) {
	s := &settings{}
	if err := data.ReadJSON(filepath.Join(dir, "config.json"), &s.values); err != nil {
		return architecture{}, nn.Config{}, err
	}
	name := setting(s, "model_type", "")
	a, known := architectures[name]
	if !known {
		return a, nn.Config{}, fmt.Errorf("the architecture %q is not supported; use one of %s", name, strings.Join(slices.Sorted(maps.Keys(architectures)), ", "))
	}
	s.unset("quantization_config", "auto_map", "pruned_heads", "add_cross_attention")
	s.only("is_causal", true)
	c := a.config(s)
	if err := cmp.Or(s.err, c.Check(0)); err != nil {
		return a, c, err
	}
	if err := memory.Check("the model, in float32,", 4*c.Size(0)); err != nil {
		return a, c, fmt.Errorf("%w; use a smaller model", err)
	}
	return a, c, nil
}

// Load reads the model in a folder.
func Load(ctx context.Context, dir string) (weights *nn.Weights, tokenizer data.Tokenizer, err error) {
	a, config, err := readConfig(dir)
	if err != nil {
		return nil, nil, err
	}
	var reading errgroup.Group
	reading.Go(func() (err error) { tokenizer, err = data.LoadTokenizer(dir); return err })
	weights, err = a.read(ctx, dir, config)
	if err := cmp.Or(reading.Wait(), err); err != nil {
		return nil, nil, err
	}
	if weights.Config.Vocabulary == tokenizer.Size() {
		weights.Config.Vocabulary = 0
	}
	return weights, tokenizer, nil
}

// NameIn returns the name on the Hub that a folder's config gives its model, if any.
func NameIn(dir string) string {
	var config struct {
		Name string `json:"_name_or_path"`
	}
	if data.ReadJSON(filepath.Join(dir, "config.json"), &config) != nil || !hub.ValidName(config.Name) {
		return ""
	}
	return config.Name
}
