package device

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync"

	"github.com/gomlx/compute"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/core/tensors"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/backend"
)

// A Func builds a program's outputs from its inputs.
type Func = func(inputs []*graph.Node) []*graph.Node

// A Builder is a [Func] whose inputs may be stored matrices.
type Builder = func(in *ops.Inputs) []*graph.Node

type programKey struct {
	program any
	shapes  string
}

// Run runs a program, which is compiled once for each set of input shapes. The caller releases the outputs.
func (d *Device) Run(program ops.Program, inputs ...Array) ([]Array, error) {
	return d.RunKeyed(program, program.Build, inputs...)
}

// RunFunc is [Device.RunKeyed] for a function of plain nodes.
func (d *Device) RunFunc(key any, build Func, inputs ...Array) ([]Array, error) {
	return d.RunKeyed(key, func(in *ops.Inputs) []*graph.Node { return build(in.Nodes(len(inputs))) }, inputs...)
}

// RunKeyed is [Device.Run] for a closure. The key must be comparable, and must tell apart everything that build
// depends on, other than the inputs' shapes.
func (d *Device) RunKeyed(key any, build Builder, inputs ...Array) (outputs []Array, err error) {
	defer runtime.KeepAlive(inputs)
	for _, input := range inputs {
		if input.err != nil {
			return nil, input.err
		}
	}
	err = guard(func() error {
		compiled, err := d.compiled(programKey{key, shapesOf(inputs)}, build, inputs)
		if err == nil {
			outputs = d.launch(compiled, inputs)
		}
		return err
	})
	return outputs, err
}

// launch runs a compiled program. That takes all of the first device's buffers, then the second's, and returns them so.
func (d *Device) launch(compiled *graph.Graph, inputs []Array) []Array {
	buffers := make([]compute.Buffer, 0, len(inputs))
	donated := make([]bool, 0, len(inputs))
	for device := range d.Count() {
		for i, input := range inputs {
			parts := inputs[i : i+1]
			if input.matrix != nil {
				parts = input.matrix.parts
			}
			for _, part := range parts {
				buffers = append(buffers, part.buffers[device])
				donated = append(donated, part.donated)
			}
		}
	}
	if d.Count() > 1 {
		d.launching.Lock()
		defer d.launching.Unlock()
	}
	d.count(launches, 1)
	results := compiled.RunWithBuffers(buffers, donated, 0)
	outputs := make([]Array, len(results)/d.Count())
	for i := range outputs {
		copies := make([]*tensors.Tensor, d.Count())
		for device := range copies {
			copies[device] = results[device*len(outputs)+i]
		}
		outputs[i] = d.arrayOf(copies)
	}
	return outputs
}

// arrayOf returns an output, given each device's copy of it.
func (d *Device) arrayOf(copies []*tensors.Tensor) Array {
	a := Array{device: d, shape: copies[0].Shape(), axis: whole}
	for device, tensor := range copies {
		buffer, err := tensor.Buffer(d.Backend.Backend, compute.DeviceNum(device))
		a.buffers = append(a.buffers, buffer)
		a.err = cmp.Or(a.err, err)
	}
	a.release = func() (err error) {
		for _, tensor := range copies {
			err = errors.Join(err, tensor.FinalizeAll())
		}
		return err
	}
	return a
}

// compiled returns a program, and compiles it if this is its first use.
func (d *Device) compiled(key programKey, build Builder, inputs []Array) (*graph.Graph, error) {
	d.mu.Lock()
	program, known := d.programs.Get(key)
	if !known {
		program = sync.OnceValues(func() (*graph.Graph, error) {
			d.count(compilations, 1)
			return d.compile(build, inputs)
		})
		d.programs.Add(key, program)
	}
	d.mu.Unlock()
	return program()
}

func (d *Device) compile(build Builder, inputs []Array) (*graph.Graph, error) {
	g := graph.NewGraph(d.Backend.Backend, "yatbox")
	if err := d.distribute(g); err != nil {
		return nil, err
	}
	operands := make(ops.Inputs, len(inputs))
	for i, input := range inputs {
		if input.matrix != nil {
			operands[i] = input.storedIn(g)
		} else {
			operands[i] = ops.Plain(input.parameterIn(g))
		}
	}
	if d.Compiles {
		defer backend.ReleaseFreedMemory()
	}
	return g, d.finish(g, build(&operands))
}

func (a Array) parameterIn(g *graph.Graph) *graph.Node {
	name := "input" + strconv.Itoa(g.NumParameters())
	parameter := graph.ShardedParameter(g, name, a.shape, a.device.sharding(a.axis))
	if a.donated {
		markDonor(parameter)
	}
	if a.view != nil {
		return graph.Reshape(parameter, a.view...)
	}
	return parameter
}

// shapesOf describes all that a program's graph takes from its inputs.
func shapesOf(inputs []Array) string {
	text := make([]byte, 0, 32*len(inputs))
	for _, input := range inputs {
		text = append(text, ';', byte(input.shape.DType), byte(input.axis))
		if input.matrix != nil {
			text = append(text, input.matrix.key...)
			text = append(text, byte(input.precision))
			text = strconv.AppendInt(text, int64(input.outputs[1]), 10)
		}
		for _, size := range input.Shape() {
			text = strconv.AppendInt(append(text, ','), int64(size), 10)
		}
		if input.view != nil {
			text = fmt.Append(text, input.view)
		}
	}
	return string(text)
}
