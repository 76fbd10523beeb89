package hf

import (
	"strings"

	"github.com/yatbox/yatbox/yat/nn"
)

// mistral is Llama with a sliding window in every layer, unless that is null.
var mistral = likeLlama(family{
	class:   "MistralForCausalLM",
	example: "mistralai/Mistral-7B-Instruct-v0.3",
	defaults: object{
		"intermediate_size": 14336, "num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096,
	},
	config:   func(s *settings) nn.Config { return sliding(s, llamaConfig(s)) },
	settings: mistralSettings,
})

// sliding gives every layer the sliding window, if there is one.
func sliding(s *settings, c nn.Config) nn.Config {
	if window := setting(s, "sliding_window", 0); window > 0 {
		c.Sliding = nn.AttentionSpec{Window: window, Rotary: c.Rotary}
		c.LayerKinds = s.layerKinds(c.Layers, func(int) string { return slidingAttention })
	}
	return c
}

func mistralSettings(c nn.Config) object {
	s := with(llamaSettings(c), object{"sliding_window": nil})
	if strings.Contains(c.LayerKinds, "s") {
		s["sliding_window"] = c.Sliding.Window
	}
	return s
}
