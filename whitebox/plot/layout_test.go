package plot_test

import (
	"slices"
	"testing"

	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/whitebox/plot"
)

func TestACrowdedCellBreaksIntoLinesThatFit(t *testing.T) {
	nodes := slices.Repeat([]circuit.GraphNode{{Node: circuit.Node{Layer: 5, Position: 1}}}, 4)
	nodes = append(nodes, circuit.GraphNode{Node: circuit.Node{Layer: -1}})
	l := plot.LayOut(nodes, plot.Room{Nodes: []float64{2, 2, 2, 2, 1}, Columns: []float64{1, 1}, Width: 5})
	places := []plot.Place{{2, 1, 2}, {4, 1, 2}, {2, 2, 2}, {4, 2, 2}, {0.5, 0, 1}}
	if !slices.Equal(l.Places, places) || l.Width != 5 {
		t.Errorf("the places are %v in a width of %g, want %v", l.Places, l.Width, places)
	}
	if want := []plot.Band{{-1, 0, 1}, {5, 1, 2}}; !slices.Equal(l.Bands, want) {
		t.Errorf("the bands are %v, want %v", l.Bands, want)
	}
}
