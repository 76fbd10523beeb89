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

// ggufArchitectures are llama.cpp's names for ours. It counts Mistral as Llama.
var ggufArchitectures = map[string]architecture{"gemma3": gemma3, "gpt2": gpt2, "gptneox": neoX, "llama": llama, "qwen2": qwen2, "qwen3": qwen3}

// ggufKeys gives the names that a setting has in one architecture's config.json or another's.
// One with no names is read elsewhere, or changes nothing. One that is not listed is refused.
var ggufKeys = map[string]string{
	"block_count": "num_hidden_layers n_layer", "context_length": "max_position_embeddings n_positions",
	"embedding_length": "hidden_size n_embd", "feed_forward_length": "intermediate_size n_inner",
	"attention.head_count": "num_attention_heads n_head", "attention.head_count_kv": "num_key_value_heads",
	"attention.key_length": "head_dim query_pre_attn_scalar", "attention.sliding_window": "sliding_window",
	"attention.layer_norm_rms_epsilon": "rms_norm_eps", "attention.layer_norm_epsilon": "layer_norm_eps layer_norm_epsilon",
	"attention.causal": "is_causal", "use_parallel_residual": "use_parallel_residual",
	"rope.freq_base": "rope_theta rotary_emb_base", "rope.freq_base_swa": "rope_local_base_freq",
	"vocab_size": "", "attention.value_length": "", "tensor_data_layout": "", "rope.dimension_count": "", "rope.scaling.type": "",
	"rope.scaling.factor": "", "rope.scale_linear": "", "rope.scaling.original_context_length": "", "rope.scaling.finetuned": "",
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
	reading.Go(func() (err error) { m.Tokenizer, err = tokenizers.FromGGUF(metadata); return err })
	m.Weights = nn.Blank(config)
	err = architecture{layer: "blk.%d."}.fill(ctx, c, nil, ggufTensors(name, config, c), m.Weights.Fields(config.Vocabulary))
	if err := cmp.Or(reading.Wait(), err); err != nil {
		return m, err
	}
	m.Generation = ggufGeneration(metadata)
	return m.trimmed(), nil
}

// ggufConfig puts the metadata in the words of config.json, for the architecture to read.
func ggufConfig(name string, metadata map[string]any, c checkpoint) (nn.Config, error) {
	a, err := architectureIn(ggufArchitectures, name)
	if err != nil {
		return nn.Config{}, err
	}
	own, s := &settings{file: "the file"}, &settings{file: "the file"}
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if local, ok := strings.CutPrefix(key, name+"."); ok {
			own.set(local, metadata[key])
			names, known := ggufKeys[local]
			for name := range strings.FieldsSeq(names) {
				s.set(name, metadata[key])
			}
			if !known && string(own.values[local]) != "0" {
				own.unset(local)
			}
		}
	}
	if factor := setting(own, "rope.scaling.factor", setting(own, "rope.scale_linear", 0.0)); factor != 0 && setting(own, "rope.scaling.type", "") != "none" {
		s.set("rope_scaling", map[string]any{"rope_type": setting(own, "rope.scaling.type", "linear"), "factor": factor})
	}
	tokens, err := c.shape("token_embd.weight")
	if err != nil {
		return nn.Config{}, err
	}
	s.set("vocab_size", tokens[0])
	s.set("tie_word_embeddings", !c.has("output.weight"))
	s.set("attention_bias", c.has("blk.0.attn_output.bias"))
	if !own.has("attention.sliding_window") {
		s.set("sliding_window_pattern", 1)
	}
	if setting(own, "block_count", 0) == 62 { // llama.cpp knows by its depth that Gemma 3 27B scales its scores otherwise.
		s.set("query_pre_attn_scalar", setting(own, "embedding_length", 0)/max(setting(own, "attention.head_count", 1), 1))
	}
	config, err := a.checked(s)
	if config.Rotary.Width > 0 && err == nil {
		config.Rotary.Width = setting(own, "rope.dimension_count", config.Rotary.Width)
		err = config.Check(0)
	}
	if c.has(ropeFactors) && err == nil {
		config.Rotary, err = slowed(config.Rotary, c)
	}
	return config, cmp.Or(own.err, err)
}

const ropeFactors = "rope_freqs.weight"

// slowed finds the settings of Llama 3 from the factor that they give each pair, which is all that GGUF keeps.
// How far a pair is spared is a clipped line in its turns, so the steepest step between two pairs lies on that line.
func slowed(r nn.Rotary, c checkpoint) (nn.Rotary, error) {
	errOther := errors.New(ropeFactors + " does not scale positions as Llama 3 does; open the model's Hugging Face folder instead")
	tensor, err := c[ropeFactors].whole()
	if delete(c, ropeFactors); err != nil || tensor.Size() != r.Width/2 || r.Factor != 0 {
		return r, cmp.Or(err, errOther)
	}
	factors := tensor.Values()
	if slices.Min(factors) == slices.Max(factors) && factors[0] > 0 {
		r.Factor = float64(factors[0])
		return r, nil
	}
	r.Factor, r.Original = float64(slices.Max(factors)), 8192
	turns := func(pair int) float64 {
		return 8192 * math.Pow(r.Base, -2*float64(pair)/float64(r.Width)) / (2 * math.Pi)
	}
	spared := func(pair int) float64 { return (r.Factor/float64(factors[pair]) - 1) / (r.Factor - 1) }
	for pair, steepest := 1, 0.0; pair < len(factors); pair++ {
		if slope := (spared(pair-1) - spared(pair)) / (turns(pair-1) - turns(pair)); slope > steepest {
			low := turns(pair) - spared(pair)/slope
			r.Low, r.High, steepest = math.Round(1e5*low)/1e5, math.Round(1e5*(low+1/slope))/1e5, slope
		}
	}
	for pair := range factors {
		if fitted := min(max((turns(pair)-r.Low)/(r.High-r.Low), 0), 1); !(math.Abs(fitted-spared(pair)) < 1e-4) {
			return r, errOther
		}
	}
	return r, nil
}

// ggufTensors serves every architecture, since llama.cpp gives them the same names and layout.
func ggufTensors(name string, config nn.Config, c checkpoint) map[string]source {
	tensors := map[string]source{
		"tokens": plain("token_embd.weight"), "positions": plain("position_embd.weight"), "unembedding": plain("output.weight"),
		"qkv.weight": transposed("attn_q.weight", "attn_k.weight", "attn_v.weight"), "qkv.bias": plain("attn_q.bias", "attn_k.bias", "attn_v.bias"),
		"mix.weight": transposed("attn_output.weight"), "mix.bias": plain("attn_output.bias"),
		"memories.0.gates": transposed("ffn_gate.weight"),
		"memories.0.keys":  transposed("ffn_up.weight"), "memories.0.key_bias": plain("ffn_up.bias"),
		"memories.0.values": transposed("ffn_down.weight"), "memories.0.bias": plain("ffn_down.bias"),
	}
	for ours, theirs := range map[string]string{
		"attention_norm": "attn_norm", "query_norm": "attn_q_norm", "key_norm": "attn_k_norm", "attention_output_norm": "post_attention_norm",
		"ffn_norm": "ffn_norm", "ffn_output_norm": "post_ffw_norm", "final_norm": "output_norm",
	} {
		tensors[ours+".gain"], tensors[ours+".bias"] = plain(theirs+".weight"), plain(theirs+".bias")
	}
	if c.has("blk.0.attn_qkv.weight") {
		tensors["qkv.weight"], tensors["qkv.bias"] = transposed("attn_qkv.weight"), plain("attn_qkv.bias")
	}
	if name == "llama" { // Its queries and keys turn in pairs of neighbours, and ours in two halves.
		width, turned := config.HeadWidth(), (config.Heads+config.KVHeads())*config.HeadWidth()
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
