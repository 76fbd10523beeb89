package plot

import "github.com/yatbox/yatbox/whitebox/diff"

// Difference draws how much of a gap comes from each layer's slots and from its heads.
func Difference(d *diff.Difference) *Figure {
	slots, heads := Series{Name: "slots"}, Series{Name: "heads"}
	for _, l := range d.Layers {
		slots.add(float64(l.Layer), l.Slots)
		heads.add(float64(l.Layer), l.Heads)
	}
	return Lines(Axes{Title: "Where the gap comes from", X: "layer", Y: "log-odds"}, slots, heads)
}
