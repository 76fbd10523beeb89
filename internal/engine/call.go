package engine

import (
	"cmp"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// A call gathers the inputs of a program, in the order in which its Build takes them.
type call struct {
	runtime   *Runtime
	inputs    []device.Array
	owned     []device.Array
	pinned    []*result
	weights   []*nn.Tensor // are kept alive, because their arrays go when they do
	heldTwice []*nn.Tensor // are read from their file, though they are packed too
}

func (r *Runtime) newCall() *call { return &call{runtime: r} }

// borrow adds arrays that outlive the call.
func (c *call) borrow(arrays ...device.Array) { c.inputs = append(c.inputs, arrays...) }

// own adds arrays that are released with the call.
func (c *call) own(arrays ...device.Array) {
	c.borrow(arrays...)
	c.owned = append(c.owned, arrays...)
}

// tensors adds tensors, wherever they are. Those on the host become resident.
func (c *call) tensors(tensors ...*nn.Tensor) {
	for _, t := range tensors {
		if t.OnHost() {
			c.weight(t, use{})
			continue
		}
		pieces := t.Layout()
		whole, ok := pieces[0].Buffer.(*result)
		if ok && len(pieces) == 1 && vec.Size(whole.array.Shape()) == t.Size() && c.pin(whole) {
			c.borrow(whole.array.Reshaped(t.Shape()...))
		} else {
			c.own(c.runtime.copyOf(t))
		}
	}
}

// pin keeps a result on the device until the call is released. It reports false if the result is not on this one.
func (c *call) pin(h *result) bool {
	if h.runtime != c.runtime || !h.pin() {
		return false
	}
	c.pinned = append(c.pinned, h)
	return true
}

// include adds the inputs of another call, which must outlive this one.
func (c *call) include(other *call) {
	c.borrow(other.inputs...)
	c.weights = append(c.weights, other.weights...)
	c.heldTwice = append(c.heldTwice, other.heldTwice...)
}

// run runs a program on the inputs. The caller releases the outputs.
func (c *call) run(program ops.Program) ([]device.Array, error) {
	return c.runKeyed(program, program.Build)
}

func (c *call) runKeyed(key any, build device.Builder) ([]device.Array, error) {
	outputs, err := c.runtime.Device.RunKeyed(key, build, c.inputs...)
	for _, t := range c.heldTwice {
		t.Stored().Rest()
	}
	if err := cmp.Or(nn.Intact(c.weights...), err); err != nil {
		device.Release(outputs...)
		return nil, err
	}
	return outputs, nil
}

// one runs a program that has one output. An error is carried by the array.
func (c *call) one(program ops.Program) device.Array {
	outputs, err := c.run(program)
	if err != nil {
		return device.Failed(err)
	}
	return outputs[0]
}

func (c *call) release() {
	device.Release(c.owned...)
	for _, h := range c.pinned {
		h.unpin()
	}
}
