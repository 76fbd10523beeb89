package hf

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/yat/nn"
)

// ggufFamilies are llama.cpp's names for ours. It counts Mistral and Mixtral as Llama.
var ggufFamilies = map[string]family{
	"gemma2":     gemma2,
	"gemma3":     gemma3,
	"olmo2":      olmo2,
	"phi3":       phi3,
	"smollm3":    smolLM3,
	"gpt2":       gpt2,
	"gptneox":    neoX,
	"granitemoe": graniteMoE,
	"llama":      llama,
	"qwen2":      qwen2,
	"qwen3":      qwen3,
	"qwen3moe":   qwen3MoE,
}

// ggufKeys gives each of llama.cpp's settings the names that it has in one architecture's config.json or another's.
// A setting with no names is read elsewhere, or changes nothing. One that is not listed is refused.
var ggufKeys = map[string][]string{
	"block_count":                          {"num_hidden_layers", "n_layer"},
	"context_length":                       {"max_position_embeddings", "n_positions"},
	"embedding_length":                     {"hidden_size", "n_embd"},
	"feed_forward_length":                  {"intermediate_size", "n_inner"},
	"use_parallel_residual":                {"use_parallel_residual"},
	"attention.head_count":                 {"num_attention_heads", "n_head"},
	"attention.head_count_kv":              {"num_key_value_heads"},
	"attention.key_length":                 {"head_dim", "query_pre_attn_scalar"},
	"attention.sliding_window":             {"sliding_window"},
	"attention.layer_norm_rms_epsilon":     {"rms_norm_eps"},
	"attention.layer_norm_epsilon":         {"layer_norm_eps", "layer_norm_epsilon"},
	"attention.causal":                     {"is_causal"},
	"rope.freq_base":                       {"rope_theta", "rotary_emb_base"},
	"rope.freq_base_swa":                   {"rope_local_base_freq"},
	"attn_logit_softcapping":               {"attn_logit_softcapping"},
	"final_logit_softcapping":              {"final_logit_softcapping"},
	"rope.scaling.original_context_length": {originalContext},
	"expert_count":                         {"num_local_experts"},
	"expert_used_count":                    {"num_experts_per_tok"},
	"expert_feed_forward_length":           {"moe_intermediate_size"},
	"attention.scale":                      {"attention_multiplier"},
	"embedding_scale":                      {"embedding_multiplier"},
	"residual_scale":                       {"residual_multiplier"},
	"logit_scale":                          {"logits_scaling"},

	"vocab_size":                    nil,
	"tensor_data_layout":            nil,
	"attention.rope_pattern":        nil,
	"attention.value_length":        nil,
	"rope.dimension_count":          nil,
	"rope.scale_linear":             nil,
	"rope.scaling.type":             nil,
	"rope.scaling.factor":           nil,
	"rope.scaling.attn_factor":      nil,
	"rope.scaling.yarn_attn_factor": nil,
	"rope.scaling.yarn_beta_fast":   nil,
	"rope.scaling.yarn_beta_slow":   nil,
	"rope.scaling.yarn_truncate":    nil,
	"rope.scaling.finetuned":        nil,
}

// openGGUF reads a model from a file of llama.cpp's, or from any one of the files that it is split into.
func openGGUF(ctx context.Context, path string) (m Model, err error) {
	files, err := mapSplits(path)
	if err != nil {
		return m, err
	}
	metadata, c, err := joinGGUF(files)
	if err != nil {
		return m, err
	}
	config, tensors, err := ggufModel(metadata, c)
	if err != nil {
		return m, err
	}
	var reading errgroup.Group
	reading.Go(func() (err error) {
		m.Tokenizer, err = tokenizers.FromGGUF(metadata)
		return err
	})
	m.Weights = nn.Blank(config)
	m.Origin = &Origin{weights: m.Weights, gguf: files}
	m.Generation = ggufGeneration(metadata)
	err = ggufLayout.fill(ctx, c, nil, tensors, m.Weights)
	if err := cmp.Or(reading.Wait(), err); err != nil {
		return m, err
	}
	return m.reconciled(), nil
}

// ggufModel returns the shape of the model in a file, and where its tensors are.
func ggufModel(metadata map[string]any, c checkpoint) (nn.Config, sources, error) {
	mendOllama(metadata, c)
	name, _ := metadata["general.architecture"].(string)
	own := ggufSettings(name, metadata)
	f, err := ggufFamily(name, own)
	if err != nil {
		return nn.Config{}, nil, err
	}
	s, err := asConfigFile(name, own, c)
	if err != nil {
		return nn.Config{}, nil, err
	}
	config, err := f.checked(s)
	if err == nil && config.Rotary.Width > 0 {
		config.Rotary.Width = setting(own, "rope.dimension_count", config.Rotary.Width)
		err = config.Check(0)
	}
	if err == nil && c.has(ropeFactors) {
		config.Rotary, err = withRopeFactors(config.Rotary, c[ropeFactors])
		delete(c, ropeFactors)
	}
	if err := cmp.Or(own.err, err); err != nil {
		return nn.Config{}, nil, err
	}
	return config, ggufTensors(name, config, c), nil
}

func ggufFamily(name string, own *settings) (family, error) {
	if name != "granitemoe" {
		own.unset("attention.scale", "embedding_scale", "residual_scale", "logit_scale")
	}
	if name != "smollm3" {
		own.unset("attention.rope_pattern")
	}
	if !strings.HasPrefix(name, "gemma") {
		own.unset("attn_logit_softcapping", "final_logit_softcapping")
	}
	switch {
	case name == "llama" && setting(own, "expert_count", 0) > 0:
		return mixtral, nil
	case name == "llama" && setting(own, "attention.sliding_window", 0) > 0:
		return mistral, nil
	}
	return familyIn(ggufFamilies, name, own.hasExperts())
}

// ggufSettings returns an architecture's own metadata, without its name before each key.
func ggufSettings(name string, metadata map[string]any) *settings {
	own := &settings{file: "the file"}
	for _, full := range slices.Sorted(maps.Keys(metadata)) {
		key, ok := strings.CutPrefix(full, name+".")
		if !ok {
			continue
		}
		own.set(key, metadata[full])
		if _, known := ggufKeys[key]; !known && string(own.values[key]) != "0" {
			own.unset(key)
		}
	}
	return own
}

// asConfigFile puts a file's settings in the words of config.json, for a family to read.
// What the metadata leave unsaid, the tensors show.
func asConfigFile(name string, own *settings, c checkpoint) (*settings, error) {
	s := &settings{file: own.file}
	for key, value := range own.values {
		for _, name := range ggufKeys[key] {
			s.set(name, value)
		}
	}
	scaling, err := ggufScaling(own, c)
	if err != nil {
		return nil, err
	}
	s.set("rope_scaling", scaling)
	if !own.has("attention.sliding_window") {
		s.set("sliding_window_pattern", 1)
	}
	if pattern := setting(own, "attention.rope_pattern", []bool(nil)); pattern != nil {
		turns := make([]int, len(pattern))
		for layer, turned := range pattern {
			if turned {
				turns[layer] = 1
			}
		}
		s.set("no_rope_layers", turns)
	}
	usualHead := setting(own, "embedding_length", 0) / max(setting(own, "attention.head_count", 1), 1)
	if head := setting(own, "attention.key_length", usualHead); name == "phi3" && head > 0 {
		// The extra half makes up for the rotary width being rounded down.
		share := (setting(own, "rope.dimension_count", float64(head)) + 0.5) / float64(head)
		s.set("partial_rotary_factor", share)
	}
	// llama.cpp knows the Gemmas of 27B by their depth. They scale their scores otherwise.
	if layers := setting(own, "block_count", 0); name == "gemma2" && layers == 46 || name == "gemma3" && layers == 62 {
		s.set("query_pre_attn_scalar", usualHead)
	}
	tokens, err := c.shape("token_embd.weight")
	if err != nil {
		return nil, err
	}
	s.set("norm_topk_prob", true) // llama.cpp has no other way.
	s.set("vocab_size", tokens[0])
	s.set("tie_word_embeddings", !c.has("output.weight"))
	s.set("attention_bias", c.has("blk.0.attn_output.bias"))
	return s, nil
}
