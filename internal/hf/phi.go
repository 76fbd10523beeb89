package hf

import (
	"slices"

	"github.com/yatbox/yatbox/yat/nn"
)

// phi3 is Mistral with fused projections. It is also Phi-3.5 and Phi-4.
var phi3 = likeLlama(family{
	class:   "Phi3ForCausalLM",
	example: "microsoft/Phi-4-mini-instruct",
	// The published folders still have the code that was later merged into transformers.
	ownCode: "modeling_phi3.Phi3ForCausalLM",
	defaults: object{
		"hidden_size": 3072, "intermediate_size": 8192, "max_position_embeddings": 4096, originalContext: 4096,
		"rms_norm_eps": 1e-5, "vocab_size": 32064,
	},
	config: func(s *settings) nn.Config {
		s.unset("attention_bias", "mlp_bias", "lm_head_bias")
		s.oneOf("hidden_act", "silu")
		c := llamaShape(s)
		c.Family = "phi3"
		rope := s.rope()
		if slices.Contains([]string{"su", "yarn"}, ropeType(rope)) { // These are its older names for LongRoPE.
			rope.set("rope_type", "longrope")
		}
		base, share := setting(s, "rope_theta", 10000.0), setting(s, "partial_rotary_factor", 1.0)
		c.Rotary = s.rotary(c.HeadWidth(), base, share, rope)
		return sliding(s, c)
	},
	settings: func(c nn.Config) object {
		s := with(mistralSettings(c), object{"partial_rotary_factor": turnedShare(c)})
		if c.Rotary.Original > 0 {
			s[originalContext] = c.Rotary.Original
		}
		return s
	},
	tensors: func(c nn.Config) sources {
		return with(llamaTensors(c), sources{
			"qkv.weight":       transposed("self_attn.qkv_proj.weight"),
			"memories.0.gates": halfOf("mlp.gate_up_proj.weight", firstHalf),
			"memories.0.keys":  halfOf("mlp.gate_up_proj.weight", secondHalf),
		})
	},
})
