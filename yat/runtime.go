package yat

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"sync"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/engine"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/yat/backend"
)

// A Runtime owns a backend and the programs compiled for it. On a CPU it reads
// models' weights where they are, and on a GPU it keeps copies. It is safe for
// concurrent use.
type Runtime struct {
	engine  *engine.Runtime
	batches *sharedBatches
	rough   bool
	// chooses says that no count of devices was asked for, so each model takes as few as it fits in.
	chooses bool
}

// NewRuntime starts a backend in full float32 precision; see [backend.Open].
// A model takes as few of its GPUs as it fits in.
func NewRuntime(name backend.Name) (*Runtime, error) { return newRuntime(name, 0, 0) }

// NewRuntimeFor is [NewRuntime] on so many devices, which share a model's heads and slots. They must divide its heads.
// On xla:cpu they are parts of the one processor.
func NewRuntimeFor(m *Model, name backend.Name, devices int) (*Runtime, error) {
	return newRuntime(name, devices, m.config.Heads)
}

func newRuntime(name backend.Name, devices, heads int) (*Runtime, error) {
	first, err := device.Open(name, backend.Options{Devices: devices})
	if err != nil {
		return nil, err
	}
	if err := first.CheckCount(cmp.Or(devices, 1), heads, "heads"); err != nil {
		first.Finalize()
		return nil, err
	}
	all, err := first.Over(devices)
	if err != nil {
		return nil, err
	}
	return &Runtime{engine: engine.NewRuntime(all), batches: &sharedBatches{}, chooses: devices == 0}, nil
}

var defaultRuntime = sync.OnceValues(func() (*Runtime, error) {
	devices, err := strconv.Atoi(cmp.Or(os.Getenv("YATBOX_DEVICES"), "0"))
	if err != nil {
		return nil, fmt.Errorf("YATBOX_DEVICES must be a number: %w", err)
	}
	return newRuntime("", devices, 0)
})

// DefaultRuntime is the runtime of models that were given none. It starts on
// first use, with the backend that $YATBOX_BACKEND names or else the fastest.
// $YATBOX_DEVICES sets its count of devices.
func DefaultRuntime() (*Runtime, error) { return defaultRuntime() }

// On returns the model set to run on r, as will the models derived from it.
func (m *Model) On(r *Runtime) *Model {
	moved := *m
	moved.runtime = r
	return &moved
}

// Rough returns the model set to multiply in bfloat16 wherever its weights are stored so and the processor is faster
// for it. Passes and gradients then have two or three right digits, which suits a search whose result is checked.
func Rough(m *Model) *Model {
	r, err := m.Runtime()
	if err != nil {
		return m // Its first run reports that.
	}
	rough := *r
	rough.rough = true
	return m.On(&rough)
}

// Runtime returns the runtime that m runs on.
func (m *Model) Runtime() (r *Runtime, err error) {
	r = m.runtime
	switch {
	case r == nil:
		r, err = DefaultRuntime()
	case r.Backend().IsFinalized():
		err = engine.ErrClosed
	}
	if err != nil {
		return nil, err
	}
	holder, err := r.engine.For(m.weights, r.chooses)
	if err != nil || holder == r.engine {
		return r, err
	}
	return &Runtime{engine: holder, batches: r.batches, rough: r.rough}, nil
}

func (m *Model) engine() (engine.Model, error) {
	r, err := m.Runtime()
	if err != nil {
		return engine.Model{}, err
	}
	return engine.Model{Weights: m.weights, Runtime: r.engine, Padded: m.padded, Rough: r.rough}, nil
}

// Backend says which backend started.
func (r *Runtime) Backend() *backend.Backend { return r.engine.Device.Backend }

// Devices is how many devices run each program.
func (r *Runtime) Devices() int { return r.engine.Device.Count() }

// Traffic is what work has cost a device, apart from its arithmetic: launches, compilations and bytes.
type Traffic = device.Traffic

// Traffic is the runtime's so far.
func (r *Runtime) Traffic() Traffic { return r.engine.Traffic() }

// Compilations counts the programs compiled so far.
func (r *Runtime) Compilations() int { return int(r.Traffic().Compilations) }

// Close releases the backend. Later runs return an error, and earlier results can still be read.
func (r *Runtime) Close() { r.engine.Close() }

// Compute runs a GoMLX graph function with float32 outputs. It is compiled once for each key and set of input shapes,
// so a key, such as a name, stands for one function and must be comparable. An input stays on the device for as long
// as it is reachable, and an output until it is read.
func (r *Runtime) Compute(key any, build func([]*graph.Node) []*graph.Node, inputs ...*Tensor) ([]*Tensor, error) {
	ofNodes := func(in *ops.Inputs) []*graph.Node { return build(in.Nodes(len(inputs))) }
	return r.engine.ApplyKeyed(key, ofNodes, inputs...)
}

// Apply is [Compute] for a program. That can multiply by a model's matrices as they are stored, without widening them.
func Apply(m *Model, program ops.Program, inputs ...*Tensor) ([]*Tensor, error) {
	r, err := m.Runtime()
	if err != nil {
		return nil, err
	}
	return r.engine.Apply(program, inputs...)
}

// ApplyOne is [Apply] for a program that has one output.
func ApplyOne(m *Model, program ops.Program, inputs ...*Tensor) (*Tensor, error) {
	outputs, err := Apply(m, program, inputs...)
	if err != nil {
		return nil, err
	}
	return outputs[0], nil
}

// WithProgress returns a context in which long work, such as teaching or reading a corpus, tells
// how far each of its stages has got. A total of 0 is unknown.
func WithProgress(ctx context.Context, listener func(stage string, done, total int)) context.Context {
	return progress.With(ctx, listener)
}

// Compute is [Runtime.Compute] on a model's runtime.
func Compute(m *Model, key any, build func(inputs []*graph.Node) []*graph.Node, inputs ...*Tensor) ([]*Tensor, error) {
	r, err := m.Runtime()
	if err != nil {
		return nil, err
	}
	return r.Compute(key, build, inputs...)
}
