package plot

import (
	gonum "gonum.org/v1/plot"

	"github.com/yatbox/yatbox/whitebox/direction"
)

// Direction draws each layer's accuracy beside its control and, if layers were tried for steering, their effect and cost.
func Direction(found *direction.Found) *Figure {
	add := func(s *Series, layer int, y float64) { s.X, s.Y = append(s.X, float64(layer)), append(s.Y, y) }
	read := []Series{{Name: "held-out examples"}, {Name: "control: shuffled labels"}}
	if found.TestAccuracy != nil {
		read = append(read, Series{Name: "test examples"})
	}
	for _, r := range found.Layers {
		add(&read[0], r.Layer, r.Accuracy)
		if add(&read[1], r.Layer, r.Control); r.TestAccuracy != nil {
			add(&read[2], r.Layer, *r.TestAccuracy)
		}
	}
	f := Lines(Axes{Title: "Where can it be read?", X: "layer", Y: "the probe's accuracy"}, read...).Mark(float64(found.Layer), "chosen")
	f.panels[0].Y.Tick.Marker = gonum.TickerFunc(func(low, _ float64) []gonum.Tick { return roundTicks{}.Ticks(low, 1) })
	if found.Trials == nil {
		return f
	}
	steered := []Series{{Name: "effect on the examples"}, {Name: "cost on ordinary text"}}
	for _, t := range found.Trials {
		add(&steered[0], t.Layer, t.Effect)
		add(&steered[1], t.Layer, t.Cost)
	}
	written := Lines(Axes{Title: "Where can it be written?", X: "layer", Y: "nats per token, at strength 1"}, steered...)
	written.panels[0].Y.Min = min(written.panels[0].Y.Min, 0)
	return Row(f, written.Mark(float64(found.Direction.Layer), "chosen"))
}
