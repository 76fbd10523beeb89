// Package engine runs the maths of package nn on a device. It cuts a pass into
// batches, calls one compiled layer for every layer, keeps the key-value cache of
// a generation, and takes gradients. Shapes use the axes that package nn lists.
package engine

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Runtime is a device, and the tensors that are resident on it. It is safe for concurrent use.
type Runtime struct {
	Device *device.Device

	mu        sync.Mutex
	residents map[weak.Pointer[nn.Tensor]]resident // nil once closed
	lanes     []*Runtime                           // nil until a long generation needs them
}

type resident struct {
	array   device.Array
	cleanup runtime.Cleanup
}

// NewRuntime returns the runtime of a device, which it then owns.
func NewRuntime(d *device.Device) *Runtime {
	return &Runtime{Device: d, residents: map[weak.Pointer[nn.Tensor]]resident{}}
}

// ErrClosed is the error of a runtime that was closed.
var ErrClosed = errors.New("the runtime is closed; start another with NewRuntime")

// resident returns a tensor as the device sees it. On a CPU that is the same memory.
// It is released when the tensor is collected: keep the tensor alive while using it.
func (r *Runtime) resident(t *nn.Tensor) (device.Array, error) {
	key := weak.Make(t)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.residents == nil {
		return device.Array{}, ErrClosed
	}
	if held, ok := r.residents[key]; ok {
		return held.array, nil
	}
	array := r.Device.Share(t.Values(), t.Shape()...)
	if array.Err() == nil {
		r.residents[key] = resident{array, runtime.AddCleanup(t, r.evict, key)}
	}
	return array, array.Err()
}

func (r *Runtime) evict(key weak.Pointer[nn.Tensor]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	device.Release(r.residents[key].array)
	delete(r.residents, key)
}

// Close releases the device, and leaves nothing that refers to the runtime.
func (r *Runtime) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, lane := range r.lanes {
		lane.Close()
	}
	for _, held := range r.residents {
		held.cleanup.Stop()
		device.Release(held.array)
	}
	r.residents = nil
	r.Device.Finalize()
}

// Compilations counts the programs compiled so far, on the device and its lanes.
func (r *Runtime) Compilations() (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	devices := []*device.Device{r.Device}
	for _, lane := range r.lanes {
		devices = append(devices, lane.Device)
	}
	for _, d := range slices.Compact(devices) {
		count += d.Compilations()
	}
	return count
}

// Compute runs a closure on resident tensors; see [device.Device.RunFunc].
func (r *Runtime) Compute(key any, build device.Func, inputs ...*nn.Tensor) ([]*nn.Tensor, error) {
	c := call{runtime: r}
	c.weights(inputs...)
	if c.err != nil {
		return nil, c.err
	}
	defer runtime.KeepAlive(inputs)
	return download(r.Device.RunFunc(key, build, c.inputs...))
}

// BatchTokens is few enough for a small model's activations to stay in a core's
// cache, and enough for a large model's weights to be worth fetching.
func (r *Runtime) BatchTokens() int {
	if r.Device.Kind == backend.CUDA {
		return 16384
	}
	return 1024
}

// A Model is weights on a runtime.
type Model struct {
	*nn.Weights
	*Runtime
	// Padded gives [nn.Weights.Padded], which is run wherever nobody looks at the slots.
	Padded func() []nn.Block
}

// wide reports whether a model's products are large enough to outweigh the cost of a call.
func (m Model) wide() bool { return m.Config.Width >= 512 }
