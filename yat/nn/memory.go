package nn

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"
)

// A Memory is a [Store] in its place in a layer.
//
// Memories that read the [FFNInput] add up to the [FFNOutput]. One that reads the
// [FFNOutput] or the [Residual] is an autoencoder, and its output takes the place
// of what it read.
type Memory struct {
	Store
	Reads SiteKind `json:"reads"`
	// Written marks slots that were added to a trained model.
	Written bool `json:"written,omitzero"`
	// Standardised has an autoencoder read each token's vector centred and scaled to
	// a standard deviation of 1, and undo both on its output.
	Standardised bool `json:"standardised,omitzero"`
	// Decoder is an autoencoder's Values as they were trained. If it is set, the
	// error of rebuilding with it is added back, so the model computes what it
	// did without the autoencoder until Values or the slots are edited.
	Decoder *Tensor `json:"-"` // [U, D]
}

// Autoencoder reports whether m rebuilds a site, rather than adding to the FFN.
func (m Memory) Autoencoder() bool { return m.Reads != FFNInput }

// Reading yields the memories that read a site, each with the number of its first slot.
func (b Block) Reading(site SiteKind) iter.Seq2[int, Memory] {
	return func(yield func(int, Memory) bool) {
		first := 0
		for _, memory := range b.Memories {
			if memory.Reads == site && !yield(first, memory) {
				return
			}
			first += memory.Slots()
		}
	}
}

// Slots is the number of slots in all the block's memories.
func (b Block) Slots() (count int) {
	for _, memory := range b.Memories {
		count += memory.Slots()
	}
	return count
}

// standardEpsilon is added to the deviation that an autoencoder divides by.
const standardEpsilon = 1e-5

// standardised returns what an autoencoder reads of h, and the way back from its output.
func (f *Forward) standardised(m Memory, h *Node) (x *Node, restore func(*Node) *Node) {
	if !m.Standardised {
		return h, func(output *Node) *Node { return output }
	}
	x = centred(h)
	deviation := f.freeze(Sqrt(DivScalar(ReduceAndKeep(Square(x), ReduceSum, -1), x.Shape().Dim(-1)-1)))
	return Div(x, AddScalar(deviation, standardEpsilon)), func(output *Node) *Node {
		return Add(Mul(output, deviation), ReduceAndKeep(h, ReduceMean, -1))
	}
}

func (m *Memory) fields(width, slots int) []Field {
	all := m.Store.fields(width, slots)
	if m.Decoder != nil {
		all = append(all, field("decoder", ValueMatrix, &m.Decoder, slots, width))
	}
	return all
}

func (m Memory) check() error {
	switch {
	case !slices.Contains([]SiteKind{FFNInput, FFNOutput, Residual}, m.Reads):
		return fmt.Errorf("a memory can't read the site %q; use %s, %s or %s", m.Reads, FFNInput, FFNOutput, Residual)
	case (m.Decoder != nil || m.Standardised) && !m.Autoencoder():
		return errors.New("only an autoencoder has a decoder, or is standardised")
	}
	return m.Store.check()
}
