package yat

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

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

// Open returns the model that source names: a model file, the post's model.json, a
// folder that transformers saved, or a name on Hugging Face, such as "gpt2" or
// "HuggingFaceTB/SmolLM2-135M"; see docs/models.md. An empty source is [Shakespeare],
// and "prototypes" is [Prototypes].
func Open(ctx context.Context, source string) (*Model, error) {
	if source == "" {
		return Shakespeare()
	}
	switch info, err := os.Stat(source); {
	case err == nil && info.IsDir():
		return openPretrained(ctx, source, func(context.Context, string) (string, error) { return source, nil })
	case err == nil && filepath.Ext(source) == ".json":
		return loadPost(source)
	case err == nil:
		return Load(source)
	case source == "prototypes":
		return Prototypes()
	case hub.ValidName(source) && !looksLocal(source):
		return openPretrained(ctx, source, func(ctx context.Context, name string) (string, error) { return hf.Download(ctx, name, "") })
	default:
		return nil, fmt.Errorf("%w; give a model file, a folder, or a Hugging Face name such as openai-community/gpt2", err)
	}
}

func openPretrained(ctx context.Context, source string, find func(context.Context, string) (dir string, err error)) (m *Model, err error) {
	defer func() {
		if err != nil && !strings.Contains(err.Error(), source) {
			err = fmt.Errorf("%s: %w", source, err)
		}
	}()
	dir, err := find(ctx, source)
	if err != nil {
		return nil, err
	}
	weights, tokenizer, err := hf.Load(ctx, dir)
	if err != nil {
		return nil, err
	}
	if m, err = modelOf(weights, tokenizer); err == nil {
		if m.name = source; dir == source {
			m.name = hf.NameIn(dir)
		}
	}
	return m, err
}

// looksLocal keeps a mistyped path from being sent to Hugging Face.
func looksLocal(name string) bool {
	_, err := os.Stat(filepath.Dir(name))
	return err == nil && filepath.Dir(name) != "." || slices.Contains([]string{".safetensors", ".json", ".yat"}, filepath.Ext(name))
}
