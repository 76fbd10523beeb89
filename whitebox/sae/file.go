package sae

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// The two files of an SAE's folder, as SAELens names them.
const (
	ConfigFile  = "cfg.json"
	WeightsFile = "sae_weights.safetensors"
)

var architectures = map[string]yat.Kind{"standard": yat.ReLU, "topk": nn.Sparse, "jumprelu": nn.JumpReLU}

func nameOf[T comparable](names map[string]T, value T) string {
	for name, named := range names {
		if named == value {
			return name
		}
	}
	return ""
}

// Save writes the SAE into a folder in SAELens's format, replacing any that is there.
func (s *SAE) Save(dir string) error {
	m := s.Memory
	architecture := nameOf(architectures, m.Kind)
	hook := s.hook()
	if architecture == "" || hook == "" {
		return fmt.Errorf("SAELens has no %s SAE on the site %q", m.Kind, s.Site.Kind)
	}
	metadata := map[string]any{
		"sae_lens_version": "6.0.0",
		"hook_name":        fmt.Sprintf("blocks.%d.%s", s.Site.Layer, hook),
		"model_name":       s.Origin.Name,
		"model_embeddings": s.Origin.Embeddings,
	}
	config := map[string]any{
		"architecture":          architecture,
		"d_in":                  m.Values.Shape()[1],
		"d_sae":                 m.Slots(),
		"dtype":                 "float32",
		"device":                "cpu",
		"apply_b_dec_to_input":  false,
		"normalize_activations": "none",
		"reshape_activations":   "none",
		"metadata":              metadata,
	}
	if s.Reads != "" {
		architecture += "_"
		if m.Skip != nil {
			architecture += "skip_"
			m.Skip = m.Skip.Transposed()
		}
		config["architecture"] = strings.TrimPrefix(architecture, "standard_") + "transcoder"
		config["d_out"] = config["d_in"]
		metadata["hook_name_out"] = metadata["hook_name"]
		metadata["hook_name"] = fmt.Sprintf("blocks.%d.%s", s.Site.Layer, s.inputHook())
	}
	if m.Standardised {
		config["normalize_activations"] = "layer_norm"
	}
	if m.Kind == nn.Sparse {
		config["k"] = m.K
		config["rescale_acts_by_decoder_norm"] = false
	}
	arrays := map[string]tensorfile.Array{}
	for name, field := range tensorsOf(&m) {
		arrays[name] = tensorfile.Array{Shape: (*field).Shape(), Values: (*field).Values()}
	}
	encoded, err := json.MarshalIndent(config, "", "  ")
	if err != nil {
		return err
	}
	return tensorfile.WriteFolder(dir, WeightsFile, arrays, ConfigFile, encoded)
}

func tensorsOf(m *yat.Memory) map[string]**yat.Tensor {
	tensors := map[string]**yat.Tensor{"W_enc": &m.Keys, "b_enc": &m.KeyBias, "W_dec": &m.Values, "b_dec": &m.Bias}
	if m.Kind == nn.JumpReLU {
		tensors["threshold"] = &m.Threshold
	}
	if m.Skip != nil {
		tensors["W_skip"] = &m.Skip
	}
	return tensors
}

// readConfig reads the settings of SAELens or sparsify.
func readConfig(path string) (c config, err error) {
	var raw object
	if err := textfile.ReadJSON(path, &raw); err != nil {
		return c, err
	}
	if raw["normalize_decoder"] != nil {
		c, err = parseSparsify(raw, filepath.Dir(path))
	} else {
		c, err = parseSAELens(raw)
	}
	if err == nil && c.kind == nn.Sparse {
		err = bounds.Check("k", c.k, 1, c.latents)
	}
	if err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	c.file = cmp.Or(c.file, WeightsFile)
	return c, nil
}

// describe fills in what a published dictionary's tensors alone say of it. Gemma Scope has a column for each key,
// wherever its files are listed.
func (c *config) describe(all tensors) {
	c.renamed = map[string]string{}
	for ours, theirs := range publishedNames {
		if all[theirs] != nil {
			c.renamed[ours] = theirs
		}
	}
	c.kind = yat.ReLU
	if all[c.name("threshold")] != nil {
		c.kind = nn.JumpReLU
	}
	c.keysAreRows = c.keysAreRows && all["threshold"] == nil
	c.skips = c.Reads != "" && all[c.name("W_skip")] != nil
	if decoder := all[c.name("W_dec")]; decoder != nil && len(decoder.Shape()) == 2 {
		c.latents, c.width = decoder.Shape()[0], decoder.Shape()[1]
	}
}

// publishedNames are other names for SAELens's tensors. The first three are Gemma Scope 2's.
var publishedNames = map[string]string{
	"W_enc":     "w_enc",
	"W_dec":     "w_dec",
	"W_skip":    affineSkip,
	"threshold": "activation_function.threshold",
}

// affineSkip has a row for each input, where the other libraries' skips have a column.
const affineSkip = "affine_skip_connection"

func (c config) name(inSAELens string) string { return cmp.Or(c.renamed[inSAELens], inSAELens) }

func (c config) read(all tensors) (yat.Memory, error) {
	m := yat.Memory{Kind: c.kind, K: c.k, Standardised: c.standardised}
	if c.skips {
		m.Skip = new(yat.Tensor)
	}
	fields := tensorsOf(&m)
	var names []string
	for name := range fields {
		names = append(names, c.name(name))
	}
	slices.Sort(names)
	// Old runners saved a scaling factor even if it was never trained.
	if factors := all["scaling_factor"]; factors != nil && vec.Share(1, factors.Values()) == 1 {
		delete(all, "scaling_factor")
	}
	if held := slices.Sorted(maps.Keys(all)); !slices.Equal(names, held) {
		return m, fmt.Errorf("it holds the tensors %.400q, and this kind of SAE has %q", held, names)
	}
	shapes := map[string][]int{
		"W_enc":     {c.width, c.latents},
		"W_dec":     {c.latents, c.width},
		"b_dec":     {c.width},
		"b_enc":     {c.latents},
		"threshold": {c.latents},
		"W_skip":    {c.width, c.width},
	}
	if c.keysAreRows {
		slices.Reverse(shapes["W_enc"])
	}
	for name, field := range fields {
		*field = all[c.name(name)]
		if shape := (*field).Shape(); !slices.Equal(shape, shapes[name]) || !(*field).Finite() {
			return m, fmt.Errorf("tensor %q must be finite with shape %v, and has shape %v",
				c.name(name), shapes[name], shape)
		}
	}
	if c.keysAreRows {
		m.Keys = turned(m.Keys)
	}
	if c.skips && c.name("W_skip") != affineSkip {
		m.Skip = m.Skip.Transposed()
	}
	return m, nil
}

// folded moves the settings that are linear into the weights.
func (c config) folded(m yat.Memory) yat.Memory {
	if !c.subtractBias && !c.rescale && !c.centred {
		return m
	}
	keys := m.Keys.Transposed()
	keyBias := slices.Clone(m.KeyBias.Values())
	folded := make([][]float32, c.latents)
	for latent := range folded {
		key := slices.Clone(keys.Row(latent))
		if c.subtractBias {
			keyBias[latent] -= float32(vec.Dot(key, m.Bias.Values()))
		}
		if c.rescale {
			length := vec.Norm(m.Values.Row(latent))
			vec.Scale(key, length)
			keyBias[latent] *= float32(length)
		}
		if c.centred && c.Reads != yat.FFNInput { // A norm's output is the same either way.
			key = vec.Centred(key)
		}
		folded[latent] = key
	}
	if c.rescale {
		m.Values = withUnitRows(m.Values)
	}
	if c.skips && c.centred && c.Reads != yat.FFNInput {
		m.Skip = m.Skip.Plus(yat.Filled(-1, 1, c.width), yat.Matrix(m.Skip.MeanRow()))
	}
	m.Keys = yat.Matrix(folded...).Transposed()
	m.KeyBias = nn.NewTensor(keyBias, c.latents)
	return m
}
