package circuit

import (
	"cmp"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// ShownGroups is how many groups a graph shows at first.
const ShownGroups = 12

// A Group is slots at one position and stage of the depth that write alike, and all help the target or all hinder it.
type Group struct {
	// ID is made from that of its strongest node, so it lasts while that node does.
	ID string `json:"id"`
	Reading
	Nodes      []string `json:"nodes"` // ids, the strongest first
	Position   int      `json:"position"`
	FirstLayer int      `json:"first_layer"`
	LastLayer  int      `json:"last_layer"`
	Score      float64  `json:"score"` // the sum of its nodes'
	Held       *Held    `json:"held,omitempty"`
}

// Held is what [Check.Before] becomes in real runs with nodes held at their means.
type Held struct {
	After float64 `json:"after"` // with the group's
	// Random is the mean of a few runs, each with as many of the graph's other nodes.
	Random float64 `json:"random"`
}

// spreadOut orders items by the size of their scores, each divided by the root of its rank among those of its place.
// By score alone, half of a graph is in the last layer, where slots write the answer itself.
func spreadOut[T any](items []T, of func(T) (score float64, place [2]int)) []T {
	sizes, places, ranks := make([]float64, len(items)), make([][2]int, len(items)), map[[2]int]float64{}
	for i, item := range items {
		sizes[i], places[i] = of(item)
		sizes[i] = math.Abs(sizes[i])
	}
	order, larger := vec.Range(len(items)), func(a, b int) int { return cmp.Compare(sizes[b], sizes[a]) }
	slices.SortStableFunc(order, larger)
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
	// scores sums its nodes' readings, each weighted by its own score, and variance is what that sum's would be by chance.
	scores   []float32
	variance float64
	// fired is the part of Score from nodes that fire, and clear says that the first writes something clear.
	fired float64
	clear bool
}

func (c *cluster) add(n *GraphNode, scores []float32, unit float64) {
	c.Nodes, c.Score, c.variance = append(c.Nodes, n.ID), c.Score+n.Score, c.variance+n.Score*n.Score
	c.FirstLayer, c.LastLayer = min(c.FirstLayer, n.Layer), max(c.LastLayer, n.Layer)
	if vec.AddScaled(c.scores, math.Abs(n.Score)/unit, scores); n.fired() {
		c.fired += n.Score
	}
}

// homeOf returns the cluster whose writing is most like a node's, if any is alike. Nodes that write nothing clear keep to themselves.
func homeOf(n *GraphNode, stage int, scores []float32, clusters []*cluster) (home *cluster) {
	best := 0.2 // the least cosine
	for _, c := range clusters {
		if c.Position != n.Position || c.stage != stage || c.Score*n.Score < 0 {
			continue
		}
		if !c.clear && n.Words == nil {
			return c
		} else if !c.clear || n.Words == nil {
			continue
		}
		if cosine := vec.Cosine(c.scores, scores); cosine > best {
			home, best = c, cosine
		}
	}
	return home
}

// addGroups labels the nodes. Each in turn then joins a group, or starts one.
func (g *AttributionGraph) addGroups(model *yat.Model, scores [][]float32) {
	var clusters []*cluster
	for i := range g.Nodes {
		n := &g.Nodes[i]
		if n.Text = (lens.Words{}).With(n.Token.Token).String(); n.Kind != SlotNode {
			continue
		}
		stage, unit := stageOf(n.Layer, model.Config().Layers), g.Lens.Unit(scores[i])
		if n.Writes, n.Reading = lens.Rank(model, scores[i], 5), g.reading(model, n.Position, n.fired(), scores[i], unit); i == 0 {
			continue
		}
		home := homeOf(n, stage, scores[i], clusters)
		if home == nil {
			home = &cluster{ID: "g" + n.ID, Position: n.Position, FirstLayer: n.Layer, stage: stage, scores: make([]float32, len(scores[i])), clear: n.Words != nil}
			clusters = append(clusters, home)
		}
		home.add(n, scores[i], unit)
	}
	for _, c := range clusters {
		unit := math.Sqrt(c.variance)
		if !c.clear { // Its nodes were chosen for their effect, so their sum stands out a little by chance.
			unit *= 1.15
		}
		c.Reading = g.reading(model, c.Position, c.fired/c.Score > 0.5, c.scores, unit)
	}
	g.Groups = []Group{}
	for _, c := range spreadOut(clusters, (*cluster).interest) {
		g.Groups = append(g.Groups, c.Group)
	}
}

// interest prefers a group that can be read to a stronger one that can't.
func (c *cluster) interest() (score float64, place [2]int) {
	if score = c.Score; c.Words == nil || c.Fires == nil {
		score /= 5
	}
	return score, [2]int{c.stage, c.Position}
}
