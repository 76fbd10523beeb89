package refit

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/descent"
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A trained is one of a memory's tensors, and about how far a step moves each of its entries.
type trained struct {
	tensor **yat.Tensor
	rate   float64
}

// refined improves a solved memory by gradient descent.
func (f *fitter) refined(ctx context.Context, m yat.Memory) (yat.Memory, error) {
	relative := func(tensor **yat.Tensor, rate float64) trained {
		return trained{tensor, rate * vec.Length((*tensor).Values()) / math.Sqrt(float64((*tensor).Size()))}
	}
	err := f.descend(ctx, &m,
		relative(&m.Keys, 0.03),
		relative(&m.Values, 0.02),
		relative(&m.Skip, 0.005),
		trained{&m.Bias, 1e-3 * math.Sqrt(f.variances[1])})
	if err != nil {
		return m, err
	}
	m.Keys = unitColumns(m.Keys.Transposed().AllRows())
	return m, nil
}

// transcoder trains a TopK skip transcoder, initialised as in its paper (arXiv 2501.18823).
func (f *fitter) transcoder(ctx context.Context) (yat.Memory, error) {
	const rate = 0.003
	in, out := math.Sqrt(f.variances[0]), math.Sqrt(f.variances[1])
	rng := rand.New(rand.NewPCG(f.Seed, 1))
	keys := vec.Normal(rng, f.Width*f.Slots, 1/in/math.Sqrt(3*float64(f.Width)))
	m := yat.Memory{
		Kind:    nn.Sparse,
		K:       f.K,
		Splice:  nn.ForFFN,
		Keys:    nn.NewTensor(keys, f.Width, f.Slots),
		KeyBias: yat.Filled(0, f.Slots),
		Values:  yat.Filled(0, f.Slots, f.Width),
		Skip:    yat.Filled(0, f.Width, f.Width),
		Bias:    nn.NewTensor(f.mean, f.Width),
	}
	err := f.descend(ctx, &m,
		trained{&m.Keys, rate / in},
		trained{&m.KeyBias, rate},
		trained{&m.Values, rate * out},
		trained{&m.Skip, rate * out / in},
		trained{&m.Bias, rate * out})
	if err != nil {
		return m, err
	}
	uncentred := func(bias, matrix *yat.Tensor) *yat.Tensor {
		shift := vec.Convert[float32](matrix.Transposed().Times(f.centre))
		return nn.NewTensor(vec.Minus(bias.Values(), shift), bias.Shape()...)
	}
	m.KeyBias = uncentred(m.KeyBias, m.Keys)
	m.Bias = uncentred(m.Bias, m.Skip)
	return m, nil
}

// descend lowers a memory's squared error on centred inputs by Adam. It holds each tensor in units of its own rate.
func (f *fitter) descend(ctx context.Context, m *yat.Memory, tensors ...trained) error {
	scaled := func(t *yat.Tensor, by float64) *yat.Tensor {
		return t.Edited(func(values []float32) { vec.Scale(values, by) })
	}
	var starts []*yat.Tensor
	for _, t := range tensors {
		starts = append(starts, scaled(*t.tensor, 1/t.rate))
	}
	d, err := descent.New(f.runtime.Backend().Kind, starts...)
	if err != nil {
		return err
	}
	defer d.Close()
	loss := func(weights, inputs []*Node) *Node {
		nodes := map[*yat.Tensor]*Node{}
		for i, t := range tensors {
			nodes[*t.tensor] = MulScalar(weights[i], t.rate)
		}
		if m.Kind == nn.Prototype {
			nodes[m.Keys] = L2Normalize(nodes[m.Keys], 0)
		}
		return DivScalar(ReduceAllSum(Square(Sub(output(*m, nodes, inputs[0]), inputs[1]))), f.variances[1])
	}
	batch := min(512, f.Tokens)
	report := f.stage(ctx, "gradient steps")
	steps := f.Epochs * f.Tokens / batch
	for step := range steps {
		x, y, err := f.centred(f.shuffled(step*batch, batch))
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		inputs := []device.Array{d.Upload(x), d.Upload(y)}
		err = d.Step(1, step, steps, loss, inputs...)
		device.Release(inputs...)
		if err != nil {
			return err
		}
		report(step+1, steps)
	}
	weights, err := d.Finish()
	for i, weight := range weights {
		*tensors[i].tensor = scaled(weight, tensors[i].rate)
	}
	return err
}
