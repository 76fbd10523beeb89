package plot

import (
	gonum "gonum.org/v1/plot"

	"github.com/yatbox/yatbox/whitebox/lens"
)

// Lenses draws how well each lens agrees with the truth, layer by layer.
func Lenses(c *lens.Comparison) *Figure {
	series := []Series{{Name: "jacobian"}, {Name: "exact"}, {Name: "control: another slot's effect"}}
	for _, a := range c.Layers {
		for i, cosine := range []float64{a.Jacobian, a.Exact, a.Control} {
			series[i].X, series[i].Y = append(series[i].X, float64(a.Layer)), append(series[i].Y, cosine)
		}
	}
	f := Lines(Axes{Title: "Does the lens say what a slot really does?", X: "layer", Y: "mean cosine with the real effect"}, series...)
	y := &f.panels[0].Y
	y.Min, y.Tick.Marker = min(y.Min, 0), gonum.TickerFunc(func(low, _ float64) []gonum.Tick { return roundTicks{}.Ticks(low, 1) })
	return f
}
