package hf

import "github.com/yatbox/yatbox/yat/nn"

// olmo2 is Llama with norms after its sublayers and none before them, and with norms on the queries and keys.
var olmo2 = likeLlama(family{
	class:    "Olmo2ForCausalLM",
	example:  "allenai/OLMo-2-0425-1B-Instruct",
	defaults: object{"vocab_size": 50304, "rms_norm_eps": 1e-5},
	config: func(s *settings) nn.Config {
		c := llamaConfig(s)
		c.NoInputNorms = true
		c.OutputNorms = true
		c.WholeNorms = true
		return c
	},
	tensors: func(c nn.Config) sources {
		return with(llamaTensors(c), sources{
			"attention_output_norm.gain": plain("post_attention_layernorm.weight"),
			"ffn_output_norm.gain":       plain("post_feedforward_layernorm.weight"),
		})
	},
})
