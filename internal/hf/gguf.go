package hf

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/yat/nn"
)

// ggufFamilies are llama.cpp's names for ours. It counts Mistral and Mixtral as Llama.
var ggufFamilies = map[string]family{
	"gemma3":     gemma3,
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
	"block_count":                      {"num_hidden_layers", "n_layer"},
	"context_length":                   {"max_position_embeddings", "n_positions"},
	"embedding_length":                 {"hidden_size", "n_embd"},
	"feed_forward_length":              {"intermediate_size", "n_inner"},
	"use_parallel_residual":            {"use_parallel_residual"},
	"attention.head_count":             {"num_attention_heads", "n_head"},
	"attention.head_count_kv":          {"num_key_value_heads"},
	"attention.key_length":             {"head_dim", "query_pre_attn_scalar"},
	"attention.sliding_window":         {"sliding_window"},
	"attention.layer_norm_rms_epsilon": {"rms_norm_eps"},
	"attention.layer_norm_epsilon":     {"layer_norm_eps", "layer_norm_epsilon"},
	"attention.causal":                 {"is_causal"},
	"rope.freq_base":                   {"rope_theta", "rotary_emb_base"},
	"rope.freq_base_swa":               {"rope_local_base_freq"},
	"expert_count":                     {"num_local_experts"},
	"expert_used_count":                {"num_experts_per_tok"},
	"expert_feed_forward_length":       {"moe_intermediate_size"},
	"attention.scale":                  {"attention_multiplier"},
	"embedding_scale":                  {"embedding_multiplier"},
	"residual_scale":                   {"residual_multiplier"},
	"logit_scale":                      {"logits_scaling"},

	"vocab_size":                           nil,
	"tensor_data_layout":                   nil,
	"attention.value_length":               nil,
	"rope.dimension_count":                 nil,
	"rope.scale_linear":                    nil,
	"rope.scaling.type":                    nil,
	"rope.scaling.factor":                  nil,
	"rope.scaling.original_context_length": nil,
	"rope.scaling.finetuned":               nil,
}

// openGGUF reads a model from a file of llama.cpp's, or from any one of the files that it is split into.
func openGGUF(ctx context.Context, path string) (m Model, err error) {
	metadata, c, err := readGGUF(path)
	if err != nil {
		return m, err
	}
	name, _ := metadata["general.architecture"].(string)
	config, err := ggufConfig(name, metadata, c)
	if err != nil {
		return m, err
	}
	var reading errgroup.Group
	reading.Go(func() (err error) {
		m.Tokenizer, err = tokenizers.FromGGUF(metadata)
		return err
	})
	m.Weights = nn.Blank(config)
	m.Generation = ggufGeneration(metadata)
	layout := family{layer: "blk.%d."}
	err = layout.fill(ctx, c, nil, ggufTensors(name, config, c), m.Weights)
	if err := cmp.Or(reading.Wait(), err); err != nil {
		return m, err
	}
	return m.reconciled(), nil
}

// ggufConfig returns the shape of the model in a file, whose architecture has some name.
func ggufConfig(name string, metadata map[string]any, c checkpoint) (nn.Config, error) {
	f, err := familyIn(ggufFamilies, name)
	if err != nil {
		return nn.Config{}, err
	}
	own := ggufSettings(name, metadata)
	switch {
	case name == "llama" && setting(own, "expert_count", 0) > 0:
		f = mixtral
	case name == "llama" && setting(own, "attention.sliding_window", 0) > 0:
		f = mistral
	}
	if name != "granitemoe" {
		own.unset("attention.scale", "embedding_scale", "residual_scale", "logit_scale")
	}
	s, err := asConfigFile(own, c)
	if err != nil {
		return nn.Config{}, err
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
	return config, cmp.Or(own.err, err)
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

// asConfigFile puts a file's settings in the words of config.json, for an architecture to read.
// What the metadata leave unsaid, the tensors show.
func asConfigFile(own *settings, c checkpoint) (*settings, error) {
	s := &settings{file: own.file}
	for key, value := range own.values {
		for _, name := range ggufKeys[key] {
			s.set(name, value)
		}
	}
	scaling := setting(own, "rope.scaling.type", "linear")
	factor := setting(own, "rope.scaling.factor", setting(own, "rope.scale_linear", 0.0))
	if factor != 0 && scaling != "none" {
		s.set("rope_scaling", object{"rope_type": scaling, "factor": factor})
	}
	if !own.has("attention.sliding_window") {
		s.set("sliding_window_pattern", 1)
	}
	const gemma27BLayers = 62 // llama.cpp knows by its depth that this model scales its scores otherwise.
	if setting(own, "block_count", 0) == gemma27BLayers {
		heads := max(setting(own, "attention.head_count", 1), 1)
		s.set("query_pre_attn_scalar", setting(own, "embedding_length", 0)/heads)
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

// ropeFactors is a tensor with the factor by which each rotary pair is slowed.
const ropeFactors = "rope_freqs.weight"

var errRopeFactors = errors.New(ropeFactors + " does not scale positions as Llama 3 does; " +
	"open the model's Hugging Face folder instead")

// withRopeFactors recovers Llama 3's scaling of positions from the factors, which are all that GGUF keeps of it.
//
// That scaling leaves a pair alone if it turns more than High times in the original context, and slows it by the
// whole Factor if it turns less than Low times. Between those, the unscaled share of its frequency is a straight line
// in its turns. So the steepest step from one pair to the next lies on that line.
func withRopeFactors(r nn.Rotary, stored entry) (nn.Rotary, error) {
	tensor, err := stored.whole()
	if err != nil || tensor.Size() != r.Width/2 || r.Factor != 0 {
		return r, cmp.Or(err, errRopeFactors)
	}
	factors := tensor.Values()
	r.Factor = float64(slices.Max(factors))
	if slices.Min(factors) == slices.Max(factors) && r.Factor > 0 { // This is linear scaling.
		return r, nil
	}
	r.Original = 8192 // Any other would only scale Low and High.
	turns := func(pair int) float64 {
		return float64(r.Original) * math.Pow(r.Base, -2*float64(pair)/float64(r.Width)) / (2 * math.Pi)
	}
	unscaled := func(pair int) float64 { return (r.Factor/float64(factors[pair]) - 1) / (r.Factor - 1) }
	steepest := 0.0
	for pair := 1; pair < len(factors); pair++ {
		slope := (unscaled(pair-1) - unscaled(pair)) / (turns(pair-1) - turns(pair))
		if slope > steepest {
			steepest = slope
			low := turns(pair) - unscaled(pair)/slope
			r.Low = math.Round(1e5*low) / 1e5
			r.High = math.Round(1e5*(low+1/slope)) / 1e5
		}
	}
	for pair := range factors {
		fitted := min(max((turns(pair)-r.Low)/(r.High-r.Low), 0), 1)
		if !(math.Abs(fitted-unscaled(pair)) < 1e-4) {
			return r, errRopeFactors
		}
	}
	return r, nil
}

// ggufTensors serves every architecture, since llama.cpp gives them the same names and layout.
func ggufTensors(name string, config nn.Config, c checkpoint) sources {
	tensors := sources{
		"tokens":              plain("token_embd.weight"),
		"positions":           plain("position_embd.weight"),
		"qkv.weight":          transposed("attn_q.weight", "attn_k.weight", "attn_v.weight"),
		"qkv.bias":            plain("attn_q.bias", "attn_k.bias", "attn_v.bias"),
		"mix.weight":          transposed("attn_output.weight"),
		"mix.bias":            plain("attn_output.bias"),
		"memories.0.gates":    transposed("ffn_gate.weight"),
		"memories.0.keys":     transposed("ffn_up.weight"),
		"memories.0.key_bias": plain("ffn_up.bias"),
		"memories.0.values":   transposed("ffn_down.weight"),
		"memories.0.bias":     plain("ffn_down.bias"),
		"unembedding":         plain("output.weight"),
	}
	for ours, theirs := range map[string]string{
		"attention_norm":        "attn_norm",
		"query_norm":            "attn_q_norm",
		"key_norm":              "attn_k_norm",
		"attention_output_norm": "post_attention_norm",
		"ffn_norm":              "ffn_norm",
		"ffn_output_norm":       "post_ffw_norm",
		"final_norm":            "output_norm",
	} {
		tensors[ours+".gain"] = plain(theirs + ".weight")
		tensors[ours+".bias"] = plain(theirs + ".bias")
	}
	if c.has("blk.0.attn_qkv.weight") {
		tensors["qkv.weight"] = transposed("attn_qkv.weight")
		tensors["qkv.bias"] = plain("attn_qkv.bias")
	}
	if config.Routing.Routed() {
		const both = "ffn_gate_up_exps.weight"
		tensors["memories.0.router"] = transposed("ffn_gate_inp.weight")
		tensors["memories.0.gates"] = transposed("ffn_gate_exps.weight").or(halfOf(both, firstHalf))
		tensors["memories.0.keys"] = transposed("ffn_up_exps.weight").or(halfOf(both, secondHalf))
		tensors["memories.0.values"] = transposed("ffn_down_exps.weight")
	}
	if name == "llama" || name == "granitemoe" { // Their queries and keys turn in pairs of neighbours, and ours in two halves.
		width := config.HeadWidth()
		turned := (config.Heads + config.KVHeads()) * width // The values' rows come after these.
		for _, field := range []string{"qkv.weight", "qkv.bias"} {
			s := tensors[field]
			s.order = func(row int) int {
				if row >= turned {
					return row
				}
				return row/width*width + row%2*width/2 + row%width/2
			}
			tensors[field] = s
		}
	}
	return tensors
}
