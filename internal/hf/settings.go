package hf

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/yat/nn"
)

// settings is a JSON object of a file, such as config.json. Reading it never fails: the first entry that is refused
// is kept as its error, which the reader checks at the end.
type settings struct {
	file   string
	values map[string]json.RawMessage
	err    error
	// An object within another is refused as a whole, under its key there.
	outer *settings
	key   string
}

func readSettings(dir, file string) (*settings, error) {
	s := &settings{file: file}
	return s, textfile.ReadJSON(filepath.Join(dir, file), &s.values)
}

func (s *settings) has(key string) bool { return s.values[key] != nil }

// set makes an entry. What JSON can't hold, such as NaN, is refused when it is read.
func (s *settings) set(key string, value any) {
	if s.values == nil {
		s.values = map[string]json.RawMessage{}
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		encoded = []byte(`"not finite"`)
	}
	s.values[key] = encoded
}

// within returns an entry that is an object. It is empty if there is none.
func (s *settings) within(key string) *settings {
	return &settings{values: setting(s, key, map[string]json.RawMessage(nil)), outer: s, key: key}
}

// setting returns an entry, or transformers' default if it is absent or null.
func setting[T any](s *settings, key string, fallback T) T {
	if raw, ok := s.values[key]; ok && json.Unmarshal(raw, &fallback) != nil {
		s.refuse(key, "the file is damaged")
	}
	return fallback
}

func (s *settings) refuse(key, remedy string) {
	for ; s.outer != nil; s = s.outer {
		key = s.key
	}
	err := fmt.Errorf("%s's %s = %.80s is not supported; %s", s.file, key, compact(s.values[key]), remedy)
	s.err = cmp.Or(s.err, err)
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
		if !slices.Contains([]string{"null", "false", "{}", "[]"}, string(compact(s.values[key]))) {
			s.refuse(key, "use a model without it")
		}
	}
}

func (s *settings) activation(key, fallback string) nn.Kind {
	kinds := map[string]nn.Kind{
		"gelu": nn.ExactGELU, "gelu_new": nn.GELU, "gelu_fast": nn.GELU, "gelu_pytorch_tanh": nn.GELU, "relu": nn.ReLU,
	}
	kind, known := kinds[setting(s, key, fallback)]
	if !known {
		s.refuse(key, "use a model with gelu, gelu_new or relu")
	}
	return kind
}

var activationNames = map[nn.Kind]string{nn.ExactGELU: "gelu", nn.GELU: "gelu_new", nn.ReLU: "relu"}

// ropeScaling writes what [settings.rotary] reads, in the older form, which every version of transformers reads.
func ropeScaling(r nn.Rotary) object {
	switch {
	case r.Factor == 0:
		return nil
	case r.Original == 0:
		return object{"rope_type": "linear", "factor": r.Factor}
	}
	return object{
		"rope_type":                        "llama3",
		"factor":                           r.Factor,
		"low_freq_factor":                  r.Low,
		"high_freq_factor":                 r.High,
		"original_max_position_embeddings": r.Original,
	}
}

// rope is the rope_scaling of published files, or else transformers 5's rope_parameters.
func (s *settings) rope() *settings {
	if scaling := s.within("rope_scaling"); len(scaling.values) > 0 {
		return scaling
	}
	return s.within("rope_parameters")
}

// rotary returns the rotary positions. It starts from the base and the turned share of a head that the architecture's
// older keys give, and each of the objects may then override them.
func (s *settings) rotary(headWidth int, base, share float64, ropes ...*settings) (r nn.Rotary) {
	for _, rope := range ropes {
		base = setting(rope, "rope_theta", base)
		share = setting(rope, "partial_rotary_factor", share)
		switch setting(rope, "rope_type", setting(rope, "type", "default")) {
		case "default":
		case "linear":
			r.Factor = setting(rope, "factor", -1.0)
		case "llama3":
			context := setting(s, "max_position_embeddings", 0)
			r.Factor = setting(rope, "factor", -1.0)
			r.Low = setting(rope, "low_freq_factor", 0.0)
			r.High = setting(rope, "high_freq_factor", 0.0)
			r.Original = setting(rope, "original_max_position_embeddings", context)
		default:
			rope.refuse("rope_type", "use a model whose rope_type is default, linear or llama3")
		}
	}
	r.Width = int(float64(headWidth) * share)
	r.Base = base
	return r
}

// layerKinds is [nn.Config].LayerKinds, from layer_types or else from the architecture's rule.
func (s *settings) layerKinds(layers int, slides func(layer int) bool) (kinds string) {
	listed := setting(s, "layer_types", []string(nil))
	for layer := range min(layers, nn.MaxLayers) {
		switch {
		case layer < len(listed) && listed[layer] == "sliding_attention", listed == nil && slides(layer):
			kinds += "s"
		case layer < len(listed) && listed[layer] == "full_attention", listed == nil:
			kinds += "f"
		default:
			s.refuse("layer_types", "use a model with full_attention or sliding_attention in each layer")
		}
	}
	return kinds
}

// byDefault gives absent entries the values of a JSON object.
func (s *settings) byDefault(object string) {
	given := s.values
	s.values = nil
	_ = json.Unmarshal([]byte(object), &s.values) // It is a constant.
	maps.Copy(s.values, given)
}
