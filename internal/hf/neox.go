package hf

import "github.com/yatbox/yatbox/yat/nn"

// neoX is GPT-NeoX, the architecture of Pythia.
var neoX = family{
	class:   "GPTNeoXForCausalLM",
	example: "EleutherAI/pythia-70m",
	base:    "gpt_neox.",
	layer:   "layers.%d.",
	config: func(s *settings) nn.Config {
		biased := setting(s, "attention_bias", true)
		c := nn.Config{
			Layers:      setting(s, "num_hidden_layers", 44),
			Width:       setting(s, "hidden_size", 6144),
			Heads:       max(setting(s, "num_attention_heads", 64), 1),
			Context:     setting(s, "max_position_embeddings", 2048),
			FFN:         s.activation("hidden_act", "gelu"),
			Slots:       setting(s, "intermediate_size", 24576),
			NormEpsilon: setting(s, "layer_norm_eps", 1e-5),
			Parallel:    setting(s, "use_parallel_residual", true),
			Tied:        setting(s, "tie_word_embeddings", false),
			Vocabulary:  setting(s, "vocab_size", 50432),
			NoQKVBias:   !biased,
			NoMixBias:   !biased,
		}
		base, share := setting(s, "rotary_emb_base", 10000.0), setting(s, "rotary_pct", 0.25)
		c.Rotary = s.rotary(c.HeadWidth(), base, share, s.rope())
		return c
	},
	settings: func(c nn.Config) object {
		return object{
			"num_hidden_layers":       c.Layers,
			"hidden_size":             c.Width,
			"num_attention_heads":     c.Heads,
			"max_position_embeddings": c.Context,
			"hidden_act":              activationNames[c.FFN],
			"intermediate_size":       c.Slots,
			"layer_norm_eps":          c.NormEpsilon,
			"use_parallel_residual":   c.Parallel,
			"attention_bias":          !c.NoMixBias,
			"rotary_emb_base":         c.Rotary.Base,
			"rotary_pct":              turnedShare(c),
			"rope_scaling":            ropeScaling(c.Rotary),
		}
	},
	tensors: func(c nn.Config) sources {
		// Each head's query, key and value are stored together.
		apart := func(s source) source {
			width := c.HeadWidth()
			s.order = func(row int) int { return row/width%3*c.Width + row/(3*width)*width + row%width }
			return s
		}
		return sources{
			"tokens":              plain("embed_in.weight"),
			"attention_norm.gain": plain("input_layernorm.weight"),
			"attention_norm.bias": plain("input_layernorm.bias"),
			"qkv.weight":          apart(transposed("attention.query_key_value.weight")),
			"qkv.bias":            apart(plain("attention.query_key_value.bias")),
			"mix.weight":          transposed("attention.dense.weight"),
			"mix.bias":            plain("attention.dense.bias"),
			"ffn_norm.gain":       plain("post_attention_layernorm.weight"),
			"ffn_norm.bias":       plain("post_attention_layernorm.bias"),
			"memories.0.keys":     transposed("mlp.dense_h_to_4h.weight"),
			"memories.0.key_bias": plain("mlp.dense_h_to_4h.bias"),
			"memories.0.values":   transposed("mlp.dense_4h_to_h.weight"),
			"memories.0.bias":     plain("mlp.dense_4h_to_h.bias"),
			"final_norm.gain":     plain("final_layer_norm.weight"),
			"final_norm.bias":     plain("final_layer_norm.bias"),
			"unembedding":         plain("embed_out.weight"),
		}
	},
}
