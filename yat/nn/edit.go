package nn

import (
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/vec"
)

// Everywhere is the Position of an [Edit] that applies to a whole row.
const Everywhere = -1

// An Edit changes a site's vector h during one run. It takes any of four steps, in the order of its fields: it copies,
// scales, shifts and projects. Those cover patching, amplifying, ablating, steering and removing a direction.
//
// The edits of one site apply in order. They are arguments of the compiled program, so other values compile nothing.
type Edit struct {
	Site     Site `json:"site"`
	Position int  `json:"position"`
	// Copy, if set, replaces h with another vector.
	Copy *Source `json:"copy,omitempty"`
	// Scale and Shift are as wide as the site, and make h into Scale⊙h + Shift. Either may be nil.
	Scale []float32 `json:"scale,omitempty"`
	Shift []float32 `json:"shift,omitempty"`
	// Remove, if set, is a direction to project out of h. Its length does not matter.
	Remove []float32 `json:"remove,omitempty"`
	// Only, unless nil, confines the edit to these heads or slots; see [Axes]. Scale and Shift may then be one
	// number for all.
	Only []int `json:"only,omitzero"`
}

// A Source is where an edit copies from. What is copied never leaves the device, and no gradient flows back to it.
type Source struct {
	// Row is an earlier row of the experiment. Its vector at the same site is taken after its own edits.
	Row int `json:"row,omitempty"`
	// Vectors, if set, stands in for Row. It has a vector for each position, or just one for all of them.
	Vectors *Tensor `json:"vectors,omitempty"`
	// Offset is the source's position less the edited one.
	Offset int `json:"offset,omitempty"`
}

// CopiesRow reports whether the edit needs another row to run first.
func (e Edit) CopiesRow() bool { return e.Copy != nil && e.Copy.Vectors == nil }

// Covers reports whether the edit applies at any position from one up to, not including, another.
func (e Edit) Covers(from, to int) bool {
	return e.Position == Everywhere || from <= e.Position && e.Position < to
}

// inParts are the sites that are never one array: the pattern's width depends on padding, and the others are computed
// memory by memory.
var inParts = []SiteKind{Pattern, MemoryInputs, SlotShares, Preactivation, Slots}

// checkEdit returns an error unless the edit fits a row, which follows some others.
func (w *Weights) checkEdit(e Edit, row Row, earlier []Row) error {
	if err := w.CheckSite(e.Site); err != nil {
		return err
	}
	from, to := row.First(), len(row.Tokens)
	axes := w.Axes(e.Site, to)
	if err := e.checkVectors(axes); err != nil {
		return err
	}
	if err := e.checkUnits(axes); err != nil {
		return err
	}
	if e.Position != Everywhere {
		if err := bounds.Check("an edit's position", e.Position, from, to-1); err != nil {
			return err
		}
		from, to = e.Position, e.Position+1
	}
	if e.Copy == nil {
		return nil
	}
	if e.Site.Kind == Pattern && e.CopiesRow() && e.Copy.Row >= 0 && e.Copy.Row < len(earlier) &&
		len(earlier[e.Copy.Row].Tokens) != len(row.Tokens) {
		return errors.New("a pattern can be copied only between rows of one length")
	}
	return e.Copy.check(from, to, axes.Width(), earlier)
}

func (e Edit) checkVectors(axes Axes) error {
	for _, vector := range [][]float32{e.Scale, e.Shift} {
		fits := len(vector) == axes.Width() || len(vector) == 1 && e.Only != nil
		if vector != nil && (!fits || !allFinite(vector)) {
			return fmt.Errorf("an edit of %s in layer %d needs vectors of %d finite numbers",
				e.Site.Kind, e.Site.Layer, axes.Width())
		}
	}
	switch {
	case e.Remove == nil:
		return nil
	case slices.Contains(inParts, e.Site.Kind):
		return fmt.Errorf("no direction can be removed from the site %q; use the site that it writes to", e.Site.Kind)
	case len(e.Remove) != axes.Width() || !allFinite(e.Remove) || vec.Norm(e.Remove) == 0:
		return fmt.Errorf("a direction to remove from %s needs %d finite numbers, not all zero",
			e.Site.Kind, axes.Width())
	}
	return nil
}

func (e Edit) checkUnits(axes Axes) error {
	if e.Only == nil {
		return nil
	}
	named := make([]bool, axes.Units)
	for _, unit := range e.Only {
		if unit < 0 || unit >= axes.Units {
			return bounds.Check("the "+axes.Unit, unit, 0, axes.Units-1)
		}
		if named[unit] {
			return fmt.Errorf("an edit names %s %d twice", axes.Unit, unit)
		}
		named[unit] = true
	}
	return nil
}

// check returns an error unless the source has a vector for each of a range of positions.
func (s Source) check(from, to, width int, earlier []Row) error {
	var first, end int
	switch {
	case s.Vectors == nil && (s.Row < 0 || s.Row >= len(earlier)):
		return fmt.Errorf("row %d copies from row %d; a row can copy only from an earlier one", len(earlier), s.Row)
	case s.Vectors == nil:
		first, end = earlier[s.Row].First(), len(earlier[s.Row].Tokens)
	case len(s.Vectors.shape) < 2 || vec.Size(s.Vectors.shape[1:]) != width:
		return fmt.Errorf("the vectors to copy have shape %v; they must be rows of width %d", s.Vectors.shape, width)
	case s.Vectors.Rows() == 1:
		return nil
	default:
		end = s.Vectors.Rows()
	}
	const what = "the position to copy from"
	if err := bounds.Check(what, from+s.Offset, first, end-1); err != nil {
		return err
	}
	return bounds.Check(what, to-1+s.Offset, first, end-1)
}
