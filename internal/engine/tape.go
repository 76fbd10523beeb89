package engine

import "github.com/yatbox/yatbox/internal/device"

// A tape is what a batch's forward pass leaves on the device for its backward pass: the
// stream that entered each layer and, if there is room, the layer's matrix products.
type tape struct {
	lowest   int
	products bool
	layers   map[int][]device.Array
}

// startTapes has the batches tape a range of layers. Release frees what is left on the tapes.
func (m Model) startTapes(batches []*batch, lowest, highest int) (release func()) {
	const mostNumbers = 64 << 20
	tokens, each := 0, 0
	for _, b := range batches {
		tokens += b.height * b.length
	}
	for _, block := range m.Blocks[lowest : highest+1] {
		each += 5*m.Config.Width + block.Slots() // roughly: a gated FFN has twice the slots
	}
	for _, b := range batches {
		b.tape = &tape{lowest, tokens*each <= mostNumbers, map[int][]device.Array{}}
	}
	return func() {
		for _, b := range batches {
			for _, arrays := range b.tape.layers {
				device.Release(arrays...)
			}
		}
	}
}

func (t *tape) holds(layer int) bool { return t != nil && layer >= t.lowest }

// take keeps a layer's arrays, or releases them if they won't be needed.
func (t *tape) take(layer int, arrays []device.Array) {
	if t.holds(layer) {
		t.layers[layer] = arrays
	} else {
		device.Release(arrays...)
	}
}

// give hands a layer's arrays over, for the caller to release.
func (t *tape) give(layer int) []device.Array {
	defer delete(t.layers, layer)
	return t.layers[layer]
}
