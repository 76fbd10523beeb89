package hf

import "github.com/yatbox/yatbox/yat/nn"

// qwen2 is Llama with biases on the queries, keys and values.
var qwen2 = architecture{class: "Qwen2ForCausalLM", settings: llamaSettings, base: llama.base, layer: llama.layer, tensors: llamaTensors, config: func(s *settings) nn.Config {
	s.byDefault(`{"max_position_embeddings": 32768}`)
	c := llamaConfig(s)
	c.NoQKVBias, c.NoMixBias = false, true
	return c
}}

// qwen3 is Llama with norms on the queries and keys, and a head width of its own.
var qwen3 = architecture{class: "Qwen3ForCausalLM", settings: llamaSettings, base: llama.base, layer: llama.layer, tensors: llamaTensors, config: func(s *settings) nn.Config {
	s.byDefault(`{"max_position_embeddings": 32768, "head_dim": 128}`)
	c := llamaConfig(s)
	c.HeadNorms = true
	return c
}}
