package plot

import (
	"fmt"

	"github.com/yatbox/yatbox/whitebox"
)

// Keys draws a layer's keys among its inputs.
func Keys(title string, m *whitebox.KeyMap) *Figure {
	series := func(name string, points [][2]float64) Series {
		s := Series{Name: name}
		for _, point := range points {
			s.add(point[0], point[1])
		}
		return s
	}
	axes := Axes{
		Title: title,
		X:     fmt.Sprintf("first component (the two hold %.0f%% of the variance)", 100*m.Variance),
		Y:     "second component",
	}
	return Scatter(axes, series("inputs", m.Inputs), series("keys", m.Keys))
}
