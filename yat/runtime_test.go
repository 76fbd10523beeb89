package yat_test

import (
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"weak"

	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/model"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// wholePass returns the logits at every position from the graph that training uses.
func wholePass(model *yat.Model, tokens []int32) *yat.Tensor {
	ids := make([]float32, len(tokens))
	for i, token := range tokens {
		ids[i] = float32(token)
	}
	inputs := []*yat.Tensor{nn.NewTensor(ids, 1, len(ids))}
	for _, parameter := range model.Parameters() {
		inputs = append(inputs, parameter.Tensor)
	}
	return Must(Must(model.Runtime()).Compute(model.Config(), func(in []*graph.Node) []*graph.Node {
		ids := graph.ConvertDType(in[0], graph.Const(in[0].Graph(), int32(0)).DType())
		return []*graph.Node{graph.Squeeze(model.Graph(in[1:], ids, nil), 0)}
	}, inputs...))[0]
}

func TestGraphTellsApartTwoUsesOfOneTensor(t *testing.T) {
	model := Tiny(yat.Yat, 1)
	weights := model.Weights()
	weights.Blocks[1].Mix = weights.Blocks[0].Mix
	shared := Must(model.WithWeights(weights))
	var inputs []*yat.Tensor
	for _, parameter := range model.Parameters() {
		inputs = append(inputs, parameter.Tensor)
	}
	got := Must(Must(model.Runtime()).Compute("shared", func(in []*graph.Node) []*graph.Node {
		return []*graph.Node{shared.Graph(in, graph.Const(in[0].Graph(), [][]int32{Must(model.Encode("T"))}), nil)}
	}, inputs...))
	AllNear(t, "logits", got[0].Values(), Next(model, "T"), 1e-4)
}

func TestTopKCountsTies(t *testing.T) {
	model := Tiny(yat.Yat, 1)
	for k, want := range map[int][]float32{2: {5, 5, 0, 0}, 3: {5, 5, 3, 0}} {
		spliced := Must(model.WithMemory(0, yat.Memory{
			Kind:    nn.Sparse,
			K:       k,
			Splice:  nn.Replacing(yat.Residual),
			Keys:    yat.Filled(0, 16, 4),
			KeyBias: nn.NewTensor([]float32{5, 5, 3, 1}, 4),
			Values:  yat.Filled(0, 4, 16),
			Bias:    yat.Filled(0, 16),
		}))
		slots := record(spliced, yat.Row{Tokens: []int32{1}}, yat.Slots.At(0)).Last(yat.Slots.At(0))
		AllNear(t, "latents", slots.Values()[24:], want, 0)
	}
}

func TestAClosedRuntimeIsCollected(t *testing.T) {
	model := Tiny(yat.Yat, 1)
	r := Must(yat.NewRuntime(""))
	negate := func(in []*graph.Node) []*graph.Node { return []*graph.Node{graph.Neg(in[0])} }
	Must(r.Compute("copy", negate, model.Weights().Tokens))
	started := weak.Make(r.Backend())
	r.Close()
	for range 5 {
		runtime.GC()
	}
	if started.Value() != nil {
		t.Error("a model that ran on it keeps it alive")
	}
	runtime.KeepAlive(model)
}

// Writing to a tensor is forbidden, and shows that the backend has no copy of it.
func TestACPUReadsWeightsWhereTheyAre(t *testing.T) {
	r, values := Must(yat.DefaultRuntime()), make([]float32, 1<<16)
	if r.Backend().Kind == backend.CUDA {
		t.Skip("a GPU has its own memory")
	}
	weights := nn.NewTensor(values, 256, 256)
	for _, want := range []float32{3, 7} {
		values[len(values)-1] = want
		sum := func(in []*graph.Node) []*graph.Node { return []*graph.Node{graph.ReduceAllSum(in[0])} }
		got := Must(r.Compute("sum", sum, weights))
		AllNear(t, "sum", got[0].Values(), []float32{want}, 0)
	}
}

func TestStreamHoldsLittleOfAWideLayer(t *testing.T) {
	const slots = 1 << 16
	wide := Must(Tiny(yat.Yat, 1).WithMemory(0, yat.Memory{
		Kind:     yat.ReLU,
		Unbiased: true,
		Splice:   nn.BesideFFN,
		Keys:     yat.Filled(0, 16, slots),
		Values:   yat.Filled(0, slots, 16),
	}))
	window, taken, first := Must(wide.Encode(data.Soliloquy[:32])), 0, 0
	err := wide.Stream(t.Context(), yat.Slots.At(0), func(yield func([]int32) bool) {
		for taken = 1; first == 0 && yield(window); taken++ {
		}
	}, func([]int32, *yat.Tensor) { first = taken })
	if bytes := first * len(window) * slots * 4; err != nil || bytes > 140<<20 {
		t.Errorf("it held %d MiB: %v", bytes>>20, err)
	}
}

func TestFFNIsTheKernelTimesItsValues(t *testing.T) {
	x := Random(rand.New(rand.NewPCG(1, 1)), 1, 1, 8)
	started := Must(yat.DefaultRuntime()).Backend().Backend
	layer := model.MustNewExec(started, model.NewStore(), func(scope *model.Scope, x *graph.Node) []*graph.Node {
		output := yat.FFN(scope, x, 3)
		variable := func(name string) *graph.Node { return scope.GetVariable(name).NodeValue(x.Graph()) }
		return []*graph.Node{output, variable("keys"), variable("values")}
	})
	outputs := layer.MustCall([][]float32{x.Values()})
	keys, want := yat.Matrix(outputs[1].Value().([][]float32)...), make([]float32, 8)
	for u, value := range outputs[2].Value().([][]float32) {
		score, gap := vec.Dot(x.Values(), keys.Column(u))+0.5, vec.Minus(x.Values(), keys.Column(u))
		vec.AddScaled(want, score*score/(vec.Dot(gap, gap)+1), value)
	}
	if AllNear(t, "output", outputs[0].Value().([][]float32)[0], want, 1e-7); vec.Norm(want) < 1e-4 {
		t.Error("the layer is silent")
	}
}

func TestASummaryCountsOneInTheSingular(t *testing.T) {
	ones := func(_ yat.Parameter, shape []int) (*yat.Tensor, error) { return yat.Filled(1, shape...), nil }
	for n, want := range map[int]string{
		1: "1 layer of width 8, 1 head, 1 yat slot a layer,",
		2: "2 layers of width 8, 2 heads, 2 yat slots a layer,",
	} {
		config := yat.PostConfig()
		config.Layers, config.Width, config.Heads, config.Slots = n, 8, n, n
		model := Must(yat.New(config, Tiny(yat.Yat, 1).Tokenizer(), ones))
		if !strings.HasPrefix(model.String(), want) {
			t.Errorf("the summary is %q", model)
		}
	}
}
