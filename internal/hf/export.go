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

// An Exported tells of a checkpoint that was written.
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

// Export writes a model, of which it takes only each layer's own memory, as transformers would. With no folder it only checks.
func Export(ctx context.Context, m Model, addsStart bool, dir string) (Exported, error) {
	a, s, err := settingsFor(m.Weights)
	if err != nil {
		return Exported{}, err
	}
	files, err := tokenizers.PretrainedFiles(m.Tokenizer, addsStart, m.Generation)
	if err != nil {
		return Exported{}, err
	}
	tensors, result := a.streamed(m.Weights), Exported{Architecture: setting(s, "model_type", ""), DType: "float32", Tensors: map[string]int{}}
	report := progress.Of(ctx, "writing")
	done := 0
	for i, t := range tensors {
		result.Tensors[t.Type.String()]++
		result.Bytes += t.Size()
		tensors[i].Write = func(to io.Writer) error {
			report(done, len(tensors))
			done++
			return cmp.Or(t.Write(to), ctx.Err())
		}
	}
	if len(result.Tensors) == 1 {
		result.DType = strings.ToLower(tensors[0].Type.DType.String())
	}
	s.set("dtype", result.DType)
	s.set("torch_dtype", result.DType)
	s.set("_name_or_path", m.Name)
	s.set(exportMark, "yatbox")
	s.set("pad_token_id", nil)
	for key, ids := range map[string][]int32{"bos_token_id": m.Tokenizer.Special().Start, "eos_token_id": m.Tokenizer.Special().End} {
		if s.set(key, nil); len(ids) > 0 {
			s.set(key, ids[0])
		}
	}
	if files[configFile], err = json.MarshalIndent(s.values, "", "  "); err != nil || dir == "" {
		return result, err
	}
	return result, writeFolder(dir, files, func(file *os.File) error {
		err := tensorfile.Stream(file, tensors, map[string]string{"format": "pt"})
		return cmp.Or(err, nn.Intact(nn.Tensors(m.Weights.Fields(0))...))
	})
}

// settingsFor finds the architecture that, from its own account of a model's shape, reads that shape back.
func settingsFor(w *nn.Weights) (architecture, *settings, error) {
	spelt := func(c nn.Config) nn.Config {
		c.Groups, c.HeadSize, c.Vocabulary = c.KVHeads(), c.HeadWidth(), w.Tokens.Rows()
		return c
	}
	want := spelt(w.Config)
	for _, name := range slices.Sorted(maps.Keys(architectures)) {
		a, s := architectures[name], &settings{}
		for key, value := range a.settings(want) {
			s.set(key, value)
		}
		s.set("model_type", name)
		s.set("architectures", []string{a.class})
		s.set("vocab_size", want.Vocabulary)
		s.set("tie_word_embeddings", want.Tied)
		if got, err := a.checked(s); err == nil && spelt(got) == want {
			return a, s, nil
		}
	}
	return architecture{}, nil, fmt.Errorf("transformers has no architecture for this model, whose FFNs are of the kind %s; keep it as a model file", want.FFN)
}

// writeFolder drafts every file before it replaces any. config.json goes first and comes back last, so a folder that opens is whole.
func writeFolder(dir string, files map[string][]byte, weights func(*os.File) error) (err error) {
	if err := checkDestination(dir, files); err != nil {
		return err
	}
	if os.Mkdir(dir, 0o777) == nil {
		defer os.Remove(dir) // That fails unless it is still empty.
	}
	write := func() error {
		return outfile.WriteWith(filepath.Join(dir, weightsFile), func(file *os.File) error {
			if err := weights(file); err != nil || !exists(dir, configFile) {
				return err
			}
			return os.Remove(filepath.Join(dir, configFile))
		})
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(files))) {
		inner := write
		write = func() error {
			return outfile.WriteWith(filepath.Join(dir, name), func(file *os.File) error {
				if _, err := file.Write(files[name]); err != nil {
					return err
				}
				return inner()
			})
		}
	}
	return write()
}

// checkDestination refuses a folder with a model that was not exported, or with files that would be read as a part of ours.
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
