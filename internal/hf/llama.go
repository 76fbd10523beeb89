package hf

import "github.com/yatbox/yatbox/yat/nn"

var llama = likeLlama(family{class: "LlamaForCausalLM", example: "HuggingFaceTB/SmolLM2-135M-Instruct"})

// likeLlama fills in what a family leaves unsaid with Llama's.
func likeLlama(f family) family {
	f.base = "model."
	f.layer = "layers.%d."
	if f.config == nil {
		f.config = llamaConfig
	}
	if f.settings == nil {
		f.settings = llamaSettings
	}
	if f.tensors == nil {
		f.tensors = llamaTensors
	}
	return f
}

func llamaConfig(s *settings) nn.Config {
	s.unset("mlp_bias", "rope_interleaved", "use_sliding_window")
	s.oneOf("hidden_act", "silu", "swish")
	s.eachOneOf("layer_types", fullAttention)
	c := llamaShape(s)
	c.Rotary = s.usualRotary(c.HeadWidth())
	if c.Rotary.Width != c.HeadWidth() {
		s.refuse("partial_rotary_factor", "use a model that turns the whole of each head")
	}
	return c
}

func llamaShape(s *settings) nn.Config {
	biased := setting(s, "attention_bias", false)
	return nn.Config{
		Layers:      setting(s, "num_hidden_layers", 32),
		Width:       setting(s, "hidden_size", 4096),
		Context:     setting(s, "max_position_embeddings", 2048),
		Heads:       max(setting(s, "num_attention_heads", 32), 1),
		Groups:      setting(s, "num_key_value_heads", 0),
		HeadSize:    setting(s, "head_dim", 0),
		FFN:         nn.SwiGLU,
		Slots:       setting(s, "intermediate_size", 11008),
		RMSNorm:     true,
		NormEpsilon: setting(s, "rms_norm_eps", 1e-6),
		Tied:        setting(s, "tie_word_embeddings", false),
		Vocabulary:  setting(s, "vocab_size", 32000),
		NoQKVBias:   !biased,
		NoMixBias:   !biased,
		NoFFNBias:   true,
	}
}

func llamaSettings(c nn.Config) object {
	return object{
		"num_hidden_layers":       c.Layers,
		"hidden_size":             c.Width,
		"max_position_embeddings": c.Context,
		"intermediate_size":       c.Slots,
		"num_attention_heads":     c.Heads,
		"num_key_value_heads":     c.KVHeads(),
		"head_dim":                c.HeadWidth(),
		"attention_bias":          !c.NoMixBias,
		"rms_norm_eps":            c.NormEpsilon,
		"rope_theta":              c.Rotary.Base,
		"rope_scaling":            ropeScaling(c.Rotary),
	}
}

func llamaTensors(nn.Config) sources {
	return sources{
		"tokens":              plain("embed_tokens.weight"),
		"attention_norm.gain": plain("input_layernorm.weight"),
		"qkv.weight": transposed(
			"self_attn.q_proj.weight", "self_attn.k_proj.weight", "self_attn.v_proj.weight"),
		"qkv.bias":          plain("self_attn.q_proj.bias", "self_attn.k_proj.bias", "self_attn.v_proj.bias"),
		"query_norm.gain":   plain("self_attn.q_norm.weight"),
		"key_norm.gain":     plain("self_attn.k_norm.weight"),
		"mix.weight":        transposed("self_attn.o_proj.weight"),
		"mix.bias":          plain("self_attn.o_proj.bias"),
		"ffn_norm.gain":     plain("post_attention_layernorm.weight"),
		"memories.0.gates":  transposed("mlp.gate_proj.weight"),
		"memories.0.keys":   transposed("mlp.up_proj.weight"),
		"memories.0.values": transposed("mlp.down_proj.weight"),
		"final_norm.gain":   plain("norm.weight"),
		"unembedding":       plain("lm_head.weight"),
	}
}
