package circuit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/yat"
)

func (g *AttributionGraph) leadingGroups() []Group { return g.Groups[:min(ShownGroups, len(g.Groups))] }

// Shown returns the groups that tell the story, from the input up.
func (g *AttributionGraph) Shown() []Group {
	return slices.SortedStableFunc(slices.Values(g.leadingGroups()), func(a, b Group) int {
		return cmp.Or(a.FirstLayer+a.LastLayer-b.FirstLayer-b.LastLayer, a.Position-b.Position)
	})
}

// Grouped returns the graph with a node for each of the shown groups in place of the slots, at the middle of its
// layers. An edge's Weight is the sum of the effects between the two, and its Heads are those of the largest.
func (g *AttributionGraph) Grouped() *AttributionGraph {
	grouped, within := *g, map[string]string{}
	grouped.Nodes, grouped.Edges = g.Nodes[:1:1], []Edge{}
	for _, group := range g.leadingGroups() {
		node := Node{Layer: (group.FirstLayer + group.LastLayer) / 2, Position: group.Position, Score: group.Score}
		grouped.Nodes = append(grouped.Nodes, GraphNode{ID: group.ID, Kind: GroupNode, Node: node, Token: g.Tokens[group.Position], Reading: group.Reading})
		for _, id := range group.Nodes {
			within[id] = group.ID
		}
	}
	grouped.Nodes = append(grouped.Nodes, g.Nodes[1+len(g.Slots()):]...)
	for _, n := range grouped.Nodes {
		within[n.ID] = n.ID
	}
	larger := func(a, b Edge) int { return cmp.Compare(math.Abs(b.Effect), math.Abs(a.Effect)) }
	merged := map[[2]string]int{}
	for _, edge := range slices.SortedStableFunc(slices.Values(g.Edges), larger) {
		ends := [2]string{within[edge.Source], within[edge.Target]}
		if ends[0] == "" || ends[1] == "" || ends[0] == ends[1] {
			continue
		} else if _, known := merged[ends]; !known {
			merged[ends], grouped.Edges = len(grouped.Edges), append(grouped.Edges, Edge{Source: ends[0], Target: ends[1], Heads: edge.Heads})
		}
		sum := &grouped.Edges[merged[ends]]
		sum.Effect += edge.Effect
		sum.Weight = sum.Effect
	}
	slices.SortStableFunc(grouped.Edges, larger)
	return &grouped
}

func (g *AttributionGraph) holdGroups(ctx context.Context, run *promptRun) error {
	const draws = 8
	rng, shown := rand.New(rand.NewPCG(0, 0)), g.leadingGroups()
	var rows []yat.Row
	for _, group := range shown {
		var own []Node
		for _, id := range group.Nodes {
			own = append(own, g.Node(id).Node)
		}
		rows = append(rows, yat.Row{Tokens: run.tokens, Edits: run.holding(own)})
		others := slices.DeleteFunc(g.Slots(), func(n Node) bool { return slices.Contains(own, n) })
		for range draws {
			rng.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
			rows = append(rows, yat.Row{Tokens: run.tokens, Edits: run.holding(others[:min(len(own), len(others))])})
		}
	}
	if rows == nil {
		return nil
	}
	measured, err := run.measure(ctx, rows)
	for i := 0; i < len(shown) && err == nil; i++ {
		own := measured[i*(1+draws):][:1+draws]
		shown[i].Held = &Held{own[0], stat.Mean(own[1:], nil)}
	}
	return err
}

// Layers is the group's range of layers, as in "12–17".
func (g Group) Layers() string {
	if g.FirstLayer == g.LastLayer {
		return fmt.Sprint(g.FirstLayer)
	}
	return fmt.Sprintf("%d–%d", g.FirstLayer, g.LastLayer)
}
