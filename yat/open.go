package yat

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/yatbox/yatbox/internal/hub"
	"github.com/yatbox/yatbox/internal/tensorfile"
)

//go:generate go run ../cmd/yatbox train --out shakespeare.safetensors --force --weights-only --backend xla:cpu

//go:embed shakespeare.safetensors
var builtIn string

var shakespeare = sync.OnceValues(func() (*Model, error) {
	file, err := tensorfile.Parse([]byte(builtIn))
	if err != nil {
		return nil, err
	}
	return fromFile(file)
})

// Shakespeare returns the built-in model: the post's architecture, trained on
// tinyshakespeare with the default recipe. `make model` trains it again.
func Shakespeare() (*Model, error) { return shakespeare() }

var shortNames = map[string]string{
	"gpt2":        "openai-community/gpt2",
	"gpt2-medium": "openai-community/gpt2-medium",
	"gpt2-large":  "openai-community/gpt2-large",
	"gpt2-xl":     "openai-community/gpt2-xl",
	"distilgpt2":  "distilbert/distilgpt2",
}

// Open returns the model that source names: a model file, the post's model.json,
// a folder with a GPT-2 as transformers saves it, or a GPT-2 on Hugging Face,
// such as "openai-community/gpt2". An empty source is [Shakespeare].
func Open(ctx context.Context, source string) (*Model, error) {
	if source == "" {
		return Shakespeare()
	}
	info, err := os.Stat(source)
	switch name := cmp.Or(shortNames[source], source); {
	case err == nil && info.IsDir():
		return loadGPT2(source)
	case err == nil && filepath.Ext(source) == ".json":
		return loadPost(source)
	case err == nil:
		return Load(source)
	case hub.ValidName(name) && !looksLocal(name):
		return downloadGPT2(ctx, name)
	}
	return nil, fmt.Errorf("%w; give a model file, a folder, or a Hugging Face name such as openai-community/gpt2", err)
}

// looksLocal keeps a mistyped path from being sent to Hugging Face.
func looksLocal(name string) bool {
	_, err := os.Stat(filepath.Dir(name))
	return err == nil || slices.Contains([]string{".safetensors", ".json", ".yat"}, filepath.Ext(name))
}
