package hf

import (
	"math"
	"strings"

	"github.com/yatbox/yatbox/yat/nn"
)

// gemma3 is the text model of Gemma 3. It norms what each sublayer writes, and most layers have a sliding window.
var gemma3 = likeLlama(family{
	class: "Gemma3ForCausalLM",
	defaults: object{
		"hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
		"num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131072, "vocab_size": 262208,
		"tie_word_embeddings": true,
	},
	config: func(s *settings) nn.Config {
		s.unset("attn_logit_softcapping", "final_logit_softcapping")
		c := gemmaShape(s, setting(s, "sliding_window_pattern", 6))
		c.HeadNorms = true
		ropes := s.within("rope_parameters")
		base, localBase := setting(s, "rope_theta", 1e6), setting(s, "rope_local_base_freq", 1e4)
		c.Rotary = s.rotary(c.HeadWidth(), base, 1, ropes.within(fullAttention), s.within("rope_scaling"))
		c.Sliding.Rotary = s.rotary(c.HeadWidth(), localBase, 1, ropes.within(slidingAttention))
		return c
	},
	settings: func(c nn.Config) object {
		return with(gemmaSettings(c), object{"rope_local_base_freq": c.Sliding.Rotary.Base})
	},
	tensors: gemmaTensors,
})

// gemmaShape is for a model in which one layer in so many has full attention.
func gemmaShape(s *settings, period int) nn.Config {
	s.unset("use_bidirectional_attention")
	s.oneOf("hidden_activation", "gelu_pytorch_tanh", "gelu_new", "gelu_fast")
	s.eachOneOf("layer_types", fullAttention, slidingAttention)
	c := llamaShape(s)
	c.FFN = nn.GeGLU
	c.OutputNorms = true
	c.EmbeddingScale = math.Sqrt(float64(c.Width))
	c.ScoreScale = 1 / math.Sqrt(s.positive("query_pre_attn_scalar", 256))
	c.Sliding.Window = setting(s, "sliding_window", 4096)
	c.LayerKinds = s.layerKinds(c.Layers, fullEvery(period, slidingAttention))
	return c
}

func gemmaSettings(c nn.Config) object {
	return with(llamaSettings(c), object{
		"layer_types":           layerTypes(c),
		"sliding_window":        c.Sliding.Window,
		"query_pre_attn_scalar": math.Round(1 / (c.ScoreScale * c.ScoreScale)),
	})
}

func gemmaTensors(c nn.Config) sources {
	return gainsLessOne(with(llamaTensors(c), sources{
		"attention_output_norm.gain": plain("post_attention_layernorm.weight"),
		"ffn_norm.gain":              plain("pre_feedforward_layernorm.weight"),
		"ffn_output_norm.gain":       plain("post_feedforward_layernorm.weight"),
	}))
}

// gainsLessOne is for a family that stores each norm's gain less 1.
func gainsLessOne(tensors sources) sources {
	for name, source := range tensors {
		if strings.HasSuffix(name, ".gain") {
			source.offset = 1
			tensors[name] = source
		}
	}
	return tensors
}
