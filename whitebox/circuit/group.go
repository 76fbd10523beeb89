package circuit

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/lens"
)

// ShownGroups is how many groups a graph shows, unless its request says otherwise.
const ShownGroups = 12

// A Group is slots at one position and stage of the depth that write alike, and that all help the target or all
// hinder it. Slots that write nothing clear form groups of their own.
type Group struct {
	// ID is made from that of its strongest node, so it lasts while that node does.
	ID string `json:"id"`
	// Reading is its strongest node's own. The nodes' sum is never read: they were chosen for their effect on the
	// target, so their sum would spell the target, whatever that is.
	Reading
	Nodes      []string `json:"nodes"` // ids, the strongest first
	Position   int      `json:"position"`
	FirstLayer int      `json:"first_layer"`
	LastLayer  int      `json:"last_layer"`
	Score      float64  `json:"score"` // the sum of its nodes'
	Held       *Held    `json:"held,omitempty"`
}

// Layers is the group's range of layers, as in "12–17".
func (g Group) Layers() string {
	if g.FirstLayer == g.LastLayer {
		return fmt.Sprint(g.FirstLayer)
	}
	return fmt.Sprintf("%d–%d", g.FirstLayer, g.LastLayer)
}

// spreadOut orders items by the size of their scores, each divided by the root of its rank among those of its place.
// By score alone, half of a graph is in the last layer, where slots write the answer itself.
func spreadOut[T any](items []T, of func(T) (score float64, place [2]int)) []T {
	sizes := make([]float64, len(items))
	places := make([][2]int, len(items))
	for i, item := range items {
		sizes[i], places[i] = of(item)
		sizes[i] = math.Abs(sizes[i])
	}
	larger := func(a, b int) int { return cmp.Compare(sizes[b], sizes[a]) }
	order := vec.Range(len(items))
	slices.SortStableFunc(order, larger)
	ranks := map[[2]int]float64{}
	for _, i := range order {
		ranks[places[i]]++
		sizes[i] /= math.Sqrt(ranks[places[i]])
	}
	slices.SortStableFunc(order, larger)
	ordered := make([]T, len(items))
	for n, i := range order {
		ordered[n] = items[i]
	}
	return ordered
}

// stageOf cuts the depth in five: the last tenth, where the answer is spelt, and four equal parts before it.
func stageOf(layer, layers int) int {
	return min(4*layer/max(layers-(layers+9)/10, 1), 4)
}

// A cluster is a group as it grows.
type cluster struct {
	Group
	stage int
}

// accepts reports whether a node, which clearly writes some words, belongs to the cluster. It must write a word of the
// label, so that the label is true of every member.
func (c *cluster) accepts(n GraphNode, stage int, words lens.Words) bool {
	if c.Position != n.Position || c.stage != stage || c.Score*n.Score < 0 || c.Less != n.Less {
		return false
	}
	return !c.reads() && !n.reads() || slices.ContainsFunc(c.Words, words.Has)
}

func (c *cluster) add(n GraphNode) {
	c.Nodes = append(c.Nodes, n.ID)
	c.Score += n.Score
	c.FirstLayer = min(c.FirstLayer, n.Layer)
	c.LastLayer = max(c.LastLayer, n.Layer)
}

// addGroups lets each slot in turn, from the strongest, join a group or start one. Words are all the clear ones of
// each node.
func (g *AttributionGraph) addGroups(layers int, words []lens.Words) {
	var clusters []*cluster
	for i, n := range g.Nodes {
		if i == 0 || n.Kind != SlotNode {
			continue
		}
		stage := stageOf(n.Layer, layers)
		home := slices.IndexFunc(clusters, func(c *cluster) bool { return c.accepts(n, stage, words[i]) })
		if home < 0 {
			home = len(clusters)
			group := Group{ID: "g" + n.ID, Reading: n.Reading, Position: n.Position, FirstLayer: n.Layer}
			clusters = append(clusters, &cluster{group, stage})
		}
		clusters[home].add(n)
	}
	var readable, unclear []Group
	var allScores, unclearScores float64
	for _, c := range spreadOut(clusters, (*cluster).place) {
		allScores += math.Abs(c.Score)
		if c.reads() {
			readable = append(readable, c.Group)
		} else {
			unclear = append(unclear, c.Group)
			unclearScores += math.Abs(c.Score)
		}
	}
	g.Groups = append(append([]Group{}, readable...), unclear...)
	g.Unclear = unclearScores / cmp.Or(allScores, 1)
}

// place is for [spreadOut]. Groups with no words rank apart, so that they push none that reads further down.
func (c *cluster) place() (score float64, place [2]int) {
	if !c.reads() {
		return c.Score, [2]int{-1 - c.stage, c.Position}
	}
	return c.Score, [2]int{c.stage, c.Position}
}

// leadingGroups are the groups that are shown, in the order of Groups.
func (g *AttributionGraph) leadingGroups() []Group {
	return g.Groups[:min(g.ShownGroups, len(g.Groups))]
}

// Shown returns the groups that tell the story, from the input up.
func (g *AttributionGraph) Shown() []Group {
	return slices.SortedStableFunc(slices.Values(g.leadingGroups()), func(a, b Group) int {
		return cmp.Or(a.FirstLayer+a.LastLayer-b.FirstLayer-b.LastLayer, a.Position-b.Position)
	})
}

// Grouped returns the graph with a node for each of the shown groups in place of the slots, at the middle of its
// layers. An edge's Weight is the sum of the effects between the two, and its Heads are those of the largest.
func (g *AttributionGraph) Grouped() *AttributionGraph {
	grouped := *g
	grouped.Nodes = g.Nodes[:1:1]
	standsFor := map[string]string{} // by a node's id, the id that it is drawn as
	for _, group := range g.leadingGroups() {
		grouped.Nodes = append(grouped.Nodes, GraphNode{
			ID:   group.ID,
			Kind: GroupNode,
			Node: Node{
				Layer:    (group.FirstLayer + group.LastLayer) / 2,
				Position: group.Position,
				Score:    group.Score,
			},
			Token:   g.Tokens[group.Position],
			Reading: group.Reading,
		})
		for _, id := range group.Nodes {
			standsFor[id] = group.ID
		}
	}
	grouped.Nodes = append(grouped.Nodes, g.Nodes[1+len(g.Slots()):]...)
	for _, n := range grouped.Nodes {
		standsFor[n.ID] = n.ID
	}
	grouped.Edges = merged(g.Edges, standsFor)
	return &grouped
}

// merged sums the effects of the edges whose ends are drawn as the same two nodes. The largest sum comes first.
func merged(edges []Edge, standsFor map[string]string) []Edge {
	larger := func(a, b Edge) int { return cmp.Compare(math.Abs(b.Effect), math.Abs(a.Effect)) }
	sums := []Edge{}
	indices := map[[2]string]int{}
	for _, edge := range slices.SortedStableFunc(slices.Values(edges), larger) {
		ends := [2]string{standsFor[edge.Source], standsFor[edge.Target]}
		if ends[0] == "" || ends[1] == "" || ends[0] == ends[1] {
			continue
		}
		if _, known := indices[ends]; !known {
			indices[ends] = len(sums)
			sums = append(sums, Edge{Source: ends[0], Target: ends[1], Heads: edge.Heads})
		}
		sum := &sums[indices[ends]]
		sum.Effect += edge.Effect
		sum.Weight = sum.Effect
	}
	slices.SortStableFunc(sums, larger)
	return sums
}
