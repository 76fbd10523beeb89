package circuit

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/yatbox/yatbox/yat/nn"
)

// feature is the number that a node has within its layer and position.
func (n GraphNode) feature() int {
	if n.Kind == SlotNode {
		return n.Slot
	}
	return int(n.TokenID)
}

func (n GraphNode) layerName() string {
	if n.Kind == EmbeddingNode {
		return "E"
	}
	return strconv.Itoa(n.Layer)
}

func (n GraphNode) id(feature int) string {
	return fmt.Sprintf("%s_%d_%d", n.layerName(), feature, n.Position)
}

type fileNode struct {
	ID          string   `json:"node_id"`
	Feature     int      `json:"feature"`
	Layer       string   `json:"layer"`
	Position    int      `json:"ctx_idx"`
	Type        string   `json:"feature_type"`
	ViewerID    string   `json:"jsNodeId"`
	Label       string   `json:"clerp"`
	Activation  *float64 `json:"activation,omitempty"`
	Influence   float64  `json:"influence"`
	Probability float64  `json:"token_prob"`
	Target      bool     `json:"is_target_logit"`
}

type fileLink struct {
	Source string  `json:"source"`
	Target string  `json:"target"`
	Weight float64 `json:"weight"`
}

var featureTypes = map[Kind]string{EmbeddingNode: "embedding", SlotNode: "cross layer transcoder", LogitNode: "logit"}

func (n GraphNode) inFile(feature int, kind, label string, share float64) fileNode {
	return fileNode{
		ID: n.id(feature), Feature: feature, Layer: n.layerName(), Position: n.Position, Type: kind,
		ViewerID: fmt.Sprintf("%s_%d-%d", n.layerName(), feature, n.Position), Label: label, Influence: share,
	}
}

// Neuronpedia returns the graph file that Neuronpedia and circuit-tracer's viewer
// read. Slots are given as transcoder features, and each remainder as an error node.
func (g *AttributionGraph) Neuronpedia(modelName string) ([]byte, error) {
	const pastSlots = nn.MaxMemories * nn.MaxSlots // Remainders are numbered from here.
	influences, _ := g.flow()
	var nodes []fileNode
	var links []fileLink
	for _, edge := range g.Edges {
		links = append(links, fileLink{edge.Source, edge.Target, edge.Weight})
	}
	for _, n := range g.Nodes {
		node, beside, number := n.inFile(n.feature(), featureTypes[n.Kind], n.Label(), influences[n.ID].through), n, pastSlots+1+n.Slot
		switch n.Kind {
		case EmbeddingNode:
			nodes = append(nodes, node)
			continue
		case LogitNode:
			node.Label = fmt.Sprintf("Output %q (p=%.3f)", n.Token.Token, g.Probability)
			node.Probability, node.Target = g.Probability, true
			beside.Layer, number = n.Layer-1, pastSlots
		case SlotNode:
			node.Label = "writes " + n.Writes[:min(3, len(n.Writes))].String()
		}
		node.Activation = &n.Activation
		remainder := beside.inFile(number, "mlp reconstruction error", "remainder of "+n.Label(), influences[n.ID].unexplained)
		nodes, links = append(nodes, node, remainder), append(links, fileLink{remainder.ID, n.ID, n.Remainder})
	}
	accumulate(nodes[1:])
	nodes[0].Influence = 0

	tokens := make([]string, len(g.Tokens))
	for i, token := range g.Tokens {
		tokens[i] = token.Token
	}
	digest := sha256.Sum256(fmt.Appendln(nil, modelName, g.Prompt, g.Subject(), len(g.Nodes), g.Method))
	return json.Marshal(map[string]any{
		"metadata": map[string]any{"slug": fmt.Sprintf("yatbox-%x", digest[:6]), "scan": modelName, "prompt": g.Prompt, "prompt_tokens": tokens},
		"qParams":  struct{}{}, "nodes": nodes, "links": links,
	})
}

// accumulate sorts nodes by influence, and turns each one's into the share that it
// has with those before it. A viewer prunes by that.
func accumulate(nodes []fileNode) {
	slices.SortStableFunc(nodes, func(a, b fileNode) int { return cmp.Compare(b.Influence, a.Influence) })
	sum := 0.0
	for i := range nodes {
		sum += nodes[i].Influence
		nodes[i].Influence = sum
	}
	for i := range nodes {
		nodes[i].Influence /= cmp.Or(sum, 1)
	}
}
