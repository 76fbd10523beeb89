package plot

import "github.com/yatbox/yatbox/whitebox/direction"

// Direction draws each layer's accuracy beside its control.
// If layers were tried for steering, it also draws their effect and cost.
func Direction(found *direction.Found) *Figure {
	read := []Series{{Name: "held-out examples"}, {Name: "control: shuffled labels"}}
	if found.TestAccuracy != nil {
		read = append(read, Series{Name: "test examples"})
	}
	for _, r := range found.Layers {
		read[0].add(float64(r.Layer), r.Accuracy)
		read[1].add(float64(r.Layer), r.Control)
		if r.TestAccuracy != nil {
			read[2].add(float64(r.Layer), *r.TestAccuracy)
		}
	}
	f := Lines(Axes{Title: "Where can it be read?", X: "layer", Y: "the probe's accuracy"}, read...)
	f.Mark(float64(found.Layer), "chosen")
	f.panels[0].Y.Tick.Marker = ticksUpToOne{}
	if found.Trials == nil {
		return f
	}
	steered := []Series{{Name: "effect on the examples"}, {Name: "cost on ordinary text"}}
	for _, t := range found.Trials {
		steered[0].add(float64(t.Layer), t.Effect)
		steered[1].add(float64(t.Layer), t.Cost)
	}
	axes := Axes{Title: "Where can it be written?", X: "layer", Y: "nats per token, at strength 1"}
	written := Lines(axes, steered...)
	written.panels[0].Y.Min = min(written.panels[0].Y.Min, 0)
	return Row(f, written.Mark(float64(found.Direction.Layer), "chosen"))
}
