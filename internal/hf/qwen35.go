package hf

import "github.com/yatbox/yatbox/yat/nn"

// qwen35 is the text model of Qwen3.5. Most of its layers are delta layers, and the others have gated attention.
// Its rotary positions have an axis each for time, height and width, but text has the same position on all three.
var qwen35 = likeLlama(family{
	class:   "Qwen3_5ForCausalLM",
	example: "Qwen/Qwen3.5-0.8B",
	defaults: object{
		"vocab_size": 248320, "intermediate_size": 12288, "num_attention_heads": 16, "num_key_value_heads": 4,
		"head_dim": 256, "max_position_embeddings": 32768, "partial_rotary_factor": 0.25,
	},
	config: func(s *settings) nn.Config {
		s.unset("mlp_only_layers")
		s.only("attn_output_gate", true)
		s.oneOf("hidden_act", "silu", "swish")
		s.oneOf("output_gate_type", "silu", "swish")
		s.eachOneOf("layer_types", fullAttention, linearAttention)
		c := llamaShape(s)
		c.HeadNorms = true
		c.GatedAttention = true
		c.Rotary = s.usualRotary(c.HeadWidth())
		c.LayerKinds = s.layerKinds(c.Layers, fullEvery(setting(s, "full_attention_interval", 4), linearAttention))
		c.Delta = nn.Delta{
			Heads:      setting(s, "linear_num_value_heads", 32),
			KeyHeads:   setting(s, "linear_num_key_heads", 16),
			KeyWidth:   setting(s, "linear_key_head_dim", 128),
			ValueWidth: setting(s, "linear_value_head_dim", 128),
			Taps:       setting(s, "linear_conv_kernel_dim", 4),
		}
		return c
	},
	settings: func(c nn.Config) object {
		return with(llamaSettings(c), object{
			"layer_types":            layerTypes(c),
			"partial_rotary_factor":  turnedShare(c),
			"linear_num_value_heads": c.Delta.Heads,
			"linear_num_key_heads":   c.Delta.KeyHeads,
			"linear_key_head_dim":    c.Delta.KeyWidth,
			"linear_value_head_dim":  c.Delta.ValueWidth,
			"linear_conv_kernel_dim": c.Delta.Taps,
		})
	},
	tensors: func(c nn.Config) sources {
		return with(gainsLessOne(llamaTensors(c)), sources{
			inDelta + "qkv.weight": transposed("linear_attn.in_proj_qkv.weight"),
			inDelta + "mix.weight": transposed("linear_attn.out_proj.weight"),
			"convolution":          plain("linear_attn.conv1d.weight"),
			"strength.weight":      transposed("linear_attn.in_proj_b.weight"),
			"decay.weight":         transposed("linear_attn.in_proj_a.weight"),
			"decay.bias":           plain("linear_attn.dt_bias"),
			"log_decay_rate":       plain("linear_attn.A_log"),
			"head_norm.gain":       plain("linear_attn.norm.weight"), // This one alone is stored whole.
			"gate.weight":          transposed("linear_attn.in_proj_z.weight"),
		})
	},
})
