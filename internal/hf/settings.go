package hf

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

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

// oneOf refuses every value of an entry but some, of which the first is its default.
func (s *settings) oneOf(key string, allowed ...string) {
	if !slices.Contains(allowed, setting(s, key, allowed[0])) {
		s.refuse(key, "use a model with "+allowed[0])
	}
}

// eachOneOf refuses a list that has any value but some.
func (s *settings) eachOneOf(key string, allowed ...string) {
	for _, value := range setting(s, key, []string(nil)) {
		if !slices.Contains(allowed, value) {
			s.refuse(key, "use a model that has only "+strings.Join(allowed, " or "))
		}
	}
}

// positive returns a number, and refuses it unless it is above zero.
func (s *settings) positive(key string, fallback float64) float64 {
	value := setting(s, key, fallback)
	if !(value > 0) {
		s.refuse(key, "it must be above zero")
	}
	return value
}

// unset refuses entries that are present, unless they are null, false or empty.
func (s *settings) unset(keys ...string) {
	for _, key := range keys {
		if !s.isUnset(key) {
			s.refuse(key, "use a model without it")
		}
	}
}

func (s *settings) isUnset(key string) bool {
	return slices.Contains([]string{"null", "false", "{}", "[]"}, string(compact(s.values[key])))
}

// hasExperts reports whether the settings of any architecture, known or not, speak of experts.
func (s *settings) hasExperts() bool {
	for key := range s.values {
		if strings.Contains(key, "expert") && !s.isUnset(key) && string(s.values[key]) != "0" {
			return true
		}
	}
	return s.has("text_config") && s.within("text_config").hasExperts()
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

// The entries of layer_types.
const (
	fullAttention    = "full_attention"
	slidingAttention = "sliding_attention"
	linearAttention  = "linear_attention"
)

var layerLetters = map[string]string{fullAttention: "f", slidingAttention: "s", linearAttention: "d"}

// layerKinds is [nn.Config].LayerKinds, from layer_types or else from the family's rule.
func (s *settings) layerKinds(layers int, rule func(layer int) string) (kinds string) {
	listed := setting(s, "layer_types", []string(nil))
	if listed != nil && len(listed) < layers {
		s.refuse("layer_types", "it must have an entry for each layer")
		return ""
	}
	for layer := range min(layers, nn.MaxLayers) {
		if listed != nil {
			kinds += layerLetters[listed[layer]]
		} else {
			kinds += layerLetters[rule(layer)]
		}
	}
	return kinds
}

// fullEvery is the rule that the last of each so many layers has full attention, and the rest are of another type.
func fullEvery(period int, otherwise string) func(layer int) string {
	return func(layer int) string {
		if (layer+1)%max(period, 1) == 0 {
			return fullAttention
		}
		return otherwise
	}
}

// layerTypes writes what [settings.layerKinds] reads.
func layerTypes(c nn.Config) (types []string) {
	for _, kind := range c.LayerKinds {
		for name, letter := range layerLetters {
			if letter == string(kind) {
				types = append(types, name)
			}
		}
	}
	return types
}

// withDefaults gives absent entries their values, and returns s.
func (s *settings) withDefaults(defaults object) *settings {
	for key, value := range defaults {
		if !s.has(key) {
			s.set(key, value)
		}
	}
	return s
}
