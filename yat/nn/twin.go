package nn

import (
	"slices"

	. "github.com/gomlx/gomlx/core/graph"
)

// A Twin is a second model's version of a layer's heads, of its FFN's slots, or of both. A block with a twin runs each
// of those in both versions, and writes a mixture of the two. The sites [HeadShares] and [SlotShares] say how much of
// the mixture is the block's own version, which is all of it until they are edited. The rest of the layer, such as its
// norms and its outputs' biases, is the block's own. A slot that was added to the layer has nothing for its twin.
type Twin struct {
	Mixer *Mixer
	// Of the FFN, only the [Store.SlotFields] are used.
	FFN *Store
}

// Twinned reports whether any block has a twin. The mixers then have no state that could be kept.
func (w *Weights) Twinned() bool {
	return slices.ContainsFunc(w.Blocks, func(b Block) bool { return b.Twin != Twin{} })
}

// has reports whether the twin gives its layer a site.
func (t Twin) has(kind SiteKind) bool {
	return kind == HeadShares && t.Mixer != nil || kind == SlotShares && t.FFN != nil
}

func (t Twin) fields(c Config) (all []Field) {
	if t.Mixer != nil {
		all = t.Mixer.HeadFields(c)
	}
	if t.FFN != nil {
		all = append(all, t.FFN.SlotFields(c)...)
	}
	for i := range all {
		all[i].Local = "twin." + all[i].Local
	}
	return all
}

// HeadFields lists the tensors that the heads are made of, which are all but the output's bias.
func (m *Mixer) HeadFields(c Config) []Field {
	all := slices.Concat(m.fields(c), m.normFields(c))
	return slices.DeleteFunc(all, func(f Field) bool { return f.Tensor == &m.Mix.Bias })
}

// SlotFields lists the tensors of an FFN of which each slot has a part.
func (s *Store) SlotFields(c Config) []Field {
	bySlot := []**Tensor{&s.Keys, &s.Gates, &s.KeyBias, &s.Values}
	isShared := func(f Field) bool { return !slices.Contains(bySlot, f.Tensor) }
	return slices.DeleteFunc(s.fields(c.Width, c.Slots), isShared)
}

// mixWithTwin is [Forward.mix] for the heads of two mixers.
func (f *Forward) mixWithTwin(own, twin Mixer, x *Node) *Node {
	shares := f.Visit(HeadShares, onesFor(x, f.HeadsOf(own.AttentionSpec).Units), 0)
	twin.Mix.Bias = nil
	return Add(
		f.sharing(Heads, shares, f.Visit).mix(own, x),
		f.sharing(Heads, OneMinus(shares), Unvisited).mix(twin, x))
}

// recallWithTwin is [Forward.recall] in a layer whose FFN has a twin.
func (f *Forward) recallWithTwin(m Located, twin Store, x *Node) *Node {
	shares := f.Visit(SlotShares, onesFor(x, m.Slots()), m.First)
	own := f.sharing(Slots, shares, f.Visit).recall(m, x)
	if m.Index > 0 {
		return own
	}
	m.Keys = twin.Keys
	m.Gates = twin.Gates
	m.KeyBias = twin.KeyBias
	m.Values = twin.Values
	m.Bias = nil
	return Add(own, f.sharing(Slots, OneMinus(shares), Unvisited).recall(m, x))
}

// sharing returns the forward pass with another visit, after which each head or slot of a site is scaled by its share.
func (f *Forward) sharing(site SiteKind, shares *Node, visit func(SiteKind, *Node, int) *Node) *Forward {
	scaled := *f
	scaled.ShowSlots = true
	scaled.Visit = func(kind SiteKind, h *Node, first int) *Node {
		h = visit(kind, h, first)
		switch {
		case kind != site:
			return h
		case kind == Heads:
			return sideBySide(Mul(apart(h, shares.Shape().Dim(-1)), InsertAxes(shares, -1)))
		}
		return Mul(h, shares)
	}
	return &scaled
}

// onesFor returns so many ones for each token of x [B, T, D].
func onesFor(x *Node, count int) *Node {
	return BroadcastToDims(ScalarOne(x.Graph(), x.DType()), x.Shape().Dim(0), x.Shape().Dim(1), count)
}
