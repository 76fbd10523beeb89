// Package engine runs the maths of package nn on a device. It plans an experiment, cuts it into batches, calls one
// compiled layer for every layer, and reduces what is read there. It also extends rows a token at a time.
// Comments give shapes with the axes that package nn lists.
package engine

import (
	"errors"
	"slices"
	"sync"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Runtime is a device, and the tensors that are on it. It is safe for concurrent use.
type Runtime struct {
	Device  *device.Device
	results resultStore

	mu        sync.Mutex
	residents map[residentKey]*resident // nil once the runtime is closed
	pasts     []keptPast                // of finished generations, the newest first
	lanes     []*Runtime                // nil until a long generation needs them
	wider     map[int]*Runtime          // by their counts of devices, for models that one can't hold
}

// NewRuntime returns the runtime of a device, which it then owns.
func NewRuntime(d *device.Device) *Runtime {
	return &Runtime{Device: d, residents: map[residentKey]*resident{}, wider: map[int]*Runtime{}}
}

// ErrClosed is the error of a runtime that was closed.
var ErrClosed = errors.New("the runtime is closed; start another with NewRuntime")

// Close releases the device. Results that are still in use move to the host first, so they can still be read.
func (r *Runtime) Close() {
	r.release()
	r.Device.Finalize()
}

// release frees all that the runtime holds but its backend, which wider runtimes share.
func (r *Runtime) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, wider := range r.wider {
		wider.release()
	}
	for _, lane := range r.lanes {
		lane.Close()
	}
	for _, held := range r.residents {
		held.release()
	}
	r.residents = nil
	r.pasts = nil
	r.results.close()
}

// Traffic is that of the device and its lanes so far.
func (r *Runtime) Traffic() (total device.Traffic) {
	r.mu.Lock()
	defer r.mu.Unlock()
	devices := []*device.Device{r.Device}
	for _, lane := range r.lanes {
		devices = append(devices, lane.Device)
	}
	for _, d := range slices.Compact(devices) {
		total = total.Plus(d.Traffic())
	}
	return total
}

// Apply runs a program with float32 outputs on some tensors. The outputs stay on the device until they are read.
func (r *Runtime) Apply(program ops.Program, inputs ...*nn.Tensor) ([]*nn.Tensor, error) {
	return r.ApplyKeyed(program, program.Build, inputs...)
}

// ApplyKeyed is [Runtime.Apply] for a closure; see [device.Device.RunKeyed].
func (r *Runtime) ApplyKeyed(key any, build device.Builder, inputs ...*nn.Tensor) ([]*nn.Tensor, error) {
	c := r.newCall()
	defer c.release()
	c.tensors(inputs...)
	outputs, err := c.runKeyed(key, build)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(outputs, func(a device.Array) bool { return !a.IsFloat32() }) {
		device.Release(outputs...)
		return nil, errors.New("a function's outputs must be float32; convert them")
	}
	tensors := make([]*nn.Tensor, len(outputs))
	for i, output := range outputs {
		tensors[i] = r.newResult(output).published().whole()
	}
	return tensors, nil
}

// Lanes returns the runtimes among which to share out rows that each add so many tokens. A small model's rows generate
// faster on cores of their own, where no thread waits for another. But each lane compiles for itself, so short work
// and wide models stay on the model's runtime.
func (m Model) Lanes(rows, tokens int) ([]*Runtime, error) {
	const leastWork, mostLanes = 2000, 8
	if rows < 2 || rows*tokens < leastWork || m.wide() || !m.Device.OnHost() || m.Device.Count() > 1 {
		return []*Runtime{m.Runtime}, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.residents == nil {
		return nil, ErrClosed
	}
	if m.lanes == nil {
		team, err := device.OpenTeam(m.Device.Kind, mostLanes)
		if err != nil {
			return nil, err
		}
		for _, member := range team {
			m.lanes = append(m.lanes, NewRuntime(member))
		}
	}
	return m.lanes, nil
}

// A Model is weights on a runtime.
type Model struct {
	*nn.Weights
	*Runtime
	// Padded gives [nn.Weights.Padded], which is run wherever nobody looks at the slots.
	Padded func() []nn.Block
	// Rough lets products take the precision [device.Rough].
	Rough bool

	generation generation
}

// wide reports whether a model's products are large enough to outweigh the cost of a launch.
func (m Model) wide() bool { return m.Config.Width >= 512 }
