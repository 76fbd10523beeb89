package hf

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

const notAsAdapter = "export the whole model instead"

// ExportAdapter writes how a model differs from its origin, as a LoRA adapter for PEFT with the model's tokenizer.
// With no folder, it only checks that it could.
func ExportAdapter(ctx context.Context, m Model, addsStart bool, dir string) (Exported, error) {
	f, s, err := settingsFor(m.Weights)
	if err != nil {
		return Exported{}, err
	}
	modelType := setting(s, "model_type", "")
	switch {
	case m.Origin == nil || m.Origin.base == nil:
		return Exported{}, errors.New("an adapter needs a base that transformers opens, and this model came from a " +
			"GGUF file, a model file or another adapter; give the base as --model with --patch, or " + notAsAdapter)
	case m.Origin.base.modelType == "gemma3":
		return Exported{}, errors.New("no adapter is written for gemma3, which also reads images; " + notAsAdapter)
	}
	untied := m.Weights.Clone() // PEFT changes each table apart.
	untied.Config.Tied = false
	a, err := adapterOf(ctx, f.changes(m.Origin.weights, untied, nil))
	if err != nil {
		return Exported{}, err
	}
	tensors := a.streamed()
	result := describe(modelType, tensors)
	result.Rank, result.Rewritten = a.rank, a.modules()
	files, err := tokenizers.PretrainedFiles(m.Tokenizer, addsStart, m.Generation)
	if err != nil {
		return Exported{}, err
	}
	files[adapterConfigFile], err = json.MarshalIndent(a.settings(*m.Origin.base), "", "  ")
	if err != nil || dir == "" {
		return result, err
	}
	return result, m.writeFolder(ctx, dir, adapterFolder, files, tensors)
}

// adapterFolder has its mark among the weights' metadata, as PEFT warns of a setting that it does not know.
var adapterFolder = folderKind{config: adapterConfigFile, weights: adapterFile, isOurs: func(dir string) bool {
	file, err := tensorfile.Map(filepath.Join(dir, adapterFile))
	return err == nil && file.Metadata(exportMark) != ""
}}

// An adapter is low-rank changes to some matrices, and whole biases.
type adapter struct {
	rank     int // the largest; smaller changes are padded with zeros, as most servers want one rank
	matrices []lowRank
	biases   []*sink
}

// A lowRank is the change to a matrix, as the checkpoint stores that: the sum of the outer products of each left
// vector and its right one.
type lowRank struct {
	*sink
	left, right [][]float32
}

func adapterOf(ctx context.Context, changes []change) (*adapter, error) {
	a := &adapter{}
	for i, c := range changes {
		switch name := c.after.name; {
		case strings.HasSuffix(name, ".bias"):
			a.biases = append(a.biases, c.after)
		case len(c.after.shape) == 1:
			return nil, fmt.Errorf("%s has changed, and is no matrix that LoRA adapts; %s", name, notAsAdapter)
		case c.after.shares[0].experts > 0 || c.after.role == nn.RouterMatrix:
			return nil, fmt.Errorf("%s has changed, and no adapter is written for experts; %s", name, notAsAdapter)
		default:
			factors, err := c.factored(ctx)
			if err != nil {
				return nil, err
			}
			a.matrices = append(a.matrices, factors)
			a.rank = max(a.rank, len(factors.left))
		}
		progress.Of(ctx, "factoring")(i+1, len(changes))
	}
	if a.rank == 0 {
		return nil, errors.New("no matrix differs from the base's, so there is no adapter; " +
			"give --patch, --amplify or --remove, or " + notAsAdapter)
	}
	return a, nil
}

// factored takes the longest row out of the change until only float32's rounding of the matrix is left.
func (c change) factored(ctx context.Context) (lowRank, error) {
	const (
		rounding = 2e-6 // of the matrix's norm
		mostRank = 1024
	)
	rest, size := slices.Collect(c.after.rows()), 0.0
	row := 0
	for old := range c.before.rows() {
		size += vec.Dot(rest[row], rest[row])
		rest[row] = vec.Minus(rest[row], old)
		row++
	}
	height, width := len(rest), len(rest[0])
	limit := min(height*width/(height+width), mostRank) // Beyond this, the factors are larger than the matrix.
	factors := lowRank{sink: c.after}
	squares := make([]float32, height)
	for {
		for i := range rest {
			squares[i] = float32(vec.Dot(rest[i], rest[i]))
		}
		if vec.Sum(squares) == 0 || factors.left != nil && math.Sqrt(vec.Sum(squares)/size) <= rounding {
			return factors, nil
		}
		if len(factors.left) >= limit {
			return factors, fmt.Errorf("the change to %s has a rank over %d, too high for an adapter; %s",
				c.after.name, limit, notAsAdapter)
		}
		if err := ctx.Err(); err != nil {
			return factors, err
		}
		longest := rest[vec.ArgMax(squares)]
		right, left := vec.Scaled(longest, 1/vec.Norm(longest)), make([]float32, height)
		for i := range rest {
			left[i] = float32(vec.Dot(rest[i], right))
			vec.AddScaled(rest[i], -float64(left[i]), right)
		}
		factors.left, factors.right = append(factors.left, left), append(factors.right, right)
	}
}

func (l lowRank) module() string { return strings.TrimSuffix(l.name, ".weight") }

func (l lowRank) isEmbedding() bool { return l.role == nn.TokenTable || l.role == nn.PositionTable }

// isLinear reports whether the matrix has a row for each output, unlike an embedding or GPT-2's Conv1D.
func (l lowRank) isLinear() bool { return l.shares[0].transposed || l.role == nn.UnembeddingTable }

func (a *adapter) modules() (names []string) {
	for _, l := range a.matrices {
		names = append(names, l.module())
	}
	return names
}

// streamed lists PEFT's tensors: A is [rank, inputs], and B is [outputs, rank].
func (a *adapter) streamed() (all []tensorfile.Streamed) {
	add := func(name string, t *nn.Tensor) {
		write := func(to io.Writer) error { return binary.Write(to, binary.LittleEndian, t.Values()) }
		name = peftPrefix + name
		all = append(all, tensorfile.Streamed{Name: name, Type: stored.F32, Shape: t.Shape(), Write: write})
	}
	padded := func(vectors [][]float32, width int) *nn.Tensor {
		values := append(slices.Concat(vectors...), make([]float32, (a.rank-len(vectors))*width)...)
		return nn.NewTensor(values, a.rank, width)
	}
	for _, l := range a.matrices {
		inputs, outputs := padded(l.left, l.shape[0]), padded(l.right, l.shape[1])
		if l.isLinear() {
			inputs, outputs = outputs, inputs
		}
		nameA, nameB := linearA, linearB
		if l.isEmbedding() {
			nameA, nameB = embeddingA, embeddingB
		}
		add(l.module()+"."+nameA, inputs)
		add(l.module()+"."+nameB, outputs.Transposed())
	}
	for _, bias := range a.biases {
		module := strings.TrimSuffix(bias.name, ".bias")
		if slices.Contains(a.modules(), module) {
			module += ".base_layer"
		}
		add(module+".bias", nn.NewTensor(slices.Concat(slices.Collect(bias.rows())...), bias.shape...))
	}
	return all
}

func (a *adapter) settings(base adapterBase) object {
	isConv1D := func(l lowRank) bool { return !l.isLinear() && !l.isEmbedding() }
	s := object{
		"peft_type":               "LORA",
		"task_type":               "CAUSAL_LM",
		"inference_mode":          true,
		"base_model_name_or_path": base.name,
		"r":                       a.rank,
		"lora_alpha":              a.rank,
		"target_modules":          a.modules(),
		"fan_in_fan_out":          slices.ContainsFunc(a.matrices, isConv1D),
		"bias":                    "none",
	}
	if a.biases != nil {
		s["bias"] = "all"
	}
	if base.revision != "" {
		s["revision"] = base.revision
	}
	return s
}

// baseOf says how PEFT finds a model: by its name on the Hub, or by the whole path of its folder.
func baseOf(name, revision, dir string) (*adapterBase, error) {
	s, err := readSettings(dir, configFile)
	if err != nil {
		return nil, err
	}
	if name == dir {
		name, err = filepath.Abs(dir)
	}
	return &adapterBase{name, revision, setting(s, "model_type", "")}, err
}
