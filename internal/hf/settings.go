package hf

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/yat/nn"
)

// settings is a JSON object, and the first of its entries that was refused.
type settings struct {
	values map[string]json.RawMessage
	err    error
}

// setting returns an entry, or transformers' default if it is absent or null.
func setting[T any](s *settings, key string, fallback T) T {
	if raw, ok := s.values[key]; ok && json.Unmarshal(raw, &fallback) != nil {
		s.refuse(key, "the file is damaged")
	}
	return fallback
}

func (s *settings) refuse(key, remedy string) {
	s.err = cmp.Or(s.err, fmt.Errorf("config.json's %s = %.80s is not supported; %s", key, compact(s.values[key]), remedy))
}

func compact(raw json.RawMessage) []byte {
	encoded, _ := json.Marshal(raw) // It was parsed once already.
	return encoded
}

// only refuses every value of a switch but its default.
func (s *settings) only(key string, value bool) {
	if setting(s, key, value) != value {
		s.refuse(key, fmt.Sprint("use a model where it is ", value))
	}
}

// unset refuses entries that are present, unless they are null, false or empty.
func (s *settings) unset(keys ...string) {
	for _, key := range keys {
		if !slices.Contains([]string{"null", "false", "{}"}, string(compact(s.values[key]))) {
			s.refuse(key, "use a model without it")
		}
	}
}

func (s *settings) activation(key, fallback string) nn.Kind {
	kinds := map[string]nn.Kind{"gelu": nn.ExactGELU, "gelu_new": nn.GELU, "gelu_fast": nn.GELU, "gelu_pytorch_tanh": nn.GELU, "relu": nn.ReLU}
	kind, known := kinds[setting(s, key, fallback)]
	if !known {
		s.refuse(key, "use a model with gelu, gelu_new or relu")
	}
	return kind
}

// rotary reads transformers 5's rope_parameters, or the rope_scaling of published files,
// over the base and the share of a head that the architecture's older keys give.
func (s *settings) rotary(headWidth int, base, share float64) nn.Rotary {
	key := "rope_scaling"
	if len(setting(s, key, map[string]any(nil))) == 0 {
		key = "rope_parameters"
	}
	rope := &settings{values: setting(s, key, map[string]json.RawMessage(nil))}
	r := nn.Rotary{Width: int(float64(headWidth) * setting(rope, "partial_rotary_factor", share)), Base: setting(rope, "rope_theta", base)}
	switch setting(rope, "rope_type", setting(rope, "type", "default")) {
	case "default":
	case "linear":
		r.Factor = setting(rope, "factor", -1.0)
	case "llama3":
		r.Factor, r.Low, r.High = setting(rope, "factor", -1.0), setting(rope, "low_freq_factor", 0.0), setting(rope, "high_freq_factor", 0.0)
		r.Original = setting(rope, "original_max_position_embeddings", setting(s, "max_position_embeddings", 0))
	default:
		s.refuse(key, "use a model whose rope_type is default, linear or llama3")
	}
	if rope.err != nil {
		s.refuse(key, "the file is damaged")
	}
	return r
}

// byDefault gives an absent entry a value, in JSON.
func (s *settings) byDefault(key, value string) {
	if s.values[key] == nil {
		s.values[key] = json.RawMessage(value)
	}
}
