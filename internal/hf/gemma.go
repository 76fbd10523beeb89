package hf

import (
	"math"
	"strings"

	"github.com/yatbox/yatbox/yat/nn"
)

// gemma3 is the text model of Gemma 3. It norms what each sublayer writes, and most layers have a sliding window.
var gemma3 = architecture{
	class: "Gemma3ForCausalLM", base: llama.base, layer: llama.layer,
	config: func(s *settings) nn.Config {
		s.byDefault(`{"hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
			"head_dim": 256, "max_position_embeddings": 131072, "vocab_size": 262208, "tie_word_embeddings": true}`)
		s.unset("attn_logit_softcapping", "final_logit_softcapping", "use_bidirectional_attention")
		if s.activation("hidden_activation", "gelu_pytorch_tanh") != nn.GELU {
			s.refuse("hidden_activation", "use a model with gelu_pytorch_tanh")
		}
		c := llamaShape(s)
		c.FFN, c.HeadNorms, c.OutputNorms = nn.GeGLU, true, true
		c.EmbeddingScale, c.ScoreScale = math.Sqrt(float64(c.Width)), 1/math.Sqrt(setting(s, "query_pre_attn_scalar", 256.0))

		byKind := s.within("rope_parameters")
		c.Rotary = s.rotary(c.HeadWidth(), setting(s, "rope_theta", 1e6), 1, byKind.within("full_attention"), s.within("rope_scaling"))
		c.Sliding.Rotary = s.rotary(c.HeadWidth(), setting(s, "rope_local_base_freq", 1e4), 1, byKind.within("sliding_attention"))
		c.Sliding.Window = setting(s, "sliding_window", 4096)
		every := max(setting(s, "sliding_window_pattern", 6), 1)
		c.LayerKinds = s.layerKinds(c.Layers, func(layer int) bool { return (layer+1)%every != 0 })
		return c
	},
	settings: func(c nn.Config) object {
		s, kinds := llamaSettings(c), []string{}
		for _, kind := range c.LayerKinds {
			kinds = append(kinds, map[rune]string{'s': "sliding_attention", 'f': "full_attention"}[kind])
		}
		s["layer_types"], s["sliding_window"], s["rope_local_base_freq"] = kinds, c.Sliding.Window, c.Sliding.Rotary.Base
		s["query_pre_attn_scalar"] = math.Round(1 / (c.ScoreScale * c.ScoreScale))
		return s
	},
	tensors: func(c nn.Config) map[string]source {
		tensors := llamaTensors(c)
		tensors["attention_output_norm.gain"] = plain("post_attention_layernorm.weight")
		tensors["ffn_norm.gain"] = plain("pre_feedforward_layernorm.weight")
		tensors["ffn_output_norm.gain"] = plain("post_feedforward_layernorm.weight")
		for name, source := range tensors {
			if strings.HasSuffix(name, ".gain") {
				source.offset = 1
				tensors[name] = source
			}
		}
		return tensors
	},
}
