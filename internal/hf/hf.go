// Package hf reads and writes checkpoints as Hugging Face's transformers saves them, and reads
// llama.cpp's GGUF files of them. Each architecture is one small file, which maps its settings and its tensors to ours.
package hf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/hf/hub"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/yat/nn"
)

// An architecture is a model_type of transformers.
type architecture struct {
	// config reads the settings, and refuses those that it can't obey.
	config func(s *settings) nn.Config
	// settings is the way back, and class is transformers' for such a model.
	settings func(c nn.Config) object
	class    string
	// base is the prefix that a checkpoint's names may have, and layer the format of a layer's.
	base, layer string
	// tensors gives the source of each of our fields, by its local name.
	tensors func(c nn.Config) map[string]source
}

type object = map[string]any

var architectures = map[string]architecture{
	"gemma3_text": gemma3, "gpt2": gpt2, "gpt_neox": neoX, "llama": llama, "mistral": mistral, "qwen2": qwen2, "qwen3": qwen3,
}

// readConfig returns the architecture and shape of the model in a folder, if it can be run here.
func readConfig(dir string) (architecture, nn.Config, error) {
	s, err := readSettings(dir, configFile)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; give the folder that holds a model's config.json and weights, a .gguf file itself, or an autoencoder's folder with --sae", err)
	}
	if err != nil {
		return architecture{}, nn.Config{}, err
	}
	a, err := architectureIn(architectures, setting(s, "model_type", ""))
	if err != nil {
		return a, nn.Config{}, err
	}
	c, err := a.checked(s)
	if err != nil {
		return a, c, err
	}
	if err := memory.Check("the model, in half precision,", 2*c.Size(0)); err != nil {
		return a, c, fmt.Errorf("%w; use a smaller model, or a quantized GGUF file", err)
	}
	return a, c, nil
}

func architectureIn(all map[string]architecture, name string) (architecture, error) {
	a, known := all[name]
	if !known {
		return a, fmt.Errorf("the architecture %.40q is not supported; use one of %s", name, strings.Join(slices.Sorted(maps.Keys(all)), ", "))
	}
	return a, nil
}

// checked returns the shape that the settings give, if it can be run here.
func (a architecture) checked(s *settings) (nn.Config, error) {
	s.unset("quantization_config", "auto_map", "pruned_heads", "add_cross_attention", "transformers_weights")
	s.only("is_causal", true)
	c := a.config(s)
	return c, cmp.Or(s.err, c.Check(0))
}

// A Model is what a checkpoint holds.
type Model struct {
	Name       string // on the Hub, if it is known; with an adapter, its base's
	Weights    *nn.Weights
	Tokenizer  data.Tokenizer
	Generation Generation
}

// Open reads a model, or a LoRA adapter merged into its base, from a folder, a GGUF file or the Hub.
func Open(ctx context.Context, from hub.Source) (m Model, err error) {
	if info, err := os.Stat(from.Name); err == nil && !info.IsDir() {
		return openGGUF(ctx, from.Name)
	} else if name, quant, ok := hub.CutQuant(from.Name); ok && err != nil {
		return downloadGGUF(ctx, hub.Source{Name: name, Revision: from.Revision}, quant)
	}
	dir, err := locate(ctx, from)
	if err != nil {
		return m, err
	}
	var adapter *lora
	if exists(dir, adapterConfigFile) {
		if adapter, err = openLoRA(dir); err != nil {
			return m, err
		}
	}
	if adapter != nil && !exists(dir, configFile) {
		from = adapter.base
		if dir, err = locate(ctx, from); err != nil {
			return m, fmt.Errorf("the adapter's base: %w; base_model_name_or_path in %s names it", err, adapterConfigFile)
		}
	}
	a, config, err := readConfig(dir)
	if err != nil {
		return m, err
	}
	var reading errgroup.Group
	reading.Go(func() (err error) { m.Tokenizer, err = tokenizers.Load(dir); return err })
	weights, err := a.read(ctx, dir, config, adapter)
	if err := cmp.Or(reading.Wait(), err); err != nil {
		return m, err
	}
	m.Weights, m.Name = weights, nameOf(from, dir)
	m.Generation, err = readGeneration(dir)
	return m.trimmed(), err
}

// trimmed leaves the size of the vocabulary unsaid where it is the tokenizer's.
func (m Model) trimmed() Model {
	if m.Weights.Config.Vocabulary == m.Tokenizer.Size() {
		m.Weights.Config.Vocabulary = 0
	}
	return m
}

// locate returns a source's folder, which it downloads if it is not one already.
func locate(ctx context.Context, from hub.Source) (string, error) {
	if info, err := os.Stat(from.Name); err == nil && info.IsDir() {
		return from.Name, nil
	}
	dir, err := hub.FetchOptional(ctx, from, configFile, adapterConfigFile)
	if err == nil && exists(dir, adapterConfigFile) {
		if dir, err = hub.Fetch(ctx, from, adapterFile); !exists(dir, configFile) {
			return dir, err
		}
	}
	if err != nil {
		return "", err
	}
	return download(ctx, from)
}

func nameOf(from hub.Source, dir string) string {
	if s, err := readSettings(dir, configFile); err == nil && from.Name == dir {
		from.Name = setting(s, "_name_or_path", "")
	}
	if !hub.ValidName(from.Name) {
		return ""
	}
	return from.Name
}
