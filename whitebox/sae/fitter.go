package sae

import (
	"math"
	"math/rand/v2"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/descent"
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// A fitter trains an SAE on whitened vectors.
type fitter struct {
	*descent.Descent
	options   Options
	whitening whitening
	constants []device.Array
}

func newFitter(name backend.Name, o Options, sample *yat.Tensor, rng *rand.Rand) (*fitter, error) {
	w, err := whiteningOf(sample)
	if err != nil {
		return nil, err
	}
	width := len(w.mean)
	values := nn.NewTensor(vec.Normal(rng, o.Latents*width, 1/math.Sqrt(float64(width))), o.Latents, width)
	keys := values.Transposed()
	vec.Scale(keys.Values(), 0.3)
	d, err := descent.New(name, keys, yat.Filled(0, o.Latents), values, yat.Filled(0, width))
	if err != nil {
		return nil, err
	}
	return &fitter{d, o, w, []device.Array{d.Upload(yat.Matrix(w.mean)), d.Upload(w.into)}}, nil
}

func (f *fitter) close() {
	device.Release(f.constants...)
	f.Close()
}

func (f *fitter) step(batch []float32, step, steps int) error {
	x := f.Upload(nn.NewTensor(batch, f.options.Batch, len(f.whitening.mean)))
	defer device.Release(x)
	return f.Step(f.options.Rate, step, steps, f.loss, append([]device.Array{x}, f.constants...)...)
}

func (f *fitter) loss(weights, inputs []*Node) *Node {
	keys, keyBias, values, bias := weights[0], weights[1], weights[2], weights[3]
	x := ops.Product(Sub(inputs[0], inputs[1]), inputs[2])

	scores := ops.Affine(x, keys, keyBias)
	firing := GreaterThan(scores, ZerosLike(scores))
	if f.options.K > 0 {
		firing = And(firing, ops.Largest(scores, f.options.K))
	}
	latents := Where(firing, scores, ZerosLike(scores))
	// Values of length 1 keep the L1 penalty from being dodged by growing them.
	loss := ReduceAllSum(Square(Sub(ops.Affine(latents, L2Normalize(values, -1), bias), x)))
	if f.options.L1 > 0 {
		loss = Add(loss, MulScalar(ReduceAllSum(latents), f.options.L1))
	}
	// A latent that fired nowhere has no gradient, and would stay dead. Raise its bias.
	idle := StopGradient(ConvertDType(LessOrEqual(ReduceSum(latents, 0), ZerosLike(keyBias)), keyBias.DType()))
	const revival = 3e-4
	return Sub(DivScalar(loss, f.options.Batch), MulScalar(ReduceAllSum(Mul(idle, keyBias)), revival))
}

func (f *fitter) memory() (yat.Memory, error) {
	weights, err := f.Finish()
	if err != nil {
		return yat.Memory{}, err
	}
	m := yat.Memory{Kind: yat.ReLU, Keys: weights[0], KeyBias: weights[1], Values: weights[2], Bias: weights[3]}
	if f.options.K > 0 {
		m.Kind, m.K = nn.Sparse, f.options.K
	}
	m.Values = withUnitRows(m.Values)
	return f.whitening.folded(m), nil
}

func withUnitRows(matrix *yat.Tensor) *yat.Tensor {
	return matrix.Edited(func(values []float32) {
		for row := range slices.Chunk(values, matrix.Shape()[1]) {
			if length := vec.Norm(row); length > 0 {
				vec.Scale(row, 1/length)
			}
		}
	})
}
