package hf

import "github.com/yatbox/yatbox/yat/nn"

// graniteMoE is Llama with experts, and with multipliers on the embedding, the scores, each write and the logits.
var graniteMoE = likeLlama(family{
	class:   "GraniteMoeForCausalLM",
	example: "ibm-granite/granite-3.1-1b-a400m-instruct",
	config: func(s *settings) nn.Config {
		c := withExperts(s, llamaConfig(s), "intermediate_size")
		c.EmbeddingScale = s.positive("embedding_multiplier", 1)
		c.ScoreScale = s.positive("attention_multiplier", 1)
		c.WriteScale = s.positive("residual_multiplier", 1)
		c.LogitScale = 1 / s.positive("logits_scaling", 1)
		return c
	},
	settings: func(c nn.Config) object {
		return with(with(llamaSettings(c), expertSettings(c, "intermediate_size")), object{
			"embedding_multiplier": c.EmbeddingScale,
			"attention_multiplier": c.ScoreScale,
			"residual_multiplier":  c.WriteScale,
			"logits_scaling":       float32(1 / c.LogitScale), // This rounds away the error of dividing twice.
		})
	},
	tensors: func(c nn.Config) sources {
		const ffn = "block_sparse_moe."
		return withExpertTensors(llamaTensors(c), ffn+"router.weight", ffn+"experts.", sources{
			"router": transposed(ffn + "router.layer.weight"),
			"gates":  halfOf(ffn+"input_linear.weight", firstHalf),
			"keys":   halfOf(ffn+"input_linear.weight", secondHalf),
			"values": transposed(ffn + "output_linear.weight"),
		})
	},
})
