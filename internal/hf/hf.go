// Package hf reads and writes checkpoints as Hugging Face's transformers saves them, and reads llama.cpp's GGUF
// files of them. Each family of models is one small file, which maps its settings and its tensors to ours.
package hf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/hf/hub"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/yat/nn"
)

// readConfig returns the family and shape of the model in a folder, if it can be run here.
func readConfig(dir string) (family, nn.Config, error) {
	s, err := readSettings(dir, configFile)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; give the folder that holds a model's config.json and weights, a .gguf file itself, "+
			"or an autoencoder's folder with --sae", err)
	}
	if err != nil {
		return family{}, nn.Config{}, err
	}
	f, err := familyIn(families, setting(s, "model_type", ""), s.hasExperts())
	if err != nil {
		return f, nn.Config{}, err
	}
	c, err := f.checked(s)
	if err != nil {
		return f, c, f.withExample(err)
	}
	if err := memory.Check("the model, in half precision,", 2*c.Size(0)); err != nil {
		return f, c, fmt.Errorf("%w; %s", err, smaller(f, c))
	}
	return f, c, nil
}

// smaller is the remedy for a model that does not fit in memory.
func smaller(f family, c nn.Config) string {
	const bytesInQ4 = 0.6 // a parameter, in Q4_K_M
	size := bytesInQ4 * float64(c.Size(0))
	if memory.Check("", int(size)) == nil {
		return fmt.Sprintf("a GGUF file of it in Q4_K_M would fit, in about %.0f GiB", math.Ceil(size/(1<<30)))
	}
	if c.Routing.Routed() {
		f = graniteMoE
	}
	return "use a smaller model, such as " + f.example
}

// A Model is what a checkpoint holds.
type Model struct {
	Name       string // on the Hub, if it is known; with an adapter, its base's
	Weights    *nn.Weights
	Tokenizer  data.Tokenizer
	Generation Generation
	Origin     *Origin // nil for a model that was not opened here
}

// Open reads a model, or a LoRA adapter merged into its base, from a folder, a GGUF file or the Hub.
func Open(ctx context.Context, from hub.Source) (Model, error) {
	info, err := os.Stat(from.Name)
	if err == nil && !info.IsDir() {
		return openGGUF(ctx, from.Name)
	}
	if name, quant, ok := hub.CutQuant(from.Name); ok && err != nil {
		return downloadGGUF(ctx, hub.Source{Name: name, Revision: from.Revision}, quant)
	}
	dir, err := locate(ctx, from)
	if err != nil {
		return Model{}, err
	}
	if !exists(dir, adapterConfigFile) {
		return openFolder(ctx, from, dir, nil)
	}
	adapter, err := openLoRA(dir)
	if err != nil {
		return Model{}, err
	}
	if exists(dir, configFile) { // The base is in the same folder.
		return openFolder(ctx, from, dir, adapter)
	}
	dir, err = locate(ctx, adapter.base)
	if err != nil {
		return Model{}, fmt.Errorf("the adapter's base: %w; base_model_name_or_path in %s names it",
			err, adapterConfigFile)
	}
	return openFolder(ctx, adapter.base, dir, adapter)
}

// openFolder reads the model in a folder. The adapter, if there is one, may bring a tokenizer and settings of its own.
func openFolder(ctx context.Context, from hub.Source, dir string, adapter *lora) (m Model, err error) {
	f, config, err := readConfig(dir)
	if err != nil {
		return m, err
	}
	own := dir
	if adapter != nil {
		own = adapter.dir
	}
	var reading errgroup.Group
	reading.Go(func() (err error) {
		m.Tokenizer, err = tokenizers.LoadOver(own, dir)
		return err
	})
	weights, err := f.weights(ctx, dir, config, adapter)
	if err := cmp.Or(reading.Wait(), err); err != nil {
		return m, err
	}
	m.Name = nameOf(from, dir)
	m.Weights = weights
	m.Origin = &Origin{weights: weights}
	if adapter == nil {
		if m.Origin.base, err = baseOf(from.Name, from.Revision, dir); err != nil {
			return m, err
		}
	}
	m.Generation, err = readGeneration(own, dir)
	return m.reconciled(), err
}

// reconciled makes the tokenizer agree with the token tables. Those may have rows that only pad them, or may lack
// rows for the last tokens, as the smaller Gemma 3 models lack one for images.
func (m Model) reconciled() Model {
	config := &m.Weights.Config
	m.Tokenizer = tokenizers.Limit(m.Tokenizer, config.Vocabulary)
	if config.Vocabulary == m.Tokenizer.Size() {
		config.Vocabulary = 0 // The config states it only where it is not the tokenizer's size.
	}
	return m
}

// nameOf returns a model's name on the Hub, which a local folder's config.json may record.
func nameOf(from hub.Source, dir string) string {
	if s, err := readSettings(dir, configFile); err == nil && from.Name == dir {
		from.Name = setting(s, "_name_or_path", "")
	}
	if !hub.ValidName(from.Name) {
		return ""
	}
	return from.Name
}
