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

// maxPrograms bounds the memory of a process that keeps meeting new shapes.
const maxPrograms = 512

// Run runs a program, which is compiled once for each set of input shapes. The
// caller releases the outputs.
func (d *Device) Run(program Program, inputs ...Array) ([]Array, error) {
	return d.RunFunc(program, program.Build, inputs...)
}

// RunFunc is [Device.Run] for a closure. The comparable key must tell apart
// everything but the shapes that build depends on.
func (d *Device) RunFunc(key any, build Func, inputs ...Array) (outputs []Array, err error) {
	buffers := make([]compute.Buffer, len(inputs))
	for i, input := range inputs {
		if input.err != nil {
			return nil, input.err
		}
		buffers[i] = input.buffer
	}
	err = guard(func() error {
		compiled, err := d.compiledFor(key, build, inputs)
		if err != nil {
			return err
		}
		for _, output := range compiled.RunWithBuffers(buffers, make([]bool, len(inputs)), 0) {
			buffer, err := output.Buffer(d.Backend.Backend, 0)
			outputs = append(outputs, Array{buffer, output.Shape(), output.FinalizeAll, err})
		}
		return nil
	})
	runtime.KeepAlive(inputs)
	return outputs, err
}

func (d *Device) compiledFor(program any, build Func, inputs []Array) (*graph.Graph, error) {
	var shapes []byte
	for _, input := range inputs {
		shapes = append(shapes, ';', byte(input.shape.DType))
		for _, size := range input.Shape() {
			shapes = strconv.AppendInt(append(shapes, ','), int64(size), 10)
		}
	}
	return d.once(programKey{program, string(shapes)}, func() (*graph.Graph, error) {
		g := graph.NewGraph(d.Backend.Backend, "yatbox")
		nodes := make([]*graph.Node, len(inputs))
		for i, input := range inputs {
			nodes[i] = graph.Parameter(g, "input"+strconv.Itoa(i), input.shape)
		}
		d.compiled.Add(1)
		defer backend.ReleaseFreedMemory()
		return g, g.Compile(build(nodes)...)
	})()
}

func (d *Device) once(key programKey, compile func() (*graph.Graph, error)) func() (*graph.Graph, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.programs[key] == nil {
		if len(d.programs) == maxPrograms {
			clear(d.programs)
		}
		d.programs[key] = sync.OnceValues(compile)
	}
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
