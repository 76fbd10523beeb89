// Package device compiles graph functions once per shape and moves arrays to
// and from a backend.
//
// Like GoMLX's graph operations, its functions panic with an error. Exported
// functions of other packages defer [Catch].
package device

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/core/tensors"

	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/yat/backend"
)

// A Value is an array in the backend's memory, which the garbage collector
// can't see: release it with [Free].
type Value = *tensors.Tensor

// A Func builds a program's outputs from its inputs.
type Func = func(inputs []*graph.Node) []*graph.Node

// A Device is a backend and its compiled programs. It is safe for concurrent use.
type Device struct {
	*backend.Backend
	mu       sync.Mutex
	programs map[programKey]func() (*graph.Graph, error)
	compiled atomic.Int64
}

// Open starts the named backend.
func Open(name backend.Name, options backend.Options) (*Device, error) {
	started, err := backend.Open(name, options)
	if err != nil {
		return nil, err
	}
	return &Device{Backend: started, programs: map[programKey]func() (*graph.Graph, error){}}, nil
}

// Compilations counts the programs compiled so far.
func (d *Device) Compilations() int { return int(d.compiled.Load()) }

// Call runs build, compiled once for each name and set of input shapes. So name
// must tell apart everything else that build depends on. The caller frees the outputs.
func (d *Device) Call(name string, build Func, inputs ...Value) []Value {
	buffers, given := make([]compute.Buffer, len(inputs)), make([]Array, len(inputs))
	for i, input := range inputs {
		buffers[i], given[i] = Must(input.Buffer(d.Backend.Backend, 0)), Array{shape: input.Shape()}
	}
	outputs := Must(d.compiledFor(name, build, given)).RunWithBuffers(buffers, make([]bool, len(inputs)), 0)
	runtime.KeepAlive(inputs)
	return outputs
}

// Floats copies values to the device.
func (d *Device) Floats(values []float32, shape ...int) Value {
	return Must(tensors.FromRaw(d.Backend.Backend, 0, shapes.Make(dtypes.Float32, shape...), tensorfile.Recast[byte](values)))
}

// Ints copies values to the device.
func (d *Device) Ints(values []int32, shape ...int) Value {
	return Must(tensors.FromRaw(d.Backend.Backend, 0, shapes.Make(dtypes.Int32, shape...), tensorfile.Recast[byte](values)))
}

// Read copies a float32 value to the host.
func Read(value Value) []float32 {
	values := make([]float32, value.Size())
	Check(buffer(value).ToFlatData(values))
	runtime.KeepAlive(value)
	return values
}

func buffer(value Value) compute.Buffer { return Must(value.Buffer(Must(value.Backend()), 0)) }

// Free releases values. Nil entries, and values already freed, are passed over.
func Free(values ...Value) {
	for _, value := range values {
		if value != nil {
			_ = value.FinalizeAll() // It fails only on a closed backend, whose memory is gone.
		}
	}
}
