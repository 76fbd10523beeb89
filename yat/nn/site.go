package nn

import (
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
)

// A SiteKind is a place inside a layer, with one vector per position.
type SiteKind string

// The sites of a layer.
const (
	Input            SiteKind = "input"             // the residual stream entering the layer
	ConvolutionInput SiteKind = "convolution_input" // a delta layer's queries, keys and values, unconvolved
	Queries          SiteKind = "queries"           // head by head, after any norm and rotation
	Keys             SiteKind = "keys"              // attention's, likewise
	Values           SiteKind = "values"            // attention's, head by head
	DeltaGates       SiteKind = "delta_gates"       // each delta head's log decay, and then the strength of its write
	Pattern          SiteKind = "pattern"           // each head's attention to each position
	Heads            SiteKind = "heads"             // the attention heads side by side, before they are mixed
	RawAttention     SiteKind = "attention_raw"     // their mixture, before any norm
	AttentionOutput  SiteKind = "attention_output"  // what attention adds to the stream
	Middle           SiteKind = "middle"            // the stream with that added
	FFNInput         SiteKind = "ffn_input"         // the normalised stream, which is compared with the keys
	MemoryInputs     SiteKind = "memory_inputs"     // what each of the layer's memories reads, side by side
	Router           SiteKind = "router"            // in a mixture of experts, each one's score before any is chosen
	Preactivation    SiteKind = "preactivation"     // each slot's score before its nonlinearity; a gated slot's gate
	Slots            SiteKind = "slots"             // how strongly each slot fires, memory after memory
	RawFFN           SiteKind = "ffn_raw"           // the sum of the FFN's own values, before any norm
	FFNOutput        SiteKind = "ffn_output"        // what the FFN adds to the stream
	Residual         SiteKind = "residual"          // the stream leaving the layer
)

// Only a layer with a [Twin] has these sites. They hold the share of each head and slot that is the layer's own.
const (
	HeadShares SiteKind = "head_shares"
	SlotShares SiteKind = "slot_shares"
)

// Summary is no site that an experiment can read or edit. It is the one vector that a delta layer keeps of all the
// tokens so far: its heads' matrices, and the last inputs of its convolution. It can't be cut back to fewer tokens.
const Summary SiteKind = "summary"

// SiteKinds lists the sites that a layer of any model has, in the order in which they are computed.
func SiteKinds() []SiteKind { return Config{}.SiteKinds() }

// SiteKinds lists the sites of this model's layers, in the order in which they are computed.
func (c Config) SiteKinds() []SiteKind {
	lacks := func(kind SiteKind) bool {
		return kind == Router && !c.Routing.Routed() || kind.onlyInDelta() && !c.Recurrent() || kind.onlyWithTwin()
	}
	return slices.DeleteFunc(slices.Clone(siteKinds), lacks)
}

var siteKinds = []SiteKind{
	Input, HeadShares, ConvolutionInput, Queries, Keys, Values, DeltaGates, Pattern, Heads, RawAttention,
	AttentionOutput, Middle, FFNInput, MemoryInputs, SlotShares, Router, Preactivation, Slots, RawFFN, FFNOutput,
	Residual,
}

func (k SiteKind) onlyWithTwin() bool { return k == HeadShares || k == SlotShares }

func (k SiteKind) onlyInDelta() bool { return k == ConvolutionInput || k == DeltaGates }

// BySlot reports whether a site has an entry for each slot of its layer.
func (k SiteKind) BySlot() bool { return k == Slots || k == Preactivation || k == SlotShares }

// Lacks reports whether a kind of site belongs to another kind of mixer.
func (m Mixer) Lacks(kind SiteKind) bool { return kind.onlyInDelta() && !m.Recurrent() }

// Places is how many vectors a site has in a state of so many tokens.
func (k SiteKind) Places(tokens int) int {
	if k == Summary {
		return 1
	}
	return tokens
}

// Order is the kind's place in the order of computation, or −1 if there is no such kind.
func (k SiteKind) Order() int { return slices.Index(siteKinds, k) }

// A Site is a place in a model that a run can record or edit.
type Site struct {
	Layer int      `json:"layer"`
	Kind  SiteKind `json:"kind"`
}

// At returns the site of this kind in a layer.
func (k SiteKind) At(layer int) Site { return Site{layer, k} }

// Axes says how a site's vector is laid out: Units heads, slots or dimensions, of Each entries.
type Axes struct {
	Unit        string
	Units, Each int
}

// Dimension is the Unit of a site that is a vector of the stream.
const Dimension = "dimension"

// Width is the length of the vector.
func (a Axes) Width() int { return a.Units * a.Each }

// Axes returns the layout of a site, which must exist, in a row of the given length.
func (w *Weights) Axes(site Site, length int) Axes {
	c := w.Config
	spec := c.Attention(site.Layer)
	if axes, own := spec.Delta.axes(site.Kind); own && spec.Recurrent() {
		return axes
	}
	switch site.Kind {
	case Queries, Heads:
		return c.HeadsOf(spec)
	case Keys, Values:
		return Axes{"head", c.KVHeads(), c.HeadWidth()}
	case Pattern:
		return Axes{"head", c.HeadsOf(spec).Units, length}
	case HeadShares:
		return Axes{"head", c.HeadsOf(spec).Units, 1}
	case Preactivation, Slots, SlotShares:
		return Axes{"slot", w.Blocks[site.Layer].Slots(), 1}
	case Router:
		return Axes{"expert", c.Routing.Experts, 1}
	case MemoryInputs:
		return Axes{"memory", len(w.Blocks[site.Layer].Memories), c.Width}
	default:
		return Axes{Dimension, c.Width, 1}
	}
}

// CheckSite returns an error, with the valid range, if there is no such site.
func (w *Weights) CheckSite(site Site) error {
	if site.Kind.Order() < 0 || site.Kind.onlyWithTwin() && !w.Twinned() {
		return fmt.Errorf("unknown site %q; use one of %v", site.Kind, w.Config.SiteKinds())
	}
	if site.Kind == Router && !w.Config.Routing.Routed() {
		return fmt.Errorf("this model has no experts, and so no site %q; use one of %v", Router, SiteKinds())
	}
	if err := bounds.Check("the layer", site.Layer, 0, len(w.Blocks)-1); err != nil {
		return err
	}
	if w.Blocks[site.Layer].Lacks(site.Kind) {
		return fmt.Errorf("layer %d has attention, and only a delta layer has the site %q", site.Layer, site.Kind)
	}
	if site.Kind.onlyWithTwin() && !w.Blocks[site.Layer].Twin.has(site.Kind) {
		return fmt.Errorf("layer %d has no %s, because both models are the same there", site.Layer, site.Kind)
	}
	return nil
}
