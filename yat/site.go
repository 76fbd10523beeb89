package yat

import (
	"fmt"
	"math"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/yat/nn"
)

// Output is the site from which the logits are read.
func (m *Model) Output() Site { return Residual.At(m.LastLayer()) }

// Sites lists the sites of some kinds in some layers, layer by layer.
func Sites(layers []int, kinds ...SiteKind) (sites []Site) {
	for _, layer := range layers {
		for _, kind := range kinds {
			sites = append(sites, kind.At(layer))
		}
	}
	return sites
}

// CheckSite returns an error, with the valid range, if m has no such site.
func (m *Model) CheckSite(site Site) error { return m.weights.CheckSite(site) }

// Axes returns the layout of a site, which must exist, in a row of the given length.
func (m *Model) Axes(site Site, length int) nn.Axes { return m.weights.Axes(site, length) }

// Replace returns the edit that puts vector at a position of site.
func Replace(site Site, position int, vector []float32) Edit {
	return Edit{Site: site, Position: position, Scale: make([]float32, len(vector)), Shift: vector}
}

// MaxGain keeps the square of an amplified residual within float32.
const MaxGain = 1e9

// Gain returns the edit that multiplies what a slot writes, at every position.
func (m *Model) Gain(layer, slot int, gain float64) (Edit, error) {
	return GainAt(m, Slots.At(layer), slot, gain)
}

// GainAt is [Model.Gain] for a unit of any site, such as one of the [Heads].
func GainAt(m *Model, site Site, unit int, gain float64) (Edit, error) {
	if err := m.CheckSite(site); err != nil {
		return Edit{}, err
	}
	axes := m.Axes(site, 0)
	if err := bounds.Check("the "+axes.Unit, unit, 0, axes.Units-1); err != nil {
		return Edit{}, err
	}
	if !(math.Abs(gain) <= MaxGain) {
		return Edit{}, fmt.Errorf("the gain is %g; it must be a number from %g to %g", gain, -MaxGain, MaxGain)
	}
	return Edit{Site: site, Position: Everywhere, Only: []int{unit}, Scale: []float32{float32(gain)}}, nil
}

// WithGain returns the model with what one of the [Slots] or [Heads] writes multiplied, in its weights.
func (m *Model) WithGain(site Site, unit int, gain float64) (*Model, error) {
	if _, err := GainAt(m, site, unit, gain); err != nil {
		return nil, err
	}
	weights := m.Weights()
	block := &weights.Blocks[site.Layer]
	switch site.Kind {
	case Heads:
		block.Mix.Weight = block.Mix.Weight.WithGain(unit, m.Axes(site, 0).Each, gain)
	case Slots:
		home, within := block.Locate(unit)
		block.Memories[home.Index].Values = home.Values.WithGain(within, 1, gain)
	default:
		return nil, fmt.Errorf("no weight holds a gain of the site %q; use heads or slots", site.Kind)
	}
	return m.WithWeights(weights)
}
