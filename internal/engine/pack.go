package engine

import (
	"cmp"
	"slices"

	"github.com/yatbox/yatbox/internal/device"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// A use is how a generation multiplies by its matrices. It decides which are taken packed for the Go backend's fastest
// kernels; see [device.Device.Pack]. Analysis takes none, so its last digits don't depend on what ran before.
type use struct {
	rows int
	// table is for the unembedding, which has a row for each output, where the other matrices have a column.
	table bool
	// long says that there have been enough such calls to pay for packing.
	long bool
	// rounded lets packed products round, and rough the others; see [ops.Rounding].
	rounded, rough bool
}

// passUse is that of all but generation.
func (m Model) passUse() use { return use{rough: m.Rough} }

func (r *Runtime) packs(t *nn.Tensor, u use) bool {
	if t.Widened() || r.Device.Kind != backend.Go {
		return false
	}
	parts := t.Stored().Parts
	if slices.ContainsFunc(parts, func(p stored.Part) bool { return p.Type.Quantized() }) {
		return u.rounded && t.Stored().Transposed != u.table // Unpacked, one token takes as long as packing does.
	}
	return (parts[0].Type == stored.F32 || ops.PiecesPay(parts[0].Type, u.rows, u.rounded)) && u.long
}

// weight adds a tensor in the form that suits its use.
func (c *call) weight(t *nn.Tensor, u use) {
	const large = 16 << 20 // Fewer bytes are not worth mapping again.
	packed := c.runtime.packs(t, u)
	array, err := c.runtime.resident(t, form{packed: packed, table: packed && u.table}, nil)
	if c.add(t, array, err, packed, u); !packed && !t.Widened() && t.Bytes() > large && c.runtime.plain(t).packed.Load() {
		c.twice = append(c.twice, t)
	}
}

// blockWeights adds a block's tensors. Every product has a fixed cost, so an FFN's gates and keys are packed as one matrix.
func (c *call) blockWeights(block *nn.Block, config nn.Config, u use) {
	gates, keys := block.Memories[0].Gates, block.Memories[0].Keys
	paired := gates != nil && gates != keys && gates.Stored().Transposed && keys.Stored().Transposed && c.runtime.packs(gates, u) && c.runtime.packs(keys, u)
	for _, t := range nn.Tensors(block.Fields(config)) {
		if !paired || t != gates && t != keys {
			c.weight(t, u)
			continue
		}
		both, err := c.runtime.resident(keys, form{packed: true}, gates)
		from := map[*nn.Tensor]int{keys: config.Slots}[t]
		c.add(t, both.Outputs(from, from+config.Slots), err, true, u)
	}
}

func (c *call) add(t *nn.Tensor, array device.Array, err error, packed bool, u use) {
	if packed {
		c.runtime.plain(t).packed.Store(true)
	}
	if packed && u.rounded {
		array = array.Rounding(ops.Fine)
	} else if u.rough {
		array = array.Rounding(ops.Rough)
	}
	c.inputs, c.tensors, c.err = append(c.inputs, array), append(c.tensors, t), cmp.Or(c.err, err)
}

// use is a generation's, for a layer or for the head after the last. Rounding could put an input out of reach
// of a memory that fires only near its key, so the layers up to the last such memory stay exact.
func (d *Decoder) use(rows, layer int) use {
	sharp := func(b nn.Block) bool { return slices.ContainsFunc(b.Memories, nn.Memory.Sharp) }
	return use{rows: rows, long: d.long, rounded: !slices.ContainsFunc(d.Blocks[layer:], sharp)}
}

// count adds a read of so many tokens a row to the model's, and reports whether generation has now become long. Packing costs about what
// 64 tokens lose without it. To wait until they have, and for some to be left, keeps a short command quick and a long one near the best.
func (d *Decoder) count(tokens int) bool {
	const price, promptTokensPerToken = 64, 8
	added := int64(1 + tokens/promptTokensPerToken)
	total := d.plain(d.Unembedding).generated.Add(added)
	d.own += added
	became := !d.long && total > price && (total-d.own > price || d.most-d.cache.used >= price/2)
	d.long = d.long || became
	return became
}
