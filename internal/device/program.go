package device

import (
	"fmt"
	"runtime"
	"strconv"
	"sync"

	"github.com/gomlx/compute"
	"github.com/gomlx/gomlx/core/graph"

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
	buffers := make([]compute.Buffer, 0, len(inputs))
	donated := make([]bool, 0, len(inputs))
	for i, input := range inputs {
		if input.err != nil {
			return nil, input.err
		}
		parts := inputs[i : i+1]
		if input.matrix != nil {
			parts = input.matrix.parts
		}
		for _, part := range parts {
			buffers = append(buffers, part.buffer)
			donated = append(donated, part.donated)
		}
	}
	err = guard(func() error {
		compiled, err := d.compiled(programKey{key, shapesOf(inputs)}, build, inputs)
		if err != nil {
			return err
		}
		d.count(launches, 1)
		for _, tensor := range compiled.RunWithBuffers(buffers, donated, 0) {
			output := Array{device: d, shape: tensor.Shape(), release: tensor.FinalizeAll}
			output.buffer, output.err = tensor.Buffer(d.Backend.Backend, 0)
			outputs = append(outputs, output)
		}
		return nil
	})
	return outputs, err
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
	return g, g.Compile(build(&operands)...)
}

func (a Array) parameterIn(g *graph.Graph) *graph.Node {
	parameter := graph.Parameter(g, "input"+strconv.Itoa(g.NumParameters()), a.shape)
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
		text = append(text, ';', byte(input.shape.DType))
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
