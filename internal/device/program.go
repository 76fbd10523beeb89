package device

import (
	"fmt"
	"runtime"
	"strconv"
	"sync"

	"github.com/gomlx/compute"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/yat/backend"
)

// A Program is a comparable description of a computation. It is both the key of
// the compiled program and all that its builder can see, so the two can't disagree.
type Program interface {
	Build(inputs []*graph.Node) []*graph.Node
}

type programKey struct {
	program any
	shapes  string
}

// maxPrograms bounds the memory of a process that keeps meeting new shapes. The
// Go backend's are small, and with packed weights there is one for each layer.
var maxPrograms = map[backend.Name]int{backend.CUDA: 512, backend.CPU: 512, backend.Go: 2048}

// Run runs a program, which is compiled once for each set of input shapes. The
// caller releases the outputs.
func (d *Device) Run(program Program, inputs ...Array) ([]Array, error) {
	return d.RunFunc(program, program.Build, inputs...)
}

// RunFunc is [Device.Run] for a closure. The comparable key must tell apart
// everything but the shapes that build depends on.
func (d *Device) RunFunc(key any, build Func, inputs ...Array) (outputs []Array, err error) {
	buffers, donated := make([]compute.Buffer, 0, len(inputs)), make([]bool, 0, len(inputs))
	for _, input := range inputs {
		if input.err != nil {
			return nil, input.err
		}
		parts := []Array{input}
		if input.matrix != nil {
			parts = input.matrix.parts
		}
		for _, part := range parts {
			buffers, donated = append(buffers, part.buffer), append(donated, part.donated && d.Kind == backend.Go)
		}
	}
	err = guard(func() error {
		compiled, err := d.once(key, inputs, func() (*graph.Graph, error) {
			d.compiled.Add(1)
			return d.compile(build, inputs)
		})()
		if err != nil {
			return err
		}
		for _, output := range compiled.RunWithBuffers(buffers, donated, 0) {
			buffer, err := output.Buffer(d.Backend.Backend, 0)
			outputs = append(outputs, Array{buffer: buffer, shape: output.Shape(), release: output.FinalizeAll, err: err})
		}
		return nil
	})
	runtime.KeepAlive(inputs)
	return outputs, err
}

func (d *Device) compile(build Func, inputs []Array) (*graph.Graph, error) {
	g := graph.NewGraph(d.Backend.Backend, "yatbox")
	parameter := func(a Array) *graph.Node { return graph.Parameter(g, "input"+strconv.Itoa(g.NumParameters()), a.shape) }
	nodes := make([]*graph.Node, len(inputs))
	for i, input := range inputs {
		if input.matrix == nil {
			nodes[i] = parameter(input)
			continue
		}
		var forget func()
		nodes[i], forget = input.node(g, parameter)
		defer forget()
	}
	if d.Kind != backend.Go {
		defer backend.ReleaseFreedMemory()
	}
	return g, g.Compile(build(nodes)...)
}

func (d *Device) once(program any, inputs []Array, compile func() (*graph.Graph, error)) func() (*graph.Graph, error) {
	shapes := make([]byte, 0, 32*len(inputs))
	for _, input := range inputs {
		if shapes = append(shapes, ';', byte(input.shape.DType)); input.matrix != nil {
			shapes = append(append(shapes, input.matrix.key...), byte(input.rounding))
			shapes = strconv.AppendInt(shapes, int64(input.outputs[1]), 10)
		}
		for _, size := range input.Shape() {
			shapes = strconv.AppendInt(append(shapes, ','), int64(size), 10)
		}
	}
	key := programKey{program, string(shapes)}
	d.mu.Lock()
	defer d.mu.Unlock()
	if known := d.programs[key]; known != nil {
		return known
	}
	if len(d.programs) == maxPrograms[d.Kind] {
		clear(d.programs)
	}
	d.programs[key] = sync.OnceValues(compile)
	return d.programs[key]
}

// guard turns a panic, which is how GoMLX reports an error, into an error.
func guard(work func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case error:
			err = cause
		default:
			err = fmt.Errorf("%v", cause)
		}
	}()
	return work()
}
