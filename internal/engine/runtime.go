// Package engine runs the maths of package nn on a device. It cuts a pass into
// batches, calls one compiled layer for every layer, keeps the key-value cache of
// a generation, and takes gradients. Shapes use the axes that package nn lists.
package engine

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Runtime is a device, and the tensors that are resident on it. It is safe for concurrent use.
type Runtime struct {
	Device *device.Device

	mu        sync.Mutex
	residents map[residentKey]*resident // nil once closed
	kept      []*kvCache                // of finished generations, the newest first
	lanes     []*Runtime                // nil until a long generation needs them
}

type residentKey struct {
	tensor weak.Pointer[nn.Tensor]
	form
	under weak.Pointer[nn.Tensor] // is packed with it, and before it
}

// A form is how a tensor is held; see [device.Device.Pack].
type form struct{ packed, table bool }

type resident struct {
	made      sync.Once
	array     device.Array
	cleanup   runtime.Cleanup
	packed    atomic.Bool // says that there is such a form too
	sliced    sync.Once
	slices    []*nn.Tensor // see [Model.headShares]
	generated atomic.Int64 // tokens, with this unembedding; see [Decoder.count]
}

// NewRuntime returns the runtime of a device, which it then owns.
func NewRuntime(d *device.Device) *Runtime {
	return &Runtime{Device: d, residents: map[residentKey]*resident{}}
}

// ErrClosed is the error of a runtime that was closed.
var ErrClosed = errors.New("the runtime is closed; start another with NewRuntime")

// resident returns a tensor as the device sees it. On a CPU that is the same memory, unless it is packed.
// It is released when the tensor is collected: keep the tensor alive while using it.
func (r *Runtime) resident(t *nn.Tensor, f form, under *nn.Tensor) (device.Array, error) {
	held := r.entry(t, f, under)
	if held == nil {
		return device.Array{}, ErrClosed
	}
	held.made.Do(func() {
		switch {
		case under != nil:
			both := *t.Stored()
			both.Parts = slices.Concat(under.Stored().Parts, both.Parts)
			held.array = r.Device.Pack(&both, false)
		case f.packed:
			held.array = r.Device.Pack(t.Stored(), f.table)
		case t.Widened():
			held.array = r.Device.Share(t.Values(), t.Shape()...)
		default:
			held.array = r.Device.Hold(t.Stored())
		}
	})
	if held.array.Err() != nil { // There may be room another time.
		r.evict(residentKey{weak.Make(t), f, weak.Make(under)})
	}
	return held.array, held.array.Err()
}

// entry returns a tensor's resident, made or not, or nil if the runtime is closed.
func (r *Runtime) entry(t *nn.Tensor, f form, under *nn.Tensor) *resident {
	key := residentKey{weak.Make(t), f, weak.Make(under)}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.residents != nil && r.residents[key] == nil {
		r.residents[key] = &resident{cleanup: runtime.AddCleanup(t, r.evict, key)}
	}
	return r.residents[key]
}

// plain returns what is known of a tensor in any form. A closed runtime knows nothing.
func (r *Runtime) plain(t *nn.Tensor) *resident { return cmp.Or(r.entry(t, form{}, nil), &resident{}) }

func (h *resident) release() {
	h.made.Do(func() {}) // This waits for it to be made.
	h.cleanup.Stop()
	device.Release(h.array)
}

func (r *Runtime) evict(key residentKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if held := r.residents[key]; held != nil {
		held.release()
	}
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
		held.release()
	}
	for _, cache := range r.kept {
		cache.release()
	}
	r.residents, r.kept = nil, nil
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

// Fixed is a key for a closure that takes no gradient for a stored matrix. Its products by [ops.Dots] and
// [ops.Affine] can then go behind the matrix's node, which would give it none, and spare widening it.
type Fixed string

// Compute runs a closure on resident tensors; see [device.Device.RunFunc].
func (r *Runtime) Compute(key any, build device.Func, inputs ...*nn.Tensor) ([]*nn.Tensor, error) {
	c := call{runtime: r}
	c.weights(inputs...)
	if c.err != nil {
		return nil, c.err
	}
	tensors, err := download(r.Device.RunFunc(key, func(nodes []*graph.Node) []*graph.Node {
		for i, t := range inputs {
			if _, fixed := key.(Fixed); !fixed && !t.Widened() {
				nodes[i] = graph.Identity(nodes[i])
			}
		}
		return build(nodes)
	}, c.inputs...))
	return tensors, cmp.Or(err, nn.Intact(inputs...))
}

// BatchTokens is few enough for a small model's activations to stay in a core's
// cache, and enough for a large model's weights to be worth fetching.
func (r *Runtime) BatchTokens() int { return batchTokens[r.Device.Kind] }

var batchTokens = map[backend.Name]int{backend.CUDA: 16384, backend.CPU: 1024, backend.Go: 512}

// A Model is weights on a runtime.
type Model struct {
	*nn.Weights
	*Runtime
	// Padded gives [nn.Weights.Padded], which is run wherever nobody looks at the slots.
	Padded func() []nn.Block
	// Rough lets passes and gradients use [ops.Rough].
	Rough bool
}

// wide reports whether a model's products are large enough to outweigh the cost of a call.
func (m Model) wide() bool { return m.Config.Width >= 512 }
