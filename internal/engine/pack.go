package engine

import (
	"slices"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/stored"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// A use is how a call multiplies by its matrices, in their forward direction alone. It decides which are taken
// packed for the Go backend's fastest kernels; see [device.Device.Pack]. The zero use takes none.
type use struct {
	rows int
	// transposed is how a matrix must be stored to have a row for each output.
	transposed bool
	// long says that there have been enough such calls to pay for packing. Others take what is packed already.
	long bool
	// rounded is for generation; see [ops.Stored].
	rounded bool
}

func (r *Runtime) packs(t *nn.Tensor, u use) bool {
	if u.rows == 0 || t.Widened() || r.Device.Kind != backend.Go || t.Stored().Transposed != u.transposed {
		return false
	}
	parts := t.Stored().Parts
	if slices.ContainsFunc(parts, func(p stored.Part) bool { return p.Type.Quantized() }) {
		return u.rounded // Unpacked, one token takes as long as packing does.
	}
	return ops.PiecesPay(parts[0].Type, u.rows, u.rounded || !u.transposed) && (u.long || r.hasPacked(t))
}

// use is a generation's, for a layer or for the head after the last. Rounding could put an input out of reach
// of a memory that fires only near its key, so the layers up to the last such memory stay exact.
func (d *Decoder) use(rows, layer int) use {
	sharp := func(b nn.Block) bool { return slices.ContainsFunc(b.Memories, nn.Memory.Sharp) }
	return use{rows: rows, long: d.long, rounded: !slices.ContainsFunc(d.Blocks[layer:], sharp)}
}

// count adds a read of so many tokens to the model's, and reports whether generation has now become long. Packing costs about what
// 64 tokens lose without it. To wait until they have keeps a short command quick, and a long one never far from the best.
func (d *Decoder) count(tokens int) bool {
	const price, promptTokensPerToken = 64, 8
	held, was := d.entry(d.Unembedding, false), d.long
	d.long = held != nil && held.generated.Add(int64(1+tokens/promptTokensPerToken)) > price
	return d.long != was
}
