package yat

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/hf"
	"github.com/yatbox/yatbox/internal/hf/hub"
	"github.com/yatbox/yatbox/internal/tensorfile"
)

//go:generate go run ../cmd/yatbox train --out shakespeare.safetensors --force --weights-only --backend xla:cpu

//go:embed shakespeare.safetensors
var builtIn string

var shakespeare = sync.OnceValues(func() (*Model, error) { return fromEmbedded(builtIn) })

func fromEmbedded(content string) (*Model, error) {
	file, err := tensorfile.Parse([]byte(content))
	if err != nil {
		return nil, err
	}
	return fromFile(file)
}

// Shakespeare returns the built-in model: the post's architecture, trained on
// tinyshakespeare with the default recipe. `make model` trains it again.
func Shakespeare() (*Model, error) { return shakespeare() }

// Open returns the model that source names; see docs/models.md. That is a model file, the post's model.json, a GGUF
// file, a folder that transformers or PEFT saved, or a name on Hugging Face, such as "gpt2". A name may end in
// ":Q4_K_M" or the like, for a GGUF file there. An empty source is [Shakespeare], and "prototypes" is [Prototypes].
func Open(ctx context.Context, source string) (*Model, error) { return OpenAt(ctx, source, "") }

// OpenAt is [Open] for a branch, a tag or a commit of a model on Hugging Face, such as Pythia's step1000.
func OpenAt(ctx context.Context, source, revision string) (*Model, error) {
	opened, err := open(ctx, source, revision)
	if err != nil || source == "" {
		return opened, err
	}
	m := *opened // A built-in model is shared.
	m.source = filepath.Base(source)
	return &m, nil
}

// Label is what messages call the model: its name on the Hub, or else the file or folder that it was opened from.
func (m *Model) Label() string { return cmp.Or(m.name, m.source, "an unnamed model") }

func open(ctx context.Context, source, revision string) (*Model, error) {
	info, err := os.Stat(source)
	name, _, quantized := hub.CutQuant(source)
	onHub := err != nil && (hub.ValidName(source) || quantized) && !looksLocal(name)
	switch {
	case revision != "" && source == "":
		return nil, errors.New("the built-in model has no revisions; " +
			"name a model on Hugging Face with --model, or leave the revision out")
	case revision != "" && !onHub:
		return nil, fmt.Errorf("only a model on Hugging Face has revisions, and %q is none; leave the revision out",
			source)
	case source == "":
		return Shakespeare()
	case onHub || err == nil && (info.IsDir() || hf.IsGGUF(source)):
		return openPretrained(ctx, hub.Source{Name: source, Revision: revision})
	case err == nil && filepath.Ext(source) == ".json":
		return loadPost(source)
	case err == nil:
		return Load(source)
	case source == "prototypes":
		return Prototypes()
	}
	return nil, fmt.Errorf("%w; give a model file, a folder, or a Hugging Face name such as openai-community/gpt2", err)
}

// OpenTokenizer returns the tokenizer of a model that [Open] would open, or that in a tokenizer.json.
// From Hugging Face it fetches no weights.
func OpenTokenizer(ctx context.Context, source string) (data.Tokenizer, error) {
	info, err := os.Stat(source)
	switch {
	case err != nil && hub.ValidName(source) && !looksLocal(source):
		return hf.OpenTokenizer(ctx, source)
	case err == nil && info.IsDir():
		return data.LoadTokenizer(source)
	case err == nil && filepath.Base(source) == "tokenizer.json":
		return data.LoadTokenizer(filepath.Dir(source))
	case err == nil && filepath.Ext(source) == ".json":
		return nil, fmt.Errorf("a tokenizer's file must be named tokenizer.json; rename %s", source)
	}
	model, err := Open(ctx, source)
	if err != nil {
		return nil, err
	}
	return model.Tokenizer(), nil
}

func openPretrained(ctx context.Context, from hub.Source) (m *Model, err error) {
	opened, err := hf.Open(ctx, from)
	if err == nil {
		m, err = modelOf(opened.Weights, opened.Tokenizer)
	}
	if err != nil && !strings.Contains(err.Error(), from.Name) {
		err = fmt.Errorf("%s: %w", from.Name, err)
	}
	if err != nil {
		return nil, err
	}
	m.name = opened.Name
	m.origin = opened.Origin
	return m.withGenerationSettings(opened.Generation), nil
}

// looksLocal keeps a mistyped path from being sent to Hugging Face.
func looksLocal(name string) bool {
	_, err := os.Stat(filepath.Dir(name))
	inFolder := err == nil && filepath.Dir(name) != "."
	return inFolder || slices.Contains([]string{".safetensors", ".json", ".yat", ".gguf"}, filepath.Ext(name))
}
