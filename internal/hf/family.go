package hf

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/yat/nn"
)

// A family is a model_type of transformers. Each has a short file.
type family struct {
	// class is transformers' name for such a model.
	class string
	// base is the prefix that a checkpoint's names may have, and layer is the format of a layer's.
	base, layer string
	// defaults are transformers' own, for the entries that config.json may leave out.
	defaults object
	// config reads the settings, and refuses those that it can't obey.
	config func(s *settings) nn.Config
	// settings writes them again, for an export.
	settings func(c nn.Config) object
	tensors  func(c nn.Config) sources
}

type object = map[string]any

// with returns a map with some entries added or replaced.
func with[M ~map[string]V, V any](entries, more M) M {
	maps.Copy(entries, more)
	return entries
}

var families = map[string]family{
	"gemma3_text": gemma3,
	"gpt2":        gpt2,
	"gpt_neox":    neoX,
	"granitemoe":  graniteMoE,
	"llama":       llama,
	"mistral":     mistral,
	"mixtral":     mixtral,
	"qwen2":       qwen2,
	"qwen3":       qwen3,
	"qwen3_moe":   qwen3MoE,
}

func familyIn(all map[string]family, name string) (family, error) {
	f, known := all[name]
	if !known {
		names := strings.Join(slices.Sorted(maps.Keys(all)), ", ")
		return f, fmt.Errorf("the architecture %.40q is not supported; use one of %s", name, names)
	}
	return f, nil
}

// checked returns the shape that the settings give, if it can be run here.
func (f family) checked(s *settings) (nn.Config, error) {
	s.unset("quantization_config", "auto_map", "pruned_heads", "add_cross_attention", "transformers_weights")
	s.only("is_causal", true)
	c := f.config(s.withDefaults(f.defaults))
	return c, cmp.Or(s.err, c.Check(0))
}
