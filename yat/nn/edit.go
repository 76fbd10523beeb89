package nn

import (
	"fmt"

	"github.com/yatbox/yatbox/internal/bounds"
)

// Everywhere is the Position of an [Edit] that applies to a whole row.
const Everywhere = -1

// An Edit changes a site during one run: h ← Scale⊙h + Shift. That covers
// amplifying, ablating, patching and steering. Edits are arguments of the
// compiled program, so trying other values compiles nothing. Edits of one site
// apply in order.
type Edit struct {
	Site     Site `json:"site"`
	Position int  `json:"position"`
	// Scale and Shift are as wide as the site. Nil leaves h as it is.
	Scale []float32 `json:"scale,omitempty"`
	Shift []float32 `json:"shift,omitempty"`
	// Only, unless nil, confines the edit to these heads or slots; see [Axes]. Scale
	// and Shift may then be one number for all.
	Only []int `json:"only,omitzero"`
}

// After folds the edit into the scale and shift of the edits before it. Those have
// the given axes, but each unit is padded to stride entries.
func (e Edit) After(scale, shift []float32, axes Axes, stride int) {
	fold := func(into, from, count int) {
		scale, shift := scale[into:into+count], shift[into:into+count]
		if e.Scale != nil {
			for i := range scale {
				factor := e.Scale[min(from+i, len(e.Scale)-1)]
				scale[i], shift[i] = scale[i]*factor, shift[i]*factor
			}
		}
		if e.Shift != nil {
			for i := range shift {
				shift[i] += e.Shift[min(from+i, len(e.Shift)-1)]
			}
		}
	}
	switch {
	case e.Only != nil:
		for _, unit := range e.Only {
			fold(unit*stride, unit*axes.Each, axes.Each)
		}
	case stride == axes.Each:
		fold(0, 0, axes.Width())
	default:
		for unit := range axes.Units {
			fold(unit*stride, unit*axes.Each, axes.Each)
		}
	}
}

// checkEdit returns an error unless the edit fits positions from one up to a row's length.
func (w *Weights) checkEdit(e Edit, from, length int) error {
	if err := w.CheckSite(e.Site); err != nil {
		return err
	}
	axes := w.Axes(e.Site, length)
	for _, vector := range [][]float32{e.Scale, e.Shift} {
		fits := len(vector) == axes.Width() || len(vector) == 1 && e.Only != nil
		if vector != nil && (!fits || !allFinite(vector)) {
			return fmt.Errorf("an edit of %s in layer %d needs vectors of %d finite numbers", e.Site.Kind, e.Site.Layer, axes.Width())
		}
	}
	named := make(map[int]bool, len(e.Only))
	for _, unit := range e.Only {
		if err := bounds.Check("the "+axes.Unit, unit, 0, axes.Units-1); err != nil {
			return err
		}
		if named[unit] {
			return fmt.Errorf("an edit names %s %d twice", axes.Unit, unit)
		}
		named[unit] = true
	}
	if e.Position == Everywhere {
		return nil
	}
	return bounds.Check("an edit's position", e.Position, from, length-1)
}
