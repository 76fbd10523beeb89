package hf

import "github.com/yatbox/yatbox/yat/nn"

// mistral is Llama with, unless that is null, a sliding window in every layer.
var mistral = architecture{class: "MistralForCausalLM", base: llama.base, layer: llama.layer, tensors: llamaTensors, config: func(s *settings) nn.Config {
	s.byDefault(`{"intermediate_size": 14336, "num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096}`)
	c := llamaConfig(s)
	if window := setting(s, "sliding_window", 0); window > 0 {
		c.Sliding, c.LayerKinds = nn.AttentionSpec{Window: window, Rotary: c.Rotary}, s.layerKinds(c.Layers, func(int) bool { return true })
	}
	return c
}, settings: func(c nn.Config) object {
	s := llamaSettings(c)
	s["sliding_window"] = c.Sliding.Window
	return s
}}
