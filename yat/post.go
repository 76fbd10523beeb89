package yat

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/internal/vec"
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
func loadPost(path string) (_ *Model, err error) {
	defer device.Catch(&err)
	var export postExport
	if err := data.ReadJSON(path, &export); err != nil || export.Tensors == nil {
		return nil, fmt.Errorf("%s is not the post's model.json; for a Hugging Face model, name its folder", path)
	}
	chars := device.Must(data.NewChars(strings.Join(export.Itos, "")))
	c := PostConfig()
	c.Layers, c.Width, c.Heads, c.Context, c.Slots = export.Layers, export.Width, export.Heads, export.Context, export.Slots
	device.Check(cmp.Or(c.validate(chars.Size()), checkRange("the number of ffnScalars", len(export.Scalars), c.Layers, c.Layers)))

	stored := export.read(filepath.Join(filepath.Dir(path), "weights.bin"))
	get := func(name string, shape ...int) *Tensor {
		if len(stored[name]) != vec.Size(shape) {
			panic(fmt.Errorf("%s: tensor %q is missing, or does not have shape %v", path, name, shape))
		}
		return NewTensor(stored[name], shape...)
	}
	d, v := c.Width, chars.Size()
	norm := func(name string) Norm { return Norm{Gain: get(name+".scale", d), Bias: get(name+".bias", d)} }
	weights := Weights{Tokens: get("tok", v, d), Positions: get("pos", c.Context, d), FinalNorm: norm("lnf"), Unembedding: get("head", d, v).Transposed()}
	for layer, scalars := range export.Scalars {
		b := fmt.Sprintf("b%d.", layer)
		var columns, biases []float32
		for _, part := range []string{"attn.q", "attn.k", "attn.v"} {
			columns = append(columns, get(b+part+"_k", d, d).Transposed().values...)
			biases = append(biases, get(b+part+"_b", d).values...)
		}
		weights.Blocks = append(weights.Blocks, Block{
			AttentionNorm: norm(b + "ln1"),
			QKV:           Linear{NewTensor(columns, 3*d, d).Transposed(), NewTensor(biases, 3*d)},
			Mix:           Linear{get(b+"attn.o_k", d, d), get(b+"attn.o_b", d)},
			FFNNorm:       norm(b + "ln2"),
			Memories: []Memory{{
				Kind: Yat, Reads: FFNInput,
				Keys: get(b+"ffn.W", c.Slots, d).Transposed(), Values: get(b+"ffn.Vv", d, c.Slots).Transposed(),
				Offset: Unsoftplus(scalars.B), Epsilon: Unsoftplus(scalars.Eps),
			}},
		})
	}
	return (&Model{config: c, tokenizer: chars}).WithWeights(weights)
}

// read cuts weights.bin into the listed tensors.
func (e postExport) read(path string) map[string][]float32 {
	rest := tensorfile.Recast[float32](device.Must(os.ReadFile(path)))
	mismatch := fmt.Errorf("%s is truncated, or does not belong to its model.json; download both again", path)
	stored := map[string][]float32{}
	for _, tensor := range e.Tensors {
		size := vec.Size(tensor.Shape)
		if size < 0 || size > len(rest) {
			panic(mismatch)
		}
		stored[tensor.Path], rest = rest[:size:size], rest[size:]
	}
	if len(rest) > 0 {
		panic(mismatch)
	}
	return stored
}
