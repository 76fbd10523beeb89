package yat_test

import (
	"math/rand/v2"
	"testing"

	"github.com/gomlx/gomlx/core/autodiff"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

func TestHalvedGradientsAreNearTheExactOnes(t *testing.T) {
	model := Tiny(yat.Yat, 1)
	window := Must(model.Encode("To be, or not to be"))
	inputs := nn.Tensors(new(model.Weights()).Fields(0))
	both := Must(yat.Compute(model, t.Name(), func(in []*graph.Node) (gradients []*graph.Node) {
		ids := func(tokens []int32) *graph.Node { return graph.Const(in[0].Graph(), [][]int32{tokens}) }
		tokens, targets := ids(window[:16]), ids(window[1:17])
		exact, halved := model.Graph(in, tokens, nil), yat.HalvedGraph(model, false, in, tokens, nil)
		for _, logits := range []*graph.Node{exact, halved} {
			loss := graph.ReduceAllMean(ops.CrossEntropy(logits, targets))
			gradients = append(gradients, autodiff.Gradient(loss, in...)...)
		}
		return gradients
	}, inputs...))
	for i, parameter := range model.Parameters() {
		exact, halved := both[i].Values(), both[len(inputs)+i].Values()
		if off := vec.Norm(vec.Minus(halved, exact)); off == 0 || off > 0.05*vec.Norm(exact)+1e-3 {
			t.Errorf("%s's gradient of length %g is off by %g", parameter.Name, vec.Norm(exact), off)
		}
	}
}

// At a key, the distance is what is left of terms that are 10,000 times as large. So bfloat16 would keep none of it.
func TestTheHalvedKernelsDistanceStillCancels(t *testing.T) {
	const width, epsilon = 256, 0.05
	key := Random(rand.New(rand.NewPCG(1, 1)), 1, 1, width)
	inputs := []*yat.Tensor{key, key.Transposed(), nn.Unsoftplus(0.5), nn.Unsoftplus(epsilon)}
	got := Must(Must(yat.DefaultRuntime()).Compute(t.Name(), func(in []*graph.Node) []*graph.Node {
		store := nn.Store{Kind: nn.Yat, Keys: inputs[1], Offset: inputs[2], Epsilon: inputs[3]}
		f := nn.Forward{Visit: nn.Unvisited, Inputs: map[*yat.Tensor]ops.Operand{}}
		for i, input := range inputs {
			f.Inputs[input] = ops.Halved(in[i])
		}
		return []*graph.Node{f.Activate(store, in[0], 0)}
	}, inputs...))
	score := vec.Dot(key.Values(), key.Values()) + 0.5
	Near(t, "the kernel at its key", float64(got[0].Values()[0])/(score*score/epsilon), 1, 0.02)
}
