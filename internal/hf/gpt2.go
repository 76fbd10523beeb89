package hf

import "github.com/yatbox/yatbox/yat/nn"

var gpt2 = family{
	class:   "GPT2LMHeadModel",
	example: "openai-community/gpt2",
	base:    "transformer.",
	layer:   "h.%d.",
	config: func(s *settings) nn.Config {
		s.only("scale_attn_weights", true)
		s.only("scale_attn_by_inverse_layer_idx", false)
		width := setting(s, "n_embd", 768)
		return nn.Config{
			Layers:      setting(s, "n_layer", 12),
			Width:       width,
			Heads:       setting(s, "n_head", 12),
			Context:     setting(s, "n_positions", 1024),
			FFN:         s.activation("activation_function", "gelu_new"),
			Slots:       setting(s, "n_inner", 4*width),
			NormEpsilon: setting(s, "layer_norm_epsilon", 1e-5),
			Tied:        setting(s, "tie_word_embeddings", true),
			Vocabulary:  setting(s, "vocab_size", 50257),
		}
	},
	settings: func(c nn.Config) object {
		return object{
			"n_layer":             c.Layers,
			"n_embd":              c.Width,
			"n_head":              c.Heads,
			"n_positions":         c.Context,
			"n_ctx":               c.Context,
			"activation_function": activationNames[c.FFN],
			"n_inner":             c.Slots,
			"layer_norm_epsilon":  c.NormEpsilon,
		}
	},
	tensors: func(nn.Config) sources {
		return sources{
			"tokens":              plain("wte.weight"),
			"positions":           plain("wpe.weight"),
			"attention_norm.gain": plain("ln_1.weight"),
			"attention_norm.bias": plain("ln_1.bias"),
			"qkv.weight":          plain("attn.c_attn.weight"),
			"qkv.bias":            plain("attn.c_attn.bias"),
			"mix.weight":          plain("attn.c_proj.weight"),
			"mix.bias":            plain("attn.c_proj.bias"),
			"ffn_norm.gain":       plain("ln_2.weight"),
			"ffn_norm.bias":       plain("ln_2.bias"),
			"memories.0.keys":     plain("mlp.c_fc.weight"),
			"memories.0.key_bias": plain("mlp.c_fc.bias"),
			"memories.0.values":   plain("mlp.c_proj.weight"),
			"memories.0.bias":     plain("mlp.c_proj.bias"),
			"final_norm.gain":     plain("ln_f.weight"),
			"final_norm.bias":     plain("ln_f.bias"),
			"unembedding":         plain("lm_head.weight"),
		}
	},
}
