package plot

import (
	"fmt"
	"strconv"

	"github.com/yatbox/yatbox/whitebox/circuit"
)

// Patching maps what restoring each part does, with a column for each layer.
func Patching(p *circuit.Patching) *Figure {
	var grid Grid
	for _, e := range p.Effects {
		if e.Index == 0 {
			grid.Columns = append(grid.Columns, strconv.Itoa(e.Layer))
		}
		if e.Index == len(grid.Rows) {
			name := fmt.Sprintf("head %d", e.Index)
			if p.Over != circuit.Heads {
				name = fmt.Sprintf("%q %d", p.Tokens[e.Index].Token, e.Index)
			}
			grid.Rows = append(grid.Rows, name)
			layers := p.Effects[len(p.Effects)-1].Layer + 1
			grid.Values = append(grid.Values, make([]float64, layers)) // A layer that lacks this head keeps a 0.
		}
		grid.Values[e.Index][e.Layer] = e.Effect
	}
	part := map[circuit.Over]string{
		circuit.Heads:    "one head",
		circuit.FFNs:     "one FFN",
		circuit.Residual: "the stream",
	}[p.Over]
	if p.Position != nil {
		part += fmt.Sprintf(" at position %d", *p.Position)
	}
	if len(p.Receivers) > 0 {
		part += ", for the receivers alone"
	}
	return Heatmap(Axes{Title: "Restoring " + part, X: "layer; share of the gap that closes"}, grid)
}

// Circuit shows faithfulness and completeness against size, for each circuit and for the first one's random sets.
func Circuit(first *circuit.Circuit, more ...*circuit.Circuit) *Figure {
	var kept, removed []Series
	add := func(name string, c *circuit.Circuit, figures func(circuit.Point) (faithfulness, completeness float64)) {
		faithful, complete := Series{Name: name}, Series{Name: name}
		for _, point := range c.Curve {
			f, c := figures(point)
			faithful.add(float64(point.Size), f)
			complete.add(float64(point.Size), c)
		}
		kept = append(kept, faithful)
		removed = append(removed, complete)
	}
	ofBest := func(p circuit.Point) (float64, float64) { return p.Faithfulness, p.Completeness }
	for _, c := range append([]*circuit.Circuit{first}, more...) {
		add("best by "+string(c.Method), c, ofBest)
	}
	add("random", first, func(p circuit.Point) (float64, float64) { return p.RandomFaithfulness, p.RandomCompleteness })
	axes := Axes{
		Title: "Faithfulness: only these kept",
		X:     "nodes",
		Y:     "share of the logit difference",
		LogX:  len(first.Curve) > 1,
	}
	faithfulness := Lines(axes, kept...)
	axes.Title = "Completeness: only these removed"
	return Row(faithfulness, Lines(axes, removed...))
}
