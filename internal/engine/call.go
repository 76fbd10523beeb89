package engine

import (
	"cmp"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// A call gathers the inputs of a program, in the order in which its Build takes them.
type call struct {
	runtime *Runtime
	inputs  []device.Array
	owned   []device.Array
	tensors []*nn.Tensor // kept alive, since their arrays go when they do
	twice   []*nn.Tensor // read from their file though they are packed too
	err     error
}

func (c *call) weights(tensors ...*nn.Tensor) {
	for _, t := range tensors {
		c.weight(t, use{})
	}
}

// borrow adds arrays that outlive the call.
func (c *call) borrow(arrays ...device.Array) { c.inputs = append(c.inputs, arrays...) }

// own adds arrays that are released with the call.
func (c *call) own(arrays ...device.Array) {
	c.borrow(arrays...)
	c.owned = append(c.owned, arrays...)
}

// run runs a program on the inputs and then on more, which it borrows. The caller releases the outputs.
func (c *call) run(program device.Program, more ...device.Array) ([]device.Array, error) {
	if c.err != nil {
		return nil, c.err
	}
	outputs, err := c.runtime.Device.Run(program, append(c.inputs, more...)...)
	for _, t := range c.twice {
		t.Stored().Rest()
	}
	if err = cmp.Or(nn.Intact(c.tensors...), err); err != nil {
		device.Release(outputs...)
		return nil, err
	}
	return outputs, nil
}

func (c *call) release() { device.Release(c.owned...) }

// download brings the outputs of a program that did not fail to the host, and releases them.
func download(arrays []device.Array, err error) ([]*nn.Tensor, error) {
	defer device.Release(arrays...)
	tensors := make([]*nn.Tensor, len(arrays))
	for i := 0; i < len(arrays) && err == nil; i++ {
		tensors[i], err = tensorOf(arrays[i])
	}
	return tensors, err
}

func tensorOf(array device.Array) (*nn.Tensor, error) {
	values, err := array.Floats()
	if err != nil {
		return nil, err
	}
	return nn.NewTensor(values, array.Shape()...), nil
}

// A queue hands out a program's inputs in order.
type queue []*graph.Node

func (q *queue) next() (node *graph.Node) {
	node, *q = (*q)[0], (*q)[1:]
	return node
}

func (q *queue) kv() ops.KV {
	return ops.KV{Keys: q.next(), Values: q.next(), Positions: q.next()}
}

func (q *queue) take(count int) (nodes []*graph.Node) {
	nodes, *q = (*q)[:count:count], (*q)[count:]
	return nodes
}
