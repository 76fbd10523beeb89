package verbs

import (
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/whitebox/plot"
	"github.com/yatbox/yatbox/yat"
)

// A drawnGraph is a graph with what the page needs to draw it.
type drawnGraph struct {
	*circuit.AttributionGraph
	// Layout measures in letters. A node with no room for one is a dot.
	Layout plot.Layout `json:"layout"`
	// Taught has the ids of the nodes that hold a memory.
	Taught []string `json:"taught,omitempty"`
	// Story is the same for [circuit.AttributionGraph.Grouped].
	Story struct {
		Nodes  []circuit.GraphNode `json:"nodes"`
		Edges  []circuit.Edge      `json:"edges"`
		Layout plot.Layout         `json:"layout"`
	} `json:"story"`
}

func drawn(model *yat.Model, g *circuit.AttributionGraph) (*drawnGraph, error) {
	memories, err := whitebox.Memories(model)
	d, grouped := &drawnGraph{AttributionGraph: g, Layout: laidOut(g)}, g.Grouped()
	d.Story.Nodes, d.Story.Edges, d.Story.Layout = grouped.Nodes, grouped.Edges, laidOut(grouped)
	for _, n := range g.Nodes {
		if memories.Holder(n.Layer, n.Slot) != nil {
			d.Taught = append(d.Taught, n.ID)
		}
	}
	return d, err
}

// laidOut leaves room for the tokens, for what groups write, and for the first word of the strongest slots.
func laidOut(g *circuit.AttributionGraph) plot.Layout {
	const labelled, longest, longestGroup, roomForName, margin, across = 30, 10, 26, 14, 2, 110
	letters := func(token string, most float64) float64 { // An escape or a wide character takes more than one.
		shown := strconv.Quote(token)
		return margin + min(float64(len(shown)+utf8.RuneCountInString(shown)-3)/2, most)
	}
	room := plot.Room{Width: across}
	room.Columns = make([]float64, g.Past) // The past has no nodes, and takes no room.
	for _, token := range g.Tokens[g.Past:] {
		room.Columns = append(room.Columns, letters(token.Token, longest))
	}
	for rank, n := range g.Nodes {
		width := margin + 0.5
		switch {
		case n.Kind == circuit.GroupNode:
			words := len(n.Words) // The page shows only whole words.
			for words > 1 && letters(n.Written(words), math.Inf(1)) > margin+longestGroup {
				words--
			}
			width = max(letters(n.Written(words), longestGroup), roomForName)
		case n.Kind == circuit.LogitNode && g.VersusID != nil:
			width = letters(g.Token.Token, longest) + 1 + letters(g.Versus, longest)
		case n.Kind == circuit.LogitNode:
			width = letters(n.Token.Token, longestGroup)
		case n.Kind == circuit.SkipNode || n.Kind == circuit.ErrorNode:
			width = letters(string(n.Kind), longest)
		case n.Kind != circuit.SlotNode:
			width = letters(n.Token.Token, longest)
		case rank == 0:
			width = letters(fmt.Sprint(n.Layer, ":", n.Slot), longest)
		case rank <= labelled && n.Words != nil:
			width = letters(n.Written(1), longest)
		}
		room.Nodes = append(room.Nodes, width)
	}
	return plot.LayOut(g.Nodes, room)
}
