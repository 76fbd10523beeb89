package hf

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/yat/nn"
)

// ggufNames has llama.cpp's name for each model_type that is written as GGUF.
var ggufNames = map[string]string{
	"gemma2": "gemma2", "gemma3_text": "gemma3", "gpt2": "gpt2", "gpt_neox": "gptneox", "granitemoe": "granitemoe",
	"llama": "llama", "mistral": "llama", "mixtral": "llama", "olmo2": "olmo2", "phi3": "phi3",
	"qwen2": "qwen2", "qwen3": "qwen3", "qwen3_moe": "qwen3moe", "smollm3": "smollm3",
}

// newGGUF drafts the file of a model that came from none.
func (m Model) newGGUF(addsStart bool) (*ggufDraft, error) {
	_, s, err := settingsFor(m.Weights)
	if err != nil {
		return nil, err
	}
	modelType := setting(s, "model_type", "")
	name, known := ggufNames[modelType]
	if !known {
		return nil, fmt.Errorf("the architecture %s can't be written as GGUF; "+
			"export a folder, and give that to llama.cpp's converter", modelType)
	}
	metadata, err := tokenizers.GGUFMetadata(m.Tokenizer, m.Weights.Tokens.Rows(), addsStart)
	if err != nil {
		return nil, err
	}
	metadata["general.architecture"] = name
	metadata["general.quantization_version"] = uint32(2)
	if m.Name != "" {
		metadata["general.name"] = path.Base(m.Name)
	}
	maps.Copy(metadata, m.Generation.ggufMetadata())
	config := explicit(m.Weights.Config, m.Weights)
	for key, value := range ggufShapeSettings(name, config) {
		metadata[name+"."+key] = value
	}
	d := &ggufDraft{metadata: metadata, present: checkpoint{}}
	hold := func(name string, t *nn.Tensor) { d.present[name] = entry{heldTensor{t}, name} }
	factors := rotaryFactors(config.Rotary)
	for _, name := range slices.Sorted(maps.Keys(factors)) {
		d.tensors = append(d.tensors, floatTensor(name, factors[name]))
		hold(name, nn.NewTensor(factors[name], len(factors[name])))
	}
	if slices.Contains([]string{"gpt2", "gptneox", "phi3"}, name) {
		hold("blk.0.attn_qkv.weight", m.Weights.Tokens) // Only its name is read.
	}
	d.layout = ggufLayoutOf(name, d.present)
	for _, s := range d.layout.sinks(m.Weights, d.present) {
		hold(s.name, s.shares[0].tensor)
	}
	return d, d.checkHolds(m.Weights, modelType)
}

// checkHolds reads the draft's settings back. GGUF has no place for some of those that config.json has.
func (d *ggufDraft) checkHolds(w *nn.Weights, modelType string) error {
	const remedy = "export a folder for transformers instead"
	got, _, err := ggufModel(maps.Clone(d.metadata), maps.Clone(d.present))
	if err != nil {
		return fmt.Errorf("GGUF can't hold this %s (%w); %s", modelType, err, remedy)
	}
	got, want := explicit(got, w), explicit(w.Config, w)
	if d.present.has(ropeFactors) { // The file has the factors themselves, and reading only guesses their settings.
		got.Rotary = want.Rotary
	}
	for field, value := range reflect.ValueOf(want).Fields() {
		if !sameInFloat32(value, reflect.ValueOf(got).FieldByIndex(field.Index)) {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			return fmt.Errorf("GGUF has no place for this %s's setting of %s; %s", modelType, key, remedy)
		}
	}
	return nil
}

func sameInFloat32(a, b reflect.Value) bool {
	if a.CanFloat() {
		return float32(a.Float()) == float32(b.Float())
	}
	if a.Kind() != reflect.Struct {
		return a.Equal(b)
	}
	for i := range a.NumField() {
		if !sameInFloat32(a.Field(i), b.Field(i)) {
			return false
		}
	}
	return true
}

// ggufShapeSettings returns an architecture's own metadata, without its name before each key. It leaves out zeros.
func ggufShapeSettings(name string, c nn.Config) object {
	slots := uint32(c.Slots / max(c.Routing.Experts, 1))
	epsilon := "attention.layer_norm_epsilon"
	if c.RMSNorm {
		epsilon = "attention.layer_norm_rms_epsilon"
	}
	own := with(ggufRotarySettings(c.Rotary), object{
		"block_count":              uint32(c.Layers),
		"context_length":           uint32(c.Context),
		"embedding_length":         uint32(c.Width),
		"feed_forward_length":      slots,
		"attention.head_count":     uint32(c.Heads),
		"attention.head_count_kv":  uint32(c.Groups),
		"attention.key_length":     uint32(c.HeadSize),
		"attention.value_length":   uint32(c.HeadSize),
		"attention.sliding_window": uint32(c.Sliding.Window),
		epsilon:                    float32(c.NormEpsilon),
		"attn_logit_softcapping":   float32(c.ScoreCap),
		"final_logit_softcapping":  float32(c.LogitCap),
		"expert_count":             uint32(c.Routing.Experts),
		"expert_used_count":        uint32(c.Routing.Chosen),
	})
	maps.DeleteFunc(own, func(_ string, value any) bool { return reflect.ValueOf(value).IsZero() })
	switch name {
	case "gptneox":
		own["use_parallel_residual"] = c.Parallel
	case "gemma3":
		own["rope.freq_base_swa"] = float32(c.Sliding.Rotary.Base)
	case "phi3":
		own["attention.sliding_window"] = uint32(c.Sliding.Window) // To llama.cpp, only a 0 means none.
	case "qwen3moe":
		own["expert_feed_forward_length"] = slots
	case "granitemoe":
		own["attention.scale"] = float32(c.ScoreScale)
		own["embedding_scale"] = float32(c.EmbeddingScale)
		own["residual_scale"] = float32(c.WriteScale)
		own["logit_scale"] = float32(1 / c.LogitScale)
	case "smollm3":
		turns := make([]bool, c.Layers)
		for layer := range turns {
			turns[layer] = c.Attention(layer).Rotary.Width > 0
		}
		own["attention.rope_pattern"] = turns
	}
	return own
}

func ggufRotarySettings(r nn.Rotary) object {
	own := object{"rope.dimension_count": uint32(r.Width), "rope.freq_base": float32(r.Base)}
	var scaling object
	switch {
	case r.Long != "":
		scaling = object{"original_context_length": uint32(r.Original), "attn_factor": float32(r.Gain)}
	case r.YaRN:
		scaling = object{
			"type": "yarn", "factor": float32(r.Factor), "original_context_length": uint32(r.Original),
			"yarn_beta_slow": float32(r.Low), "yarn_beta_fast": float32(r.High),
		}
	case r.Factor != 0 && r.Original == 0:
		scaling = object{"type": "linear", "factor": float32(r.Factor)}
	}
	for key, value := range scaling {
		own["rope.scaling."+key] = value
	}
	return own
}

// rotaryFactors returns the tensors for the scalings of positions that GGUF has no settings for.
func rotaryFactors(r nn.Rotary) map[string][]float32 {
	switch {
	case r.Long != "":
		return map[string][]float32{shortFactors: r.Short.Values(), longFactors: r.Long.Values()}
	case r.YaRN || r.Factor == 0 || r.Original == 0:
		return nil
	}
	return map[string][]float32{ropeFactors: r.Slowing()}
}

// ggufMetadata is what [ggufGeneration] reads. llama.cpp always samples, so greedy settings are left out.
func (g Generation) ggufMetadata() object {
	metadata := object{}
	if sampling, _ := g.Sampling(); sampling.Temperature == 0 {
		return metadata
	}
	for theirs, ours := range ggufSamplingKeys {
		var value float32
		if json.Unmarshal(g[ours], &value) != nil {
			continue
		}
		metadata["general.sampling."+theirs] = value
		if theirs == "top_k" {
			metadata["general.sampling."+theirs] = int32(value)
		}
	}
	return metadata
}
