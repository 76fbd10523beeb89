package plot

import (
	"maps"
	"slices"

	"github.com/yatbox/yatbox/whitebox/circuit"
)

// A Layout places a graph's nodes in a column for each position and a band for each layer that has any.
// Horizontal measures are in the units of its [Room]. Vertical ones count lines of nodes, upwards from the input.
type Layout struct {
	Places  []Place `json:"places"`  // of each node
	Columns []Place `json:"columns"` // of each position's token
	Bands   []Band  `json:"bands"`
	Width   float64 `json:"width"`
	Lines   int     `json:"lines"`
}

// A Place is where a node's centre is, and how wide it may be.
type Place struct {
	X     float64 `json:"x"`
	Line  int     `json:"line"`
	Width float64 `json:"width"`
}

// A Band is the lines of one layer, from the First.
type Band struct {
	Layer int `json:"layer"`
	First int `json:"first"`
	Lines int `json:"lines"`
}

// Room gives the width of each node, the least width of each position's column, and the total width to fill.
type Room struct {
	Nodes, Columns []float64
	Width          float64
}

// LayOut breaks crowded cells into as few lines as let the graph fit, so the busiest positions
// get the most room. A long prompt makes it wider than the room.
func LayOut(nodes []circuit.GraphNode, room Room) Layout {
	l := Layout{Places: make([]Place, len(nodes))}
	cells := map[int][][]int{} // by layer, then position
	least := slices.Clone(room.Columns)
	unbroken := make([]float64, len(room.Columns))
	for i, n := range nodes {
		if cells[n.Layer] == nil {
			cells[n.Layer] = make([][]int, len(least))
		}
		cell := &cells[n.Layer][n.Position]
		*cell = append(*cell, i)
		least[n.Position] = max(least[n.Position], room.Nodes[i])
		unbroken[n.Position] = max(unbroken[n.Position], room.across(*cell))
	}
	const mostLines = 6
	widths := make([]float64, len(least))
	needed := room.Width + 1
	for lines := 1.0; lines <= mostLines && needed > room.Width; lines += 0.25 {
		needed = 0
		for position := range widths {
			widths[position] = max(least[position], unbroken[position]/lines)
			needed += widths[position]
		}
	}
	for _, width := range widths {
		width *= max(room.Width/needed, 1)
		l.Columns = append(l.Columns, Place{X: l.Width + width/2, Width: width})
		l.Width += width
	}
	for _, layer := range slices.Sorted(maps.Keys(cells)) {
		band := Band{Layer: layer, First: l.Lines}
		for position, cell := range cells[layer] {
			band.Lines = max(band.Lines, l.fill(cell, l.Columns[position], room))
		}
		l.Bands = append(l.Bands, band)
		l.Lines += band.Lines
	}
	return l
}

// fill centres a cell's nodes on as many new lines as they need.
func (l *Layout) fill(cell []int, column Place, room Room) (lines int) {
	for ; len(cell) > 0; lines++ {
		count := 1
		for count < len(cell) && room.across(cell[:count+1]) <= column.Width {
			count++
		}
		left := column.X - room.across(cell[:count])/2
		for _, i := range cell[:count] {
			l.Places[i] = Place{left + room.Nodes[i]/2, l.Lines + lines, room.Nodes[i]}
			left += room.Nodes[i]
		}
		cell = cell[count:]
	}
	return lines
}

func (r Room) across(nodes []int) (width float64) {
	for _, i := range nodes {
		width += r.Nodes[i]
	}
	return width
}
