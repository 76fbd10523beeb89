package nn

import (
	"slices"
	"sync"

	"github.com/yatbox/yatbox/internal/vec"
)

// A gain multiplies some rows of a matrix: those of one slot, or of one head.
type gain struct {
	unit, rows int
	factor     float64
}

// gained is the [Buffer] of a matrix with gains. It is worked out when first read, which generation never does.
type gained struct {
	base   *Tensor
	gains  []gain
	values func() []float32
}

func (g *gained) Values() []float32 { return g.values() }
func (g *gained) Size() int         { return g.base.Size() }

// WithGain returns a matrix with the rows of one unit multiplied, where each unit has so many rows.
func (t *Tensor) WithGain(unit, rows int, factor float64) *Tensor {
	base, earlier := t.withoutGains()
	g := &gained{base: base, gains: append(slices.Clip(earlier), gain{unit, rows, factor})}
	g.values = sync.OnceValue(func() []float32 {
		return base.Edited(func(values []float32) {
			for _, one := range g.gains {
				size := one.rows * base.rowSize()
				vec.Scale(values[one.unit*size:][:size], one.factor)
			}
		}).values
	})
	return FromPieces([]Piece{{Buffer: g, Rows: t.Rows()}}, t.shape...)
}

func (t *Tensor) withoutGains() (*Tensor, []gain) {
	if t.joined != nil && len(t.joined.pieces) == 1 {
		if g, ok := t.joined.pieces[0].Buffer.(*gained); ok && g.base.Rows() == t.Rows() {
			return g.base, g.gains
		}
	}
	return t, nil
}

// GainsAsEdits returns the weights without the gains on their own heads and slots, and edits that do the same.
// Models that differ only in such gains can then share a batch, and the device's copy of their weights.
func (w *Weights) GainsAsEdits() (*Weights, []Edit) {
	plain := w.Clone()
	var edits []Edit
	take := func(matrix **Tensor, site Site) {
		var gains []gain
		*matrix, gains = (*matrix).withoutGains()
		for _, g := range gains {
			factor := []float32{float32(g.factor)}
			edits = append(edits, Edit{Site: site, Position: Everywhere, Only: []int{g.unit}, Scale: factor})
		}
	}
	for layer := range plain.Blocks {
		take(&plain.Blocks[layer].Mix.Weight, Heads.At(layer))
		take(&plain.Blocks[layer].Memories[0].Values, Slots.At(layer))
	}
	if edits == nil {
		return w, nil
	}
	return plain, edits
}
