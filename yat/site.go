package yat

import (
	"fmt"
	"math"
	"slices"
)

// A SiteKind is a place inside a layer, with one vector per position.
type SiteKind string

// The sites of a layer, in the order in which they are computed.
const (
	Input           SiteKind = "input"            // the residual stream entering the layer
	Heads           SiteKind = "heads"            // the attention heads side by side, before they are mixed
	AttentionOutput SiteKind = "attention_output" // what attention adds to the stream
	FFNInput        SiteKind = "ffn_input"        // the normalised stream, which is compared with the keys
	Slots           SiteKind = "slots"            // how strongly each slot fires, straight through the layer's memories
	FFNOutput       SiteKind = "ffn_output"       // what the FFN adds to the stream
	Residual        SiteKind = "residual"         // the stream leaving the layer
)

var siteKinds = []SiteKind{Input, Heads, AttentionOutput, FFNInput, Slots, FFNOutput, Residual}

// A Site is a place in a model that a run can record or edit.
type Site struct {
	Layer int      `json:"layer"`
	Kind  SiteKind `json:"kind"`
}

// At returns the site of this kind in a layer.
func (k SiteKind) At(layer int) Site { return Site{layer, k} }

// Output is the site from which the logits are read.
func (m *Model) Output() Site { return Residual.At(m.LastLayer()) }

// CheckSite returns an error, with the valid range, if m has no such site.
func (m *Model) CheckSite(site Site) error {
	if !slices.Contains(siteKinds, site.Kind) {
		return fmt.Errorf("unknown site %q; use one of %v", site.Kind, siteKinds)
	}
	return m.CheckLayer(site.Layer)
}

func (m *Model) widthAt(site Site) int {
	if site.Kind == Slots {
		return m.Slots(site.Layer)
	}
	return m.config.Width
}

// Everywhere is the Position of an [Edit] that applies to a whole row.
const Everywhere = -1

// An Edit changes a site during one run: h ← Scale⊙h + Shift. That covers
// amplifying, ablating, patching and steering. Edits are arguments of the
// compiled program, so trying other values compiles nothing. Edits of one site
// apply in order.
type Edit struct {
	Site     Site
	Position int
	Scale    []float32 // nil leaves h as it is
	Shift    []float32 // nil adds nothing
}

// Replace returns the edit that puts vector at a position of site.
func Replace(site Site, position int, vector []float32) Edit {
	return Edit{site, position, make([]float32, len(vector)), vector}
}

// Gain returns the edit that multiplies what a slot writes, at every position.
func (m *Model) Gain(layer, slot int, gain float64) (Edit, error) {
	if err := m.CheckSlot(layer, slot); err != nil {
		return Edit{}, err
	}
	if !(math.Abs(gain) <= MaxGain) {
		return Edit{}, fmt.Errorf("the gain is %g; it must be a number from %g to %g", gain, -MaxGain, MaxGain)
	}
	scale := Filled(1, m.Slots(layer)).values
	scale[slot] = float32(gain)
	return Edit{Site: Slots.At(layer), Position: Everywhere, Scale: scale}, nil
}

// MaxGain keeps the square of an amplified residual within float32.
const MaxGain = 1e9

func (m *Model) checkEdit(edit Edit, length int) error {
	if err := m.CheckSite(edit.Site); err != nil {
		return err
	}
	for _, vector := range [][]float32{edit.Scale, edit.Shift} {
		if width := m.widthAt(edit.Site); vector != nil && (len(vector) != width || !allFinite(vector)) {
			return fmt.Errorf("an edit of %s in layer %d needs vectors of %d finite numbers", edit.Site.Kind, edit.Site.Layer, width)
		}
	}
	if edit.Position == Everywhere {
		return nil
	}
	return checkRange("an edit's position", edit.Position, 0, length-1)
}
