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
	// example is a small one on the Hub, which is offered in place of a model that does not open.
	example string
	// ownCode, if set, is an entry of auto_map that is known to be what transformers itself runs.
	ownCode string
	// base is the prefix that a checkpoint's names may have, and layer is the format of a layer's.
	base, layer string
	// defaults are transformers' own, for the entries that config.json may leave out.
	defaults object
	// config reads the settings, and refuses those that it can't obey.
	config func(s *settings) nn.Config
	// settings writes them again, for an export. It is nil if nothing is exported as this family.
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
	"gemma2":       gemma2,
	"gemma3":       insideVisionModel(gemma3),
	"gemma3_text":  gemma3,
	"gpt2":         gpt2,
	"gpt_neox":     neoX,
	"granitemoe":   graniteMoE,
	"llama":        llama,
	"mistral":      mistral,
	"mixtral":      mixtral,
	"olmo2":        olmo2,
	"phi3":         phi3,
	"qwen2":        qwen2,
	"qwen3":        qwen3,
	"qwen3_5":      insideVisionModel(qwen35),
	"qwen3_5_text": qwen35,
	"qwen3_moe":    qwen3MoE,
	"smollm3":      smolLM3,
}

// insideVisionModel returns a family as the text model of a checkpoint that also reads images. It is exported alone.
func insideVisionModel(text family) family {
	whole := text
	whole.defaults = nil
	whole.settings = nil
	whole.config = func(s *settings) nn.Config {
		own := &settings{file: s.file + "'s text_config", values: s.within("text_config").values}
		if s.has("tie_word_embeddings") {
			own.set("tie_word_embeddings", s.values["tie_word_embeddings"])
		}
		c := text.read(own)
		s.err = cmp.Or(s.err, own.err)
		return c
	}
	return whole
}

// familyIn returns the family of a name. If there is none, the error names the nearest that there is.
func familyIn(all map[string]family, name string, hasExperts bool) (family, error) {
	f, known := all[name]
	if known {
		return f, nil
	}
	names, nearest := slices.Sorted(maps.Keys(all)), nearestFamily(all, name, hasExperts)
	return f, fmt.Errorf("the architecture %.40q is not supported; the nearest that opens is %s, such as %s, "+
		"and all are %s", name, nearest, all[nearest].example, strings.Join(names, ", "))
}

// nearestFamily returns the family whose name starts most like another, so most often its maker's. Experts come first,
// since whoever asks for them would not want a model without.
func nearestFamily(all map[string]family, name string, hasExperts bool) string {
	const leastShared = 3 // letters
	nearest, most := "llama", leastShared
	if hasExperts {
		nearest = "granitemoe"
	}
	for _, other := range slices.Sorted(maps.Keys(all)) {
		shared := 0
		for shared < min(len(name), len(other)) && name[shared] == other[shared] {
			shared++
		}
		routed := strings.HasSuffix(other, "moe") || other == "mixtral"
		if routed == hasExperts && shared >= most { // Of equals, the last is the newest.
			nearest, most = other, shared
		}
	}
	return nearest
}

// withExample adds to a refusal the nearest model that opens.
func (f family) withExample(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; one of this family that opens is %s", err, f.example)
}

// checked returns the shape that the settings give, if it can be run here.
func (f family) checked(s *settings) (nn.Config, error) {
	c := f.read(s)
	return c, cmp.Or(s.err, c.Check(0))
}

func (f family) read(s *settings) nn.Config {
	if !s.isUnset("quantization_config") {
		s.refuse("quantization_config", "open the model that it was quantized from, or a GGUF file of that")
	}
	if f.ownCode == "" || setting(s.within("auto_map"), "AutoModelForCausalLM", "") != f.ownCode {
		s.unset("auto_map")
	}
	s.unset("pruned_heads", "add_cross_attention", "transformers_weights")
	s.only("is_causal", true)
	return f.config(s.withDefaults(f.defaults))
}
