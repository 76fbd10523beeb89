package engine

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/yat/nn"
)

// A resident is a host's tensor, such as a weight, as the device sees it. On a CPU that is the same memory, unless it
// is packed. It is made on first use, and released when the tensor is collected.
type resident struct {
	made    sync.Once
	array   device.Array
	cleanup runtime.Cleanup

	// These are kept with the plain form.
	split         atomic.Pointer[device.Split] // of a model's matrix on several devices
	alsoPacked    atomic.Bool
	generatesLong atomic.Bool  // of an unembedding: whether its models are packed for generation
	generated     atomic.Int64 // of an unembedding: the tokens that its models have generated
}

type residentKey struct {
	tensor weak.Pointer[nn.Tensor]
	form
}

// A form is how a resident is laid out; see [device.Device.Pack].
type form struct {
	packed, table bool
	after         weak.Pointer[nn.Tensor] // is packed in one matrix with the tensor, and before it
}

// resident returns a tensor on the device. Keep the tensor alive while using the array.
func (r *Runtime) resident(t *nn.Tensor, f form) device.Array {
	held := r.entry(t, f)
	if held == nil {
		return device.Failed(ErrClosed)
	}
	held.made.Do(func() {
		held.array = r.send(t, f, *cmp.Or(held.split.Load(), new(device.Split)))
		r.Device.CountResident(held.array)
	})
	if held.array.Err() != nil { // There may be room another time.
		r.evict(residentKey{weak.Make(t), f})
	}
	return held.array
}

func (r *Runtime) send(t *nn.Tensor, f form, split device.Split) device.Array {
	switch before := f.after.Value(); {
	case before != nil:
		both := *t.Stored()
		both.Parts = slices.Concat(before.Stored().Parts, both.Parts)
		return r.Device.Pack(&both, false)
	case f.packed:
		return r.Device.Pack(t.Stored(), f.table)
	case t.Widened():
		return r.Device.ShareSplit(split, t.Values(), t.Shape()...)
	}
	return r.Device.Hold(t.Stored(), split)
}

// entry returns a tensor's resident, which may not have been made yet, or nil if the runtime is closed.
func (r *Runtime) entry(t *nn.Tensor, f form) *resident {
	key := residentKey{weak.Make(t), f}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.residents != nil && r.residents[key] == nil {
		r.residents[key] = &resident{cleanup: runtime.AddCleanup(t, r.evict, key)}
	}
	return r.residents[key]
}

// plain returns what is known of a tensor in any form. A closed runtime knows nothing.
func (r *Runtime) plain(t *nn.Tensor) *resident { return cmp.Or(r.entry(t, form{}), &resident{}) }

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

// A generation says that a model is generating text. Only then are its weights packed, so that the last digits of
// an analysis don't depend on what ran before it.
type generation struct {
	on bool
	// long says that there have been enough tokens to pay for packing.
	long bool
}

// A use is how a launch multiplies by its matrices.
type use struct {
	generation
	rows int
	// table is for the unembedding, which has a row for each output, where other matrices have a column.
	table bool
	// rounded lets the products of packed matrices round, and rough lets the others.
	rounded, rough bool
	// routed says that a router reads the products. With only 8 bits of them it would often choose other experts.
	routed bool
}

// use is for so many rows in a layer, or in the head after the last. Rounding could put an input out of reach of a
// memory that fires only near its key, so the layers up to the last such memory stay exact.
func (m Model) use(rows, layer int) use {
	if !m.generation.on {
		return use{rough: m.Rough}
	}
	sharp := func(b nn.Block) bool { return slices.ContainsFunc(b.Memories, nn.Memory.Sharp) }
	exact := slices.ContainsFunc(m.Blocks[layer:], sharp)
	routed := m.Config.Routing.Routed() && layer < len(m.Blocks)
	return use{generation: m.generation, rows: rows, rough: m.Rough, rounded: !exact, routed: routed}
}

func (r *Runtime) packs(t *nn.Tensor, u use) bool {
	if t.Widened() || !r.Device.Packs() {
		return false
	}
	parts := t.Stored().Parts
	if slices.ContainsFunc(parts, func(p stored.Part) bool { return p.Type.Quantized() }) {
		return u.rounded && t.Stored().Transposed != u.table // Unpacked, one token takes as long as packing does.
	}
	if t.Stored().Experts > 0 { // Finding a packed expert costs more than packing floats saves.
		return false
	}
	onePiece := u.rounded && r.Device.Halves.PackedPieces == 1 // That is never more work than widening the matrix.
	return u.long && (parts[0].Type == stored.F32 || onePiece || r.Device.PiecesPay(parts[0].Type, u.rows, u.rounded))
}

// weight adds a tensor to a call, in the form that suits its use.
func (c *call) weight(t *nn.Tensor, u use) {
	const large = 16 << 20 // Fewer bytes are not worth mapping again.
	packed := c.runtime.packs(t, u)
	c.addWeight(t, c.runtime.resident(t, form{packed: packed, table: packed && u.table}), packed, u)
	if !packed && !t.Widened() && t.Bytes() > large && c.runtime.plain(t).alsoPacked.Load() {
		c.heldTwice = append(c.heldTwice, t)
	}
}

// blockWeights adds a block's tensors. Every product has a fixed cost, so an FFN's gates and keys are packed as
// one matrix.
func (c *call) blockWeights(block *nn.Block, config nn.Config, u use) {
	gates, keys := block.Memories[0].Gates, block.Memories[0].Keys
	packsAsRows := func(t *nn.Tensor) bool { return c.runtime.packs(t, u) && t.Stored().Transposed }
	paired := !config.Routing.Routed() && gates != nil && gates != keys && packsAsRows(gates) && packsAsRows(keys)
	for _, t := range nn.Tensors(block.Fields(config)) {
		if !paired || t != gates && t != keys {
			c.weight(t, u)
			continue
		}
		from := 0
		if t == keys {
			from = config.Slots
		}
		both := c.runtime.resident(keys, form{packed: true, after: weak.Make(gates)})
		c.addWeight(t, both.Outputs(from, from+config.Slots), true, u)
	}
}

func (c *call) addWeight(t *nn.Tensor, array device.Array, packed bool, u use) {
	if packed {
		c.runtime.plain(t).alsoPacked.Store(true)
	}
	switch {
	case packed && u.rounded && u.routed && !u.rough:
		array = array.With(device.Finer)
	case packed && u.rounded:
		array = array.With(device.Fine)
	case u.rough:
		array = array.With(device.Rough)
	}
	c.borrow(array)
	c.weights = append(c.weights, t)
}
