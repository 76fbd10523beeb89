package nn

import (
	"errors"
	"fmt"
	"math"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/vec"
)

// A Splice is a memory's place in its layer. A fact reads the [FFNInput] and adds to the
// [FFNOutput]; a transcoder replaces that output; an autoencoder replaces what it reads.
type Splice struct {
	Reads    SiteKind `json:"reads"`
	Writes   SiteKind `json:"writes"`
	Replaces bool     `json:"replaces,omitzero"`
}

// BesideFFN is the place of further slots of a layer's FFN.
var BesideFFN = Splice{Reads: FFNInput, Writes: FFNOutput}

var ownFFN = Splice{Reads: FFNInput, Writes: RawFFN}

// ForFFN is the place of a transcoder.
var ForFFN = Splice{Reads: FFNInput, Writes: FFNOutput, Replaces: true}

// Replacing is the place of an autoencoder.
func Replacing(site SiteKind) Splice { return Splice{site, site, true} }

// A Memory is a [Store] in its place in a layer.
type Memory struct {
	Store
	Splice
	Trigger
	// Written marks slots that were added to a trained model.
	Written bool `json:"written,omitzero"`
	// Standardised has an autoencoder read each token's vector centred and scaled to
	// a standard deviation of 1, and undo both on its output.
	Standardised bool `json:"standardised,omitzero"`
	// Decoder is a replacement's Values as they were trained. If it is set, the
	// error of rebuilding with it is added back, so the model computes what it
	// did without it until Values or the slots are edited.
	Decoder *Tensor `json:"-"` // [U, D]
	// Skip, if set, adds x·Skip to what a replacement makes of x, after any Centre is taken off x.
	Skip *Tensor `json:"-"` // [D, D]
}

// standardEpsilon is added to the deviation that an autoencoder divides by.
const standardEpsilon = 1e-5

// standardised returns what an autoencoder reads of h, and the way back from its output.
func (f *Forward) standardised(m Memory, h *Node) (x *Node, restore func(*Node) *Node) {
	if !m.Standardised {
		return h, func(output *Node) *Node { return output }
	}
	deviation := f.freeze(deviationOf(h))
	return Div(centred(h), AddScalar(deviation, standardEpsilon)), func(output *Node) *Node {
		return Add(Mul(output, deviation), ReduceAndKeep(h, ReduceMean, -1))
	}
}

// deviationOf is the sample standard deviation along the last axis.
func deviationOf(h *Node) *Node {
	return Sqrt(DivScalar(ReduceAndKeep(Square(centred(h)), ReduceSum, -1), h.Shape().Dim(-1)-1))
}

// Restoring returns the scale and then the shift that the memory's output gets when it reads x.
func (m Memory) Restoring(x []float32) (scale, shift float64) {
	if !m.Standardised {
		return 1, 0
	}
	return vec.Norm(vec.Centred(x)) / math.Sqrt(float64(len(x)-1)), vec.Mean(x)
}

func (m *Memory) fields(width, slots int) []Field {
	all := m.around(m.Store.fields(width, slots), width)
	if m.Decoder != nil {
		all = append(all, field("decoder", ValueMatrix, &m.Decoder, slots, width))
	}
	if m.Skip != nil {
		all = append(all, field("skip", SkipMatrix, &m.Skip, width, width))
	}
	return all
}

// Keeping returns the memory with just the given slots, in that order.
func (m Memory) Keeping(slots []int) Memory {
	m.Store = m.Subset(slots)
	if m.Names != nil {
		m.Names = m.Names.Subset(slots)
	}
	return m
}

// Upgrade sets the splice of a memory from a file of version 2 or earlier, which said only what the memory reads.
func (m *Memory) Upgrade(own bool) {
	switch {
	case own:
		m.Splice = ownFFN
	case m.Reads == FFNInput:
		m.Splice = BesideFFN
	default:
		m.Splice = Replacing(m.Reads)
	}
}

// Spliceable lists the sites that an added memory can write.
func Spliceable() []SiteKind { return []SiteKind{AttentionOutput, Middle, FFNOutput, Residual} }

func (m Memory) check(own bool) error {
	switch {
	case own:
	case m.Routing != Routing{}:
		return errors.New("only a layer's own FFN can have experts")
	case !slices.Contains(Spliceable(), m.Writes):
		return fmt.Errorf("a memory can't write the site %q; use one of %v", m.Writes, Spliceable())
	case m.Reads != FFNInput && !slices.Contains(Spliceable(), m.Reads) || m.Reads.Order() > m.Writes.Order():
		return fmt.Errorf("a memory that writes %s can't read the site %q", m.Writes, m.Reads)
	}
	if (m.Decoder != nil || m.Skip != nil) && !m.Replaces {
		return errors.New("only a replacement has a decoder or a skip")
	}
	if m.Standardised && (m.Splice != Replacing(m.Reads) || m.Skip != nil) {
		return errors.New("only an autoencoder with no skip is standardised")
	}
	return m.Store.check()
}
