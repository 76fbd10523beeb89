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

// Load reads a standard, TopK or JumpReLU SAE or transcoder from a folder that SAELens or sparsify saved.
// A setting that would change the maths and is not implemented is refused by name.
func Load(dir string) (*SAE, error) {
	path := filepath.Join(dir, ConfigFile)
	var raw object
	if err := textfile.ReadJSON(path, &raw); err != nil {
		return nil, fmt.Errorf("%w; an SAE is a folder with %s and %s", err, ConfigFile, WeightsFile)
	}
	var c config
	var err error
	if raw["normalize_decoder"] != nil {
		c, err = parseSparsify(raw, dir)
	} else {
		c, err = parseSAELens(raw)
	}
	if err == nil && c.kind == nn.Sparse {
		err = bounds.Check("k", c.k, 1, c.latents)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	path = filepath.Join(dir, c.name(WeightsFile))
	file, err := tensorfile.Read(path)
	if err != nil {
		return nil, err
	}
	memory, err := c.read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	c.Memory = c.folded(memory)
	return &c.SAE, nil
}

func (c config) name(inSAELens string) string { return cmp.Or(c.renamed[inSAELens], inSAELens) }

func (c config) read(file *tensorfile.File) (yat.Memory, error) {
	m := yat.Memory{Kind: c.kind, K: c.k, Standardised: c.standardised}
	if c.skips {
		m.Skip = new(yat.Tensor)
	}
	fields := map[string]**yat.Tensor{}
	for name, field := range tensorsOf(&m) {
		fields[c.name(name)] = field
	}
	held := slices.DeleteFunc(slices.Clone(file.Names()), func(name string) bool {
		if name != "scaling_factor" {
			return false
		}
		// Old runners saved a scaling factor even if it was never trained.
		factors, err := file.Array(name)
		return err == nil && !slices.ContainsFunc(factors.Values, func(factor float32) bool { return factor != 1 })
	})
	if names := slices.Sorted(maps.Keys(fields)); !slices.Equal(names, held) {
		return m, fmt.Errorf("it holds the tensors %q, and this kind of SAE has %q", file.Names(), names)
	}
	shapes := map[string][]int{
		"W_enc":          {c.width, c.latents},
		"W_dec":          {c.latents, c.width},
		"b_dec":          {c.width},
		"b_enc":          {c.latents},
		"threshold":      {c.latents},
		"encoder.weight": {c.latents, c.width},
		"encoder.bias":   {c.latents},
		"W_skip":         {c.width, c.width},
	}
	for name, field := range fields {
		array, err := file.Array(name)
		if err != nil {
			return m, err
		}
		*field = nn.NewTensor(array.Values, array.Shape...)
		if !slices.Equal(array.Shape, shapes[name]) || !(*field).Finite() {
			return m, fmt.Errorf("tensor %q must be finite with shape %v, and has shape %v",
				name, shapes[name], array.Shape)
		}
	}
	if c.renamed != nil {
		m.Keys = m.Keys.Transposed()
	}
	if c.skips {
		m.Skip = m.Skip.Transposed()
	}
	return m, nil
}

// folded moves the settings that are linear into the weights.
func (c config) folded(m yat.Memory) yat.Memory {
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
