package yat

import (
	"context"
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
}

// NewRuntime starts a backend in full float32 precision; see [backend.Open].
func NewRuntime(name backend.Name) (*Runtime, error) {
	started, err := device.Open(name, backend.Options{})
	if err != nil {
		return nil, err
	}
	return &Runtime{engine: engine.NewRuntime(started), batches: &sharedBatches{}}, nil
}

var defaultRuntime = sync.OnceValues(func() (*Runtime, error) { return NewRuntime("") })

// DefaultRuntime is the runtime of models that were given none. It starts on
// first use, with the backend that $YATBOX_BACKEND names or else the fastest.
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
	return m.On(&Runtime{r.engine, r.batches, true})
}

// Runtime returns the runtime that m runs on.
func (m *Model) Runtime() (*Runtime, error) {
	switch {
	case m.runtime == nil:
		return DefaultRuntime()
	case m.runtime.Backend().IsFinalized():
		return nil, engine.ErrClosed
	}
	return m.runtime, nil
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
