package hf

import (
	"strings"

	"github.com/yatbox/yatbox/yat/nn"
)

var llama = architecture{class: "LlamaForCausalLM", base: "model.", layer: "layers.%d.", config: llamaConfig, settings: llamaSettings, tensors: llamaTensors}

func llamaConfig(s *settings) nn.Config {
	s.unset("mlp_bias", "rope_interleaved", "use_sliding_window")
	if name := setting(s, "hidden_act", "silu"); name != "silu" && name != "swish" {
		s.refuse("hidden_act", "use a model with silu")
	}
	c := llamaShape(s)
	if strings.Contains(s.layerKinds(c.Layers, func(int) bool { return false }), "s") {
		s.refuse("layer_types", "use a model with full attention in every layer")
	}
	c.Rotary = s.rotary(c.HeadWidth(), setting(s, "rope_theta", 10000.0), setting(s, "partial_rotary_factor", 1.0), s.rope())
	if c.Rotary.Width != c.HeadWidth() {
		s.refuse("partial_rotary_factor", "use a model that turns the whole of each head")
	}
	return c
}

func llamaShape(s *settings) nn.Config {
	biased := setting(s, "attention_bias", false)
	return nn.Config{
		Layers: setting(s, "num_hidden_layers", 32), Width: setting(s, "hidden_size", 4096), Context: setting(s, "max_position_embeddings", 2048),
		Heads: max(setting(s, "num_attention_heads", 32), 1), Groups: setting(s, "num_key_value_heads", 0), HeadSize: setting(s, "head_dim", 0),
		FFN: nn.SwiGLU, Slots: setting(s, "intermediate_size", 11008),
		RMSNorm: true, NormEpsilon: setting(s, "rms_norm_eps", 1e-6),
		Tied: setting(s, "tie_word_embeddings", false), Vocabulary: setting(s, "vocab_size", 32000),
		NoQKVBias: !biased, NoMixBias: !biased, NoFFNBias: true,
	}
}

func llamaSettings(c nn.Config) object {
	return object{
		"num_hidden_layers": c.Layers, "hidden_size": c.Width, "max_position_embeddings": c.Context, "intermediate_size": c.Slots,
		"num_attention_heads": c.Heads, "num_key_value_heads": c.KVHeads(), "head_dim": c.HeadWidth(), "attention_bias": !c.NoMixBias,
		"rms_norm_eps": c.NormEpsilon, "rope_theta": c.Rotary.Base, "rope_scaling": ropeScaling(c.Rotary),
	}
}

func llamaTensors(nn.Config) map[string]source {
	return map[string]source{
		"tokens":              plain("embed_tokens.weight"),
		"attention_norm.gain": plain("input_layernorm.weight"),
		"qkv.weight":          transposed("self_attn.q_proj.weight", "self_attn.k_proj.weight", "self_attn.v_proj.weight"),
		"qkv.bias":            plain("self_attn.q_proj.bias", "self_attn.k_proj.bias", "self_attn.v_proj.bias"),
		"query_norm.gain":     plain("self_attn.q_norm.weight"),
		"key_norm.gain":       plain("self_attn.k_norm.weight"),
		"mix.weight":          transposed("self_attn.o_proj.weight"),
		"mix.bias":            plain("self_attn.o_proj.bias"),
		"ffn_norm.gain":       plain("post_attention_layernorm.weight"),
		"memories.0.gates":    transposed("mlp.gate_proj.weight"),
		"memories.0.keys":     transposed("mlp.up_proj.weight"),
		"memories.0.values":   transposed("mlp.down_proj.weight"),
		"final_norm.gain":     plain("norm.weight"),
		"unembedding":         plain("lm_head.weight"),
	}
}
