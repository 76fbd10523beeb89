package hf

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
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
	Architecture string `json:"architecture"` // transformers' model_type
	// DType is what config.json has transformers load the model in: the widest type among its tensors.
	DType string `json:"dtype"`
	// Tensors counts them by their type in the file.
	Tensors map[string]int `json:"tensors"`
	Bytes   int64          `json:"bytes"`
}

// exportMark is the entry of config.json by which a folder is known to be ours to replace.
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
	return result, writeFolder(dir, files, func(file *os.File) error {
		err := tensorfile.Stream(file, withProgress(ctx, tensors), map[string]string{"format": "pt"})
		return cmp.Or(err, nn.Intact(nn.Tensors(m.Weights.Fields(0))...))
	})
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

// withProgress has each tensor report as it is written, and stop the writing once ctx ends.
func withProgress(ctx context.Context, tensors []tensorfile.Streamed) []tensorfile.Streamed {
	report := progress.Of(ctx, "writing")
	done := 0
	for i, t := range tensors {
		tensors[i].Write = func(to io.Writer) error {
			err := t.Write(to)
			done++
			report(done, len(tensors))
			return cmp.Or(err, ctx.Err())
		}
	}
	return tensors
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
	withoutDefaults := func(c nn.Config) nn.Config {
		c.Groups = c.KVHeads()
		c.HeadSize = c.HeadWidth()
		c.Vocabulary = w.Tokens.Rows()
		return c
	}
	want := withoutDefaults(w.Config)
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
		if got, err := f.checked(s); err == nil && withoutDefaults(got) == want {
			return f, s, nil
		}
	}
	return family{}, nil, fmt.Errorf("transformers has no architecture for this model, whose FFNs are of the "+
		"kind %s; keep it as a model file", want.FFN)
}

// writeFolder drafts every file before it replaces any. It removes config.json first and puts it back last, so a
// folder that opens is whole.
func writeFolder(dir string, files map[string][]byte, writeWeights func(*os.File) error) error {
	if err := checkDestination(dir, files); err != nil {
		return err
	}
	if os.Mkdir(dir, 0o777) == nil {
		defer os.Remove(dir) // This removes it only if it is still empty.
	}
	// Each file's draft stays open while the later ones are written, so they take their places in reverse order.
	var write func(names []string) error
	write = func(names []string) error {
		if len(names) == 0 {
			return outfile.WriteWith(filepath.Join(dir, weightsFile), func(file *os.File) error {
				if err := writeWeights(file); err != nil || !exists(dir, configFile) {
					return err
				}
				return os.Remove(filepath.Join(dir, configFile))
			})
		}
		return outfile.WriteWith(filepath.Join(dir, names[0]), func(file *os.File) error {
			if _, err := file.Write(files[names[0]]); err != nil {
				return err
			}
			return write(names[1:])
		})
	}
	return write(slices.Sorted(maps.Keys(files))) // config.json is the first in this order.
}

// checkDestination refuses a folder that has a model which yatbox did not export, or files that would be read as a
// part of the export.
func checkDestination(dir string, files map[string][]byte) error {
	old, err := readSettings(dir, configFile)
	ours := errors.Is(err, os.ErrNotExist) || err == nil && old.has(exportMark)
	for _, name := range append([]string{indexFile, adapterConfigFile}, tokenizers.Files...) {
		if exists(dir, name) && (files[name] == nil || !ours) {
			return fmt.Errorf("%s holds another model's %s; choose a new folder", dir, name)
		}
	}
	return nil
}
