package circuit

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/yatbox/yatbox/data/textfile"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/yat/nn"
)

// feature is the number that a node has within its layer and position.
func (n GraphNode) feature() int {
	switch n.Kind {
	case SlotNode:
		return n.Slot
	case ErrorNode:
		return -1
	case SkipNode:
		return -2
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

const errorType = "mlp reconstruction error"

var featureTypes = map[Kind]string{
	EmbeddingNode: "embedding",
	SlotNode:      "cross layer transcoder",
	LogitNode:     "logit",
	SkipNode:      errorType,
	ErrorNode:     errorType,
}

// paired is one number for a layer and a slot, by Cantor's rule. The viewer keeps labels and examples under it.
func paired(layer, slot int) int { return (layer+slot)*(layer+slot+1)/2 + slot }

func (n GraphNode) inFile(feature int, kind, label string, share float64) fileNode {
	return fileNode{
		ID: n.id(feature), Feature: feature, Layer: n.layerName(), Position: n.Position, Type: kind,
		ViewerID: fmt.Sprintf("%s_%d-%d", n.layerName(), feature, n.Position), Label: label, Influence: share,
	}
}

// Neuronpedia returns the graph file that Neuronpedia reads. Slots are given as transcoder features, and each
// remainder as an error node. The scan is the model's id there, so a hyphen replaces whatever an id can't hold.
func (g *AttributionGraph) Neuronpedia(scan string) ([]byte, error) {
	id := strings.Trim(notInID.ReplaceAllString(scan, "-"), "-.")
	return json.Marshal(g.inFile(cmp.Or(id, "model")))
}

var notInID = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// ViewerIndex is the file that lists the graphs in a folder of circuit-tracer's viewer.
const ViewerIndex = "graph-metadata.json"

// AddToViewer adds the file of [AttributionGraph.Neuronpedia] to a folder, new or not, for
// `circuit-tracer start-server --graph_file_dir`. It returns the file's path, and replaces no other graph.
func (g *AttributionGraph) AddToViewer(dir, scan string) (path string, err error) {
	file, indexPath := g.inFile(scan), filepath.Join(dir, ViewerIndex)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	release, err := outfile.Claim(indexPath, true)
	if err != nil {
		return "", err
	}
	defer release()
	index := map[string][]map[string]any{}
	if err := textfile.ReadJSON(indexPath, &index); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%w; choose another folder", err)
	}
	others := slices.DeleteFunc(index["graphs"], func(listed map[string]any) bool {
		return listed["slug"] == file.Metadata["slug"]
	})
	path = filepath.Join(dir, fmt.Sprint(file.Metadata["slug"], ".json"))
	// A file of that name is this graph, perhaps with pins and labels that the viewer has saved.
	if _, err := os.Stat(path); err != nil {
		if err := writeJSON(path, file); err != nil {
			return "", err
		}
	}
	// The viewer opens the first.
	return path, writeJSON(indexPath, map[string]any{"graphs": slices.Insert(others, 0, file.Metadata)})
}

func writeJSON(path string, value any) error {
	return outfile.WriteWith(path, func(file *os.File) error { return json.NewEncoder(file).Encode(value) })
}

type graphFile struct {
	Metadata map[string]any `json:"metadata"`
	View     map[string]any `json:"qParams"`
	Nodes    []fileNode     `json:"nodes"`
	Links    []fileLink     `json:"links"`
}

func (g *AttributionGraph) inFile(scan string) graphFile {
	const pastSlots = nn.MaxMemories * nn.MaxSlots // Remainders are numbered from here.
	influences, _ := g.flow()
	var nodes []fileNode
	var links []fileLink
	for _, edge := range g.Edges {
		links = append(links, fileLink{edge.Source, edge.Target, edge.Weight})
	}
	for _, n := range g.Nodes {
		node := n.inFile(n.feature(), featureTypes[n.Kind], n.Label(), influences[n.ID].through)
		beside, number := n, pastSlots+1+n.Slot // the place and the number of its remainder
		switch n.Kind {
		case EmbeddingNode, SkipNode, ErrorNode:
			nodes = append(nodes, node)
			continue
		case LogitNode:
			node.Label = fmt.Sprintf("Output %q (p=%.3f)", n.Token.Token, g.Probability)
			node.Probability, node.Target = g.Probability, true
			beside.Layer, number = n.Layer-1, pastSlots
		case SlotNode:
			node.Feature, node.Label = paired(n.Layer, n.Slot), n.Text
		}
		node.Activation = &n.Activation
		remainder := beside.inFile(number, errorType, "remainder of "+n.Label(), influences[n.ID].unexplained)
		nodes, links = append(nodes, node, remainder), append(links, fileLink{remainder.ID, n.ID, n.Remainder})
	}
	accumulate(nodes[1:])
	nodes[0].Influence = 0

	tokens := make([]string, len(g.Tokens))
	for i, token := range g.Tokens {
		tokens[i] = token.Token
	}
	digest := sha256.Sum256(fmt.Appendln(nil, scan, g.Prompt, links))
	metadata := map[string]any{
		"slug": fmt.Sprintf("yatbox-%x", digest[:6]), "scan": scan, "transcoder_list": []string{}, "schema_version": 1,
		"prompt": g.Prompt, "prompt_tokens": tokens, "node_threshold": 1, // The end of the viewer's slider: no pruning.
	}
	pinned, supernodes := []string{g.Nodes[0].ID}, [][]string{}
	for _, group := range g.Shown() {
		pinned = append(pinned, group.Nodes...)
		supernodes = append(supernodes, append([]string{group.Text}, group.Nodes...))
	}
	view := map[string]any{
		"pinnedIds":  pinned,
		"supernodes": supernodes,
		"linkType":   "both",
		"clickedId":  g.Nodes[0].ID,
		"sg_pos":     "",
	}
	return graphFile{metadata, view, nodes, links}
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
