package hf

import (
	"slices"
	"strings"

	"github.com/yatbox/yatbox/yat/nn"
)

// smolLM3 is Llama with no positions in every fourth layer.
var smolLM3 = likeLlama(family{
	class:   "SmolLM3ForCausalLM",
	example: "HuggingFaceTB/SmolLM3-3B",
	defaults: object{
		"hidden_size": 2048, "num_hidden_layers": 36, "num_attention_heads": 16, "num_key_value_heads": 4,
		"max_position_embeddings": 32768, "vocab_size": 128256, "tie_word_embeddings": true, "rope_theta": 2e6,
	},
	config: func(s *settings) nn.Config {
		c := llamaConfig(s)
		turns := setting(s, "no_rope_layers", []int(nil)) // Despite the name, a 1 is a layer with positions.
		if turns != nil && len(turns) < c.Layers {
			s.refuse("no_rope_layers", "it must have an entry for each layer")
			return c
		}
		period := max(setting(s, "no_rope_layer_interval", 4), 1)
		for layer := range min(c.Layers, nn.MaxLayers) {
			if turns == nil && (layer+1)%period == 0 || turns != nil && turns[layer] == 0 {
				c.LayerKinds += "n"
			} else {
				c.LayerKinds += "f"
			}
		}
		return c
	},
	settings: func(c nn.Config) object {
		turns := slices.Repeat([]int{1}, c.Layers)
		for layer := range turns {
			if strings.HasPrefix(c.LayerKinds[min(layer, len(c.LayerKinds)):], "n") {
				turns[layer] = 0
			}
		}
		return with(llamaSettings(c), object{"no_rope_layers": turns})
	},
})
