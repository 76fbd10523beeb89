// Package descent trains a few tensors by Adam.
package descent

import (
	"errors"
	"math"
	"slices"

	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Descent minimises one loss by Adam, on a device of its own.
type Descent struct {
	device *device.Device
	state  []device.Array // the weights, then the first moments, then the second
}

// New starts from some weights.
func New(name backend.Name, weights ...*yat.Tensor) (*Descent, error) {
	opened, err := device.Open(name, backend.Options{Training: true, TF32: true})
	if err != nil {
		return nil, err
	}
	d := &Descent{opened, make([]device.Array, 3*len(weights))}
	for i, weight := range weights {
		zeros := yat.Filled(0, weight.Shape()...)
		for part, start := range []*yat.Tensor{weight, zeros, zeros} {
			d.state[part*len(weights)+i] = d.Upload(start)
		}
	}
	return d, nil
}

// Upload puts a tensor on the device, for the caller to release.
func (d *Descent) Upload(t *yat.Tensor) device.Array {
	return device.Upload(d.device, t.Values(), t.Shape()...)
}

// Close releases the device.
func (d *Descent) Close() {
	device.Release(d.state...)
	d.device.Finalize()
}

// Step takes one of so many steps. The rate warms up, and falls to zero over the last third.
func (d *Descent) Step(
	rate float64, step, steps int, loss func(weights, inputs []*Node) *Node, inputs ...device.Array,
) (err error) {
	const beta1, beta2 = 0.9, 0.999
	taken := float64(step + 1)
	n := len(d.state) / 3
	rate *= min(taken/max(0.02*float64(steps), 1), 3*float64(steps-step)/float64(steps), 1)
	rateAndCorrections := []float64{rate, 1 - math.Pow(beta1, taken), 1 - math.Pow(beta2, taken)}
	schedule := device.Upload(d.device, vec.Convert[float32](rateAndCorrections), 3)
	spent := append(slices.Clone(d.state), schedule)
	defer device.Release(spent...)
	d.state, err = d.device.RunFunc("step", func(in []*Node) []*Node {
		at := func(i int) *Node { return Reshape(Slice(in[3*n], AxisElem(i))) }
		next := make([]*Node, 3*n)
		for i, gradient := range autodiff.Gradient(loss(in[:n], in[3*n+1:]), in[:n]...) {
			direction, moments := ops.Adam(gradient, in[n+i], in[2*n+i], beta1, beta2, at(1), at(2))
			next[i] = Sub(in[i], Mul(direction, at(0)))
			next[n+i], next[2*n+i] = moments[0], moments[1]
		}
		return next
	}, slices.Concat(spent, inputs)...)
	return err
}

// Finish returns the weights, and releases the moments first, to make room for them.
func (d *Descent) Finish() (weights []*yat.Tensor, err error) {
	n := len(d.state) / 3
	device.Release(d.state[n:]...)
	d.state = d.state[:n]
	for _, array := range d.state {
		values, err := array.Floats()
		if err != nil {
			return nil, err
		}
		weight := nn.NewTensor(values, array.Shape()...)
		if !weight.Finite() {
			return nil, errors.New("training diverged; lower the rate")
		}
		weights = append(weights, weight)
	}
	return weights, nil
}
