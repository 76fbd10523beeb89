package plot

import "github.com/yatbox/yatbox/whitebox/lens"

// Lenses draws how well each lens agrees with the truth, layer by layer.
func Lenses(c *lens.Comparison) *Figure {
	series := []Series{{Name: "jacobian"}, {Name: "exact"}, {Name: "control: another slot's effect"}}
	for _, a := range c.Layers {
		for i, cosine := range []float64{a.Jacobian, a.Exact, a.Control} {
			series[i].add(float64(a.Layer), cosine)
		}
	}
	axes := Axes{Title: "Does the lens say what a slot really does?", X: "layer", Y: "mean cosine with the real effect"}
	f := Lines(axes, series...)
	y := &f.panels[0].Y
	y.Min = min(y.Min, 0)
	y.Tick.Marker = ticksUpToOne{}
	return f
}
