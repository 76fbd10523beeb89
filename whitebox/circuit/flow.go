package circuit

import "math"

// An influence is the share of the target that passes through a node, and the part
// of that which ends in its remainder.
type influence struct{ through, unexplained float64 }

// flow passes the target's share back along the edges, and returns how much reaches the input.
func (g *AttributionGraph) flow() (influences map[string]influence, explained float64) {
	leaving, entering := map[string][]Edge{}, map[string]float64{}
	for _, n := range g.Nodes {
		entering[n.ID] = math.Abs(n.Remainder-n.Constant) + math.SmallestNonzeroFloat64
	}
	for _, edge := range g.Edges {
		leaving[edge.Source] = append(leaving[edge.Source], edge)
		entering[edge.Target] += math.Abs(edge.Weight)
	}
	known := map[string]float64{g.Nodes[0].ID: 1}
	var through func(id string) float64
	through = func(id string) float64 {
		share, ok := known[id]
		if !ok {
			for _, edge := range leaving[id] {
				share += through(edge.Target) * math.Abs(edge.Weight) / entering[edge.Target]
			}
			known[id] = share
		}
		return share
	}
	influences = map[string]influence{}
	for _, n := range g.Nodes {
		share := through(n.ID)
		influences[n.ID] = influence{share, share * (math.Abs(n.Remainder-n.Constant) / entering[n.ID])}
		if n.Kind == EmbeddingNode {
			explained += share
		}
	}
	return influences, explained
}
