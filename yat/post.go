package yat

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// postExport is the model.json that was published with the post.
type postExport struct {
	Context int      `json:"T"`
	Width   int      `json:"D"`
	Heads   int      `json:"heads"`
	Slots   int      `json:"ff"`
	Layers  int      `json:"layers"`
	Itos    []string `json:"itos"`
	Scalars []struct {
		B   float64 `json:"b"`
		Eps float64 `json:"eps"`
	} `json:"ffnScalars"`
	Tensors []struct {
		Path  string `json:"path"`
		Shape []int  `json:"shape"`
	} `json:"tensors"`
}

// loadPost reads the post's model.json and the weights.bin beside it.
func loadPost(path string) (*Model, error) {
	var export postExport
	if err := textfile.ReadJSON(path, &export); err != nil || export.Tensors == nil {
		return nil, fmt.Errorf("%s is not the post's model.json; for a Hugging Face model, name its folder", path)
	}
	chars, err := tokenizers.NewChars(strings.Join(export.Itos, ""))
	if err != nil {
		return nil, err
	}
	c := PostConfig()
	c.Layers = export.Layers
	c.Width = export.Width
	c.Heads = export.Heads
	c.Context = export.Context
	c.Slots = export.Slots
	stored, err := export.read(filepath.Join(filepath.Dir(path), "weights.bin"))
	scalarsErr := bounds.Check("the number of ffnScalars", len(export.Scalars), c.Layers, c.Layers)
	if err := cmp.Or(err, c.Check(chars.Size()), scalarsErr); err != nil {
		return nil, err
	}
	weights := nn.Blank(c)
	for _, field := range weights.Fields(chars.Size()) {
		switch field.Role {
		case nn.KernelOffset:
			*field.Tensor = nn.Unsoftplus(export.Scalars[field.Layer].B)
		case nn.KernelEpsilon:
			*field.Tensor = nn.Unsoftplus(export.Scalars[field.Layer].Eps)
		default:
			*field.Tensor, err = postTensor(stored, field)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return modelOf(weights, chars)
}

// postNames maps each of our tensors to the post's tensors that are concatenated to make it.
var postNames = map[string]string{
	"tokens":              "tok",
	"positions":           "pos",
	"final_norm.gain":     "lnf.scale",
	"final_norm.bias":     "lnf.bias",
	"unembedding":         "head",
	"attention_norm.gain": "ln1.scale",
	"attention_norm.bias": "ln1.bias",
	"ffn_norm.gain":       "ln2.scale",
	"ffn_norm.bias":       "ln2.bias",
	"qkv.weight":          "attn.q_k attn.k_k attn.v_k",
	"qkv.bias":            "attn.q_b attn.k_b attn.v_b",
	"mix.weight":          "attn.o_k",
	"mix.bias":            "attn.o_b",
	"memories.0.keys":     "ffn.W",
	"memories.0.values":   "ffn.Vv",
}

func postTensor(stored map[string][]float32, field nn.Field) (*Tensor, error) {
	names := strings.Fields(postNames[field.Local])
	var values []float32
	for _, name := range names {
		if field.Layer >= 0 {
			name = fmt.Sprintf("b%d.%s", field.Layer, name)
		}
		part := stored[name]
		if len(part)*len(names) != vec.Size(field.Shape) {
			return nil, fmt.Errorf("tensor %q is missing, or has the wrong size", name)
		}
		if field.Role == nn.QKVMatrix {
			part = nn.NewTensor(part, field.Shape[0], field.Shape[0]).Transposed().Values()
		}
		values = append(values, part...)
	}
	if slices.Contains([]nn.Role{nn.QKVMatrix, nn.KeyMatrix, nn.ValueMatrix, nn.UnembeddingTable}, field.Role) {
		return nn.NewTensor(values, field.Shape[1], field.Shape[0]).Transposed(), nil
	}
	return nn.NewTensor(values, field.Shape...), nil
}

// read cuts weights.bin into the listed tensors.
func (e postExport) read(path string) (map[string][]float32, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	mismatch := fmt.Errorf("%s is truncated, or does not belong to its model.json; download both again", path)
	stored := map[string][]float32{}
	rest := memory.Recast[float32](content)
	for _, tensor := range e.Tensors {
		size := vec.Size(tensor.Shape)
		if size < 0 || size > len(rest) {
			return nil, mismatch
		}
		stored[tensor.Path] = rest[:size:size]
		rest = rest[size:]
	}
	if len(rest) > 0 {
		return nil, mismatch
	}
	return stored, nil
}
