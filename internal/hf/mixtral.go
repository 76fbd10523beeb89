package hf

import "github.com/yatbox/yatbox/yat/nn"

// mixtral is Mistral with experts.
var mixtral = likeLlama(family{
	class:   "MixtralForCausalLM",
	example: "mistralai/Mixtral-8x7B-Instruct-v0.1",
	defaults: object{
		"intermediate_size": 14336, "num_key_value_heads": 8, "max_position_embeddings": 131072,
		"rms_norm_eps": 1e-5, "rope_theta": 1e6,
	},
	config:   func(s *settings) nn.Config { return withExperts(s, sliding(s, llamaConfig(s)), "intermediate_size") },
	settings: func(c nn.Config) object { return with(mistralSettings(c), expertSettings(c, "intermediate_size")) },
	tensors: func(c nn.Config) sources {
		return withExpertTensors(llamaTensors(c), "mlp.gate.weight", "mlp.experts.", sources{
			"router": transposed("block_sparse_moe.gate.weight"),
			"gates":  eachExpert("block_sparse_moe.experts.*.w1.weight", c),
			"keys":   eachExpert("block_sparse_moe.experts.*.w3.weight", c),
			"values": eachExpert("block_sparse_moe.experts.*.w2.weight", c),
		})
	},
})

// withExperts reads the routing. A key gives the slots of each expert.
func withExperts(s *settings, c nn.Config, slotsKey string) nn.Config {
	experts := setting(s, "num_local_experts", setting(s, "num_experts", 8))
	c.Routing = nn.Routing{Experts: experts, Chosen: setting(s, "num_experts_per_tok", 2)}
	c.Slots = min(experts, nn.MaxSlots) * min(setting(s, slotsKey, c.Slots), nn.MaxSlots)
	return c
}

func expertSettings(c nn.Config, slotsKey string) object {
	return object{
		"num_local_experts":   c.Routing.Experts,
		"num_experts_per_tok": c.Routing.Chosen,
		slotsKey:              c.Slots / max(c.Routing.Experts, 1),
	}
}

// withExpertTensors gives the FFN its sources as they are published. Failing those, they are as transformers 5 holds
// them, with a name for the router and a prefix for the two tensors of all the experts.
func withExpertTensors(tensors sources, router, prefix string, published sources) sources {
	return with(tensors, sources{
		"memories.0.router": published["router"].or(transposed(router)),
		"memories.0.gates":  published["gates"].or(halfOf(prefix+"gate_up_proj", firstHalf)),
		"memories.0.keys":   published["keys"].or(halfOf(prefix+"gate_up_proj", secondHalf)),
		"memories.0.values": published["values"].or(transposed(prefix + "down_proj")),
	})
}
