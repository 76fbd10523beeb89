package plot

import (
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
)

// A Field gives a value for each of some points of the plane.
type Field func(points ...[]float32) []float32

const fieldSteps = 81

func fieldPlace(step int, extent float64) float64 {
	return extent * (2*float64(step)/(fieldSteps-1) - 1)
}

// Plane shades a field over the square from −extent to extent.
func Plane(axes Axes, extent float64, field Field) *Figure {
	var points [][]float32
	for i := range fieldSteps * fieldSteps {
		x := fieldPlace(i%fieldSteps, extent)
		y := -fieldPlace(i/fieldSteps, extent)
		points = append(points, []float32{float32(x), float32(y)})
	}
	values := vec.Convert[float64](field(points...))
	return Heatmap(axes, Grid{Values: slices.Collect(slices.Chunk(values, fieldSteps)), Extent: extent})
}

// Cut is a field along the line t·(x, y), for t from −extent to extent.
func Cut(name string, x, y, extent float64, field Field) Series {
	cut := Series{Name: name}
	var points [][]float32
	for step := range fieldSteps {
		t := fieldPlace(step, extent)
		cut.X = append(cut.X, t)
		points = append(points, []float32{float32(t * x), float32(t * y)})
	}
	cut.Y = vec.Convert[float64](field(points...))
	return cut
}
