package sae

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
)

// A descent minimises one loss by Adam, on a device of its own.
type descent struct {
	device *device.Device
	state  []device.Value // the weights, then the first moments, then the second
}

func newDescent(name backend.Name, weights ...*yat.Tensor) *descent {
	d := &descent{device: device.Must(device.Open(name, backend.Options{TF32: true}))}
	for part := range 3 {
		for _, weight := range weights {
			if part > 0 {
				weight = yat.Filled(0, weight.Shape()...)
			}
			d.state = append(d.state, d.device.Floats(weight.Values(), weight.Shape()...))
		}
	}
	return d
}

func (d *descent) close() {
	device.Free(d.state...)
	d.device.Finalize()
}

// step takes one of so many steps. The rate warms up, and falls to zero over the last third.
func (d *descent) step(rate float64, step, steps int, loss func(weights, inputs []*Node) *Node, inputs ...device.Value) {
	const beta1, beta2 = 0.9, 0.999
	taken, n := float64(step+1), len(d.state)/3
	rate *= min(taken/max(0.02*float64(steps), 1), 3*float64(steps-step)/float64(steps), 1)
	schedule := d.device.Floats(vec.Convert[float32]([]float64{rate, 1 - math.Pow(beta1, taken), 1 - math.Pow(beta2, taken)}), 3)
	spent := append(slices.Clone(d.state), schedule)
	d.state = d.device.Call("step", func(in []*Node) []*Node {
		at := func(i int) *Node { return Reshape(Slice(in[3*n], AxisElem(i))) }
		next := make([]*Node, 3*n)
		for i, gradient := range autodiff.Gradient(loss(in[:n], in[3*n+1:]), in[:n]...) {
			direction, moments := ops.Adam(gradient, in[n+i], in[2*n+i], beta1, beta2, at(1), at(2))
			next[i], next[n+i], next[2*n+i] = Sub(in[i], Mul(direction, at(0))), moments[0], moments[1]
		}
		return next
	}, slices.Concat(spent, inputs)...)
	device.Free(spent...)
}

func (d *descent) weights() (weights []*yat.Tensor) {
	for _, value := range d.state[:len(d.state)/3] {
		weight := yat.NewTensor(device.Read(value), value.Shape().Dimensions...)
		if !weight.Finite() {
			panic(errors.New("training diverged; lower the rate"))
		}
		weights = append(weights, weight)
	}
	return weights
}
