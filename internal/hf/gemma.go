package hf

import (
	"math"
	"strings"

	"github.com/yatbox/yatbox/yat/nn"
)

// gemma2 norms what each sublayer writes, caps its scores and logits, and has a sliding window in every other layer.
var gemma2 = likeLlama(family{
	class:   "Gemma2ForCausalLM",
	example: "google/gemma-2-2b-it",
	defaults: with(gemmaDefaults(), object{
		"max_position_embeddings": 8192, "vocab_size": 256000,
		"attn_logit_softcapping": 50, "final_logit_softcapping": 30,
	}),
	config: func(s *settings) nn.Config {
		c := gemmaShape(s, 2)
		c.ScoreCap = setting(s, "attn_logit_softcapping", 0.0)
		c.Rotary = s.usualRotary(c.HeadWidth())
		c.Sliding.Rotary = c.Rotary
		return c
	},
	settings: func(c nn.Config) object {
		return with(gemmaSettings(c), object{"attn_logit_softcapping": orNull(c.ScoreCap)})
	},
	tensors: gemmaTensors,
})

// gemma3 is the text model of Gemma 3. It norms queries and keys in place of capping their scores, and its sliding
// layers have positions of their own.
var gemma3 = likeLlama(family{
	class:    "Gemma3ForCausalLM",
	example:  "google/gemma-3-270m-it",
	defaults: with(gemmaDefaults(), object{"max_position_embeddings": 131072, "vocab_size": 262208}),
	config: func(s *settings) nn.Config {
		s.unset("attn_logit_softcapping")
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

func gemmaDefaults() object {
	return object{
		"hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
		"num_key_value_heads": 4, "head_dim": 256, "tie_word_embeddings": true,
	}
}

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
	c.LogitCap = setting(s, "final_logit_softcapping", 0.0)
	c.Sliding.Window = setting(s, "sliding_window", 4096)
	c.LayerKinds = s.layerKinds(c.Layers, fullEvery(period, slidingAttention))
	return c
}

func gemmaSettings(c nn.Config) object {
	return with(llamaSettings(c), object{
		"layer_types":             layerTypes(c),
		"final_logit_softcapping": orNull(c.LogitCap),
		"sliding_window":          c.Sliding.Window,
		"query_pre_attn_scalar":   math.Round(1 / (c.ScoreScale * c.ScoreScale)),
	})
}

func orNull(value float64) any {
	if value == 0 {
		return nil
	}
	return value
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
