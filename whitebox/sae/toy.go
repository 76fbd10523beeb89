package sae

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/layers/activation"

	"github.com/yatbox/yatbox/internal/descent"
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Toy is the model of superposition of Elhage et al. (2022). Features x, each
// uniform in [0, 1] or else zero, pass through too few dimensions and are
// recovered as ReLU(x·W·Wᵀ + b).
type Toy struct {
	Features, Dimensions int
	// Feature i matters Decayⁱ times as much as the first.
	Decay float64
	// Each sparsity, the chance that a feature is zero, gets a model of its own.
	Sparsities []float64
	Seed       uint64
}

// A ToyModel is what a [Toy] learned at one sparsity.
type ToyModel struct {
	Sparsity float64 `json:"sparsity"`
	// Directions is W: where each feature lies in the narrow layer.
	Directions [][]float32 `json:"directions"`
	// Kept counts the features whose direction is longer than ½.
	Kept int `json:"kept"`
}

func (m ToyModel) String() string {
	return fmt.Sprintf("sparsity %.2f keeps %d of %d features", m.Sparsity, m.Kept, len(m.Directions))
}

// The loss has local minima, so each sparsity is started several times and the best is kept.
const toyRestarts, toySteps, toyBatch, toyRate = 6, 1500, 256, 0.02

// Train trains the models of every sparsity as one batch.
func (t Toy) Train(ctx context.Context, runtime *yat.Runtime) (models []ToyModel, err error) {
	const most = 1024
	inRange := func(n int) bool { return 1 <= n && n <= most }
	if !inRange(t.Features) || !inRange(t.Dimensions) || !inRange(len(t.Sparsities)) || !(t.Decay > 0) ||
		slices.ContainsFunc(t.Sparsities, func(s float64) bool { return !(0 <= s && s < 1) }) {
		return nil, fmt.Errorf("a toy needs 1 to %d features, dimensions and sparsities, "+
			"sparsities from 0 to below 1, and a positive decay", most)
	}
	rng := rand.New(rand.NewPCG(t.Seed, 2))
	count := len(t.Sparsities) * toyRestarts
	start := nn.NewTensor(vec.Normal(rng, count*t.Features*t.Dimensions, 0.3), count, t.Features, t.Dimensions)
	d, err := descent.New(runtime.Backend().Asked, start, yat.Filled(0, count, 1, t.Features))
	if err != nil {
		return nil, err
	}
	defer d.Close()
	loss := func(weights, inputs []*Node) *Node { return ReduceAllSum(t.losses(weights, inputs[0])) }
	for step := range toySteps {
		x := d.Upload(nn.NewTensor(t.draw(rng, toyBatch), len(t.Sparsities), toyBatch, t.Features))
		err := d.Step(toyRate, step, toySteps, loss, x)
		device.Release(x)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
	}
	const judged = 16 * toyBatch
	weights, err := d.Finish()
	if err != nil {
		return nil, err
	}
	x := nn.NewTensor(t.draw(rng, judged), len(t.Sparsities), judged, t.Features)
	losses, err := runtime.Compute(fmt.Sprint("toy losses", t.Decay), func(in []*Node) []*Node {
		return []*Node{Neg(t.losses(in[:2], in[2]))}
	}, weights[0], weights[1], x)
	if err != nil {
		return nil, err
	}

	directions := slices.Collect(slices.Chunk(weights[0].Values(), t.Dimensions))
	for i, sparsity := range t.Sparsities {
		best := i*toyRestarts + vec.ArgMax(losses[0].Values()[i*toyRestarts:][:toyRestarts])
		model := ToyModel{Sparsity: sparsity, Directions: directions[best*t.Features:][:t.Features]}
		for _, direction := range model.Directions {
			if vec.Norm(direction) > 0.5 {
				model.Kept++
			}
		}
		models = append(models, model)
	}
	return models, nil
}

func (t Toy) draw(rng *rand.Rand, rows int) (x []float32) {
	for _, sparsity := range t.Sparsities {
		for range rows * t.Features {
			// One draw decides both whether the feature is zero and, if it is not, its uniform value.
			x = append(x, float32(max(rng.Float64()-sparsity, 0)/(1-sparsity)))
		}
	}
	return x
}

// losses returns each model's loss on x [sparsities, rows, features].
func (t Toy) losses(weights []*Node, x *Node) *Node {
	w, bias := weights[0], weights[1]
	rows := x.Shape().Dim(1)
	x = BroadcastToDims(InsertAxes(x, 1), len(t.Sparsities), toyRestarts, rows, t.Features)
	x = Reshape(x, -1, rows, t.Features)
	recovered := activation.Relu(Add(Einsum("mbf,mfg->mbg", x, Einsum("mfd,mgd->mfg", w, w)), bias))
	errors := ReduceMean(Square(Sub(recovered, x)), 1)
	importance := Exp(MulScalar(IotaLike(errors, 1), math.Log(t.Decay)))
	return ReduceSum(Mul(errors, importance), 1)
}
