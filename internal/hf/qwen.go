package hf

import "github.com/yatbox/yatbox/yat/nn"

// qwen2 is Llama with biases on the queries, keys and values.
var qwen2 = likeLlama(family{
	class:    "Qwen2ForCausalLM",
	example:  "Qwen/Qwen2.5-0.5B-Instruct",
	defaults: object{"max_position_embeddings": 32768},
	config: func(s *settings) nn.Config {
		c := llamaConfig(s)
		c.NoQKVBias = false
		c.NoMixBias = true
		return c
	},
})

// qwen3 is Llama with norms on the queries and keys, and a head width of its own.
var qwen3 = likeLlama(family{
	class:    "Qwen3ForCausalLM",
	example:  "Qwen/Qwen3-0.6B",
	defaults: object{"max_position_embeddings": 32768, "head_dim": 128},
	config:   qwen3Config,
})

func qwen3Config(s *settings) nn.Config {
	c := llamaConfig(s)
	c.HeadNorms = true
	return c
}

// qwen3MoE is Qwen3 with experts.
var qwen3MoE = likeLlama(family{
	class:   "Qwen3MoeForCausalLM",
	example: "Qwen/Qwen3-30B-A3B",
	defaults: object{
		"hidden_size": 2048, "num_hidden_layers": 24, "num_key_value_heads": 4, "max_position_embeddings": 32768,
		"vocab_size": 151936, "num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768,
	},
	config: func(s *settings) nn.Config {
		s.unset("mlp_only_layers")
		if setting(s, "decoder_sparse_step", 1) != 1 {
			s.refuse("decoder_sparse_step", "use a model with experts in every layer")
		}
		c := withExperts(s, qwen3Config(s), "moe_intermediate_size")
		c.Routing.OverAll = !setting(s, "norm_topk_prob", false)
		return c
	},
	settings: func(c nn.Config) object {
		own := object{"num_experts": c.Routing.Experts, "norm_topk_prob": !c.Routing.OverAll}
		return with(with(llamaSettings(c), expertSettings(c, "moe_intermediate_size")), own)
	},
	tensors: func(c nn.Config) sources {
		return withExpertTensors(llamaTensors(c), "mlp.gate.weight", "mlp.experts.", sources{
			"router": transposed("mlp.gate.weight"),
			"gates":  eachExpert("mlp.experts.*.gate_proj.weight", c),
			"keys":   eachExpert("mlp.experts.*.up_proj.weight", c),
			"values": eachExpert("mlp.experts.*.down_proj.weight", c),
		})
	},
})
