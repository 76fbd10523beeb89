package verbs

import (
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
}

// laidOut leaves room for the tokens, and for what the strongest slots write.
func laidOut(model *yat.Model, g *circuit.AttributionGraph) (*drawnGraph, error) {
	const labelled, longest, margin, across = 30, 10, 2, 110
	letters := func(token string) float64 { // An escape or a wide character takes more than one.
		shown := strconv.Quote(token)
		return margin + min(float64(len(shown)+utf8.RuneCountInString(shown)-3)/2, longest)
	}
	memories, err := whitebox.Memories(model)
	d, room := &drawnGraph{AttributionGraph: g}, plot.Room{Width: across}
	for _, token := range g.Tokens {
		room.Columns = append(room.Columns, letters(token.Token))
	}
	for rank, n := range g.Nodes {
		width := margin + 0.5
		switch {
		case n.Kind == circuit.LogitNode && g.VersusID != nil:
			width = letters(g.Token.Token) + 1 + letters(g.Versus)
		case n.Kind != circuit.SlotNode:
			width = letters(n.Token.Token)
		case rank <= labelled:
			width = letters(n.Writes[0].Token)
		}
		if room.Nodes = append(room.Nodes, width); memories.Holder(n.Layer, n.Slot) != nil {
			d.Taught = append(d.Taught, n.ID)
		}
	}
	d.Layout = plot.LayOut(g.Nodes, room)
	return d, err
}
