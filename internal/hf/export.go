package hf

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/yat/nn"
)

// An Exported describes a checkpoint that was written.
type Exported struct {
	Architecture string `json:"architecture"` // transformers' model_type, or in GGUF llama.cpp's name
	// DType is what config.json has transformers load the model in: the widest type among its tensors. In GGUF it is
	// the matrices' type, or empty if they keep those of the model's own file.
	DType string `json:"dtype"`
	// Tensors counts them by their type in the file.
	Tensors map[string]int `json:"tensors"`
	Bytes   int64          `json:"bytes"`
	// Rewritten names what differs from the model's own GGUF file, or the modules that an adapter changes.
	Rewritten []string `json:"rewritten,omitempty"`
	Rank      int      `json:"rank,omitempty"` // an adapter's
}

// exportMark is the entry by which a folder is known to be ours to replace.
const exportMark = "exported_by"

// Export writes a model as transformers would, without any memories that were added to it. With addsStart, its
// tokenizer puts the start token before a text. With no folder, Export only checks that it could.
func Export(ctx context.Context, m Model, addsStart bool, dir string) (Exported, error) {
	f, s, err := settingsFor(m.Weights)
	if err != nil {
		return Exported{}, err
	}
	files, err := tokenizers.PretrainedFiles(m.Tokenizer, addsStart, m.Generation)
	if err != nil {
		return Exported{}, err
	}
	tensors := f.streamed(m.Weights)
	result := describe(setting(s, "model_type", ""), tensors)
	files[configFile], err = m.configFile(s, result.DType)
	if err != nil || dir == "" {
		return result, err
	}
	return result, m.writeFolder(ctx, dir, modelFolder, files, tensors)
}

func describe(architecture string, tensors []tensorfile.Streamed) Exported {
	result := Exported{Architecture: architecture, DType: "float32", Tensors: map[string]int{}}
	for _, t := range tensors {
		result.Tensors[t.Type.String()]++
		result.Bytes += t.Size()
	}
	if len(result.Tensors) == 1 {
		result.DType = strings.ToLower(tensors[0].Type.DType.String())
	}
	return result
}

// reporter returns what makes each of so many tensors report as it is written, and stop the writing once ctx ends.
func reporter(ctx context.Context, total int) func(write func(io.Writer) error) func(io.Writer) error {
	report := progress.Of(ctx, "writing")
	done := 0
	return func(write func(io.Writer) error) func(io.Writer) error {
		return func(to io.Writer) error {
			err := write(to)
			done++
			report(done, total)
			return cmp.Or(err, ctx.Err())
		}
	}
}

// configFile returns config.json: the settings of the model's shape, and those that every architecture has.
func (m Model) configFile(s *settings, dtype string) ([]byte, error) {
	firstOf := func(ids []int32) any {
		if len(ids) == 0 {
			return nil
		}
		return ids[0]
	}
	s.set("dtype", dtype)
	s.set("torch_dtype", dtype)
	s.set("_name_or_path", m.Name)
	s.set("bos_token_id", firstOf(m.Tokenizer.Special().Start))
	s.set("eos_token_id", firstOf(m.Tokenizer.Special().End))
	s.set("pad_token_id", nil)
	s.set(exportMark, "yatbox")
	return json.MarshalIndent(s.values, "", "  ")
}

// settingsFor finds the architecture that can hold a model: the one that writes settings from which it reads the
// model's own config back.
func settingsFor(w *nn.Weights) (family, *settings, error) {
	want := explicit(w.Config, w)
	for _, name := range slices.Sorted(maps.Keys(families)) {
		f := families[name]
		if f.settings == nil {
			continue
		}
		s := &settings{}
		for key, value := range f.settings(want) {
			s.set(key, value)
		}
		s.set("model_type", name)
		s.set("architectures", []string{f.class})
		s.set("vocab_size", want.Vocabulary)
		s.set("tie_word_embeddings", want.Tied)
		if got, err := f.checked(s); err == nil && explicit(got, w) == want {
			return f, s, nil
		}
	}
	return family{}, nil, fmt.Errorf("transformers has no architecture for this model, whose FFNs are of the "+
		"kind %s; keep it as a model file", want.FFN)
}

// explicit fills in the defaults of a config for some weights.
func explicit(c nn.Config, w *nn.Weights) nn.Config {
	c.Groups = c.KVHeads()
	c.HeadSize = c.HeadWidth()
	c.Vocabulary = w.Tokens.Rows()
	return c
}

// A folderKind names the two files that make a folder a model, or an adapter.
type folderKind struct {
	config, weights string
	// isOurs reports whether a folder with such a config is an export.
	isOurs func(dir string) bool
}

var modelFolder = folderKind{config: configFile, weights: weightsFile, isOurs: func(dir string) bool {
	s, err := readSettings(dir, configFile)
	return err == nil && s.has(exportMark)
}}

// writeFolder drafts every file before it replaces any. It removes the config first and puts it back last, so a
// folder that opens is whole.
func (m Model) writeFolder(
	ctx context.Context, dir string, kind folderKind, files map[string][]byte, tensors []tensorfile.Streamed,
) error {
	if err := kind.checkDestination(dir, files); err != nil {
		return err
	}
	if os.Mkdir(dir, 0o777) == nil {
		defer os.Remove(dir) // This removes it only if it is still empty.
	}
	reporting := reporter(ctx, len(tensors))
	for i, t := range tensors {
		tensors[i].Write = reporting(t.Write)
	}
	// Each file's draft stays open while the later ones are written, so they take their places in reverse order.
	var write func(names []string) error
	write = func(names []string) error {
		if len(names) == 0 {
			return outfile.WriteWith(filepath.Join(dir, kind.weights), func(file *os.File) error {
				err := tensorfile.Stream(file, tensors, map[string]string{"format": "pt", exportMark: "yatbox"})
				if err := cmp.Or(err, m.intact()); err != nil || !exists(dir, kind.config) {
					return err
				}
				return os.Remove(filepath.Join(dir, kind.config))
			})
		}
		return outfile.WriteWith(filepath.Join(dir, names[0]), func(file *os.File) error {
			if _, err := file.Write(files[names[0]]); err != nil {
				return err
			}
			return write(names[1:])
		})
	}
	return write(slices.Sorted(maps.Keys(files))) // The config is the first in this order.
}

// checkDestination refuses a folder that has a model which yatbox did not export, or files that would be read as a
// part of the export.
func (k folderKind) checkDestination(dir string, files map[string][]byte) error {
	ours := !exists(dir, k.config) || k.isOurs(dir)
	for _, name := range append([]string{indexFile, adapterConfigFile, configFile}, tokenizers.Files...) {
		if exists(dir, name) && (files[name] == nil || !ours) {
			return fmt.Errorf("%s holds another model's %s; choose a new folder", dir, name)
		}
	}
	return nil
}
