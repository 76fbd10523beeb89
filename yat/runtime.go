package yat

import (
	"errors"
	"runtime"
	"sync"
	"weak"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat/backend"
)

// A Runtime owns a backend, its copies of models' weights, and the programs
// compiled for it. It is safe for concurrent use.
type Runtime struct {
	device *device.Device
	// copies maps a weak pointer to each uploaded tensor to its *upload.
	copies sync.Map

	mu    sync.Mutex
	lanes []*Runtime // nil until a long generation needs them
}

// NewRuntime starts a backend in full float32 precision; see [backend.Open].
func NewRuntime(name backend.Name) (*Runtime, error) {
	started, err := device.Open(name, backend.Options{})
	if err != nil {
		return nil, err
	}
	return &Runtime{device: started}, nil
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

// Runtime returns the runtime that m runs on.
func (m *Model) Runtime() (*Runtime, error) {
	if m.runtime == nil {
		return DefaultRuntime()
	}
	return m.runtime, m.runtime.checkOpen()
}

var errClosed = errors.New("the runtime is closed; start another with NewRuntime")

func (r *Runtime) checkOpen() error {
	if r.device.IsFinalized() {
		return errClosed
	}
	return nil
}

// Backend says which backend started.
func (r *Runtime) Backend() *backend.Backend { return r.device.Backend }

// Compilations counts the programs compiled so far.
func (r *Runtime) Compilations() (count int) {
	for _, d := range r.devices() {
		count += d.Compilations()
	}
	return count
}

// Close releases the backend. Later runs return an error.
func (r *Runtime) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, lane := range r.lanes {
		lane.Close()
	}
	r.copies.Range(func(key, _ any) bool {
		r.release(key)
		return true
	})
	r.device.Finalize()
}

// Compute runs a GoMLX graph function with float32 outputs. It is compiled once
// for each name and set of input shapes, so a name stands for one function.
// An input stays on the device for as long as it is reachable.
func (r *Runtime) Compute(name string, build func(inputs []*graph.Node) []*graph.Node, inputs ...*Tensor) (outputs []*Tensor, err error) {
	defer device.Catch(&err)
	device.Check(r.checkOpen())
	values := r.device.Call("compute "+name, build, r.resident(inputs...)...)
	defer device.Free(values...)
	runtime.KeepAlive(inputs)
	for _, value := range values {
		outputs = append(outputs, download(value))
	}
	return outputs, nil
}

type upload struct {
	once  sync.Once
	value device.Value
	err   error
}

// resident returns the device's copies of tensors. Each is made once, and is
// freed when its tensor is collected: keep the tensors alive while using them.
func (r *Runtime) resident(tensors ...*Tensor) []device.Value {
	values := make([]device.Value, len(tensors))
	for i, t := range tensors {
		key := any(weak.Make(t))
		entry, _ := r.copies.LoadOrStore(key, new(upload))
		copied := entry.(*upload)
		copied.once.Do(func() {
			defer device.Catch(&copied.err)
			runtime.AddCleanup(t, r.release, key)
			copied.value = r.upload(t)
		})
		values[i] = device.Must(copied.value, copied.err)
	}
	return values
}

func (r *Runtime) release(key any) {
	if entry, ok := r.copies.LoadAndDelete(key); ok {
		copied := entry.(*upload)
		copied.once.Do(func() { copied.err = errClosed })
		device.Free(copied.value)
	}
}

func (r *Runtime) upload(t *Tensor) device.Value { return r.device.Floats(t.values, t.shape...) }

func download(value device.Value) *Tensor {
	return NewTensor(device.Read(value), value.Shape().Dimensions...)
}
