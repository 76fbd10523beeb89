package circuit

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data/textfile"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestTheGraphFileIsNeuronpedias(t *testing.T) {
	model := TinyGPT2()
	g := Must(Graph(t.Context(), model, GraphRequest{Prompt: prompt, Nodes: 20, Means: madeUpMeans(model)}))
	var file struct {
		Metadata, QParams map[string]any
		Nodes             []map[string]any
		Links             []fileLink
	}
	Must(0, json.Unmarshal(Must(g.Neuronpedia("tiny")), &file))
	if m := file.Metadata; m["scan"] != "tiny" || m["prompt"] != prompt || m["slug"] == nil ||
		len(m["prompt_tokens"].([]any)) != len(g.Tokens) || file.QParams == nil {
		t.Errorf("the metadata is %v", m)
	}
	entering, kinds, influence := map[string]float64{}, map[any]int{}, 0.0
	for _, link := range file.Links {
		entering[link.Target] += link.Weight
		entering[link.Source] += 0
	}
	for _, n := range file.Nodes {
		id := n["node_id"].(string)
		feature := n["feature"].(float64)
		if n["feature_type"] == "cross layer transcoder" { // The viewer's cantorUnpair.
			diagonal := math.Floor((math.Sqrt(8*feature+1) - 1) / 2)
			if feature -= diagonal * (diagonal + 1) / 2; fmt.Sprint(diagonal-feature) != n["layer"] {
				t.Errorf("the feature of %s is in layer %v", id, diagonal-feature)
			}
		}
		sum, linked := entering[id]
		if !linked || !regexp.MustCompile(`^(E|\d+)_\d+_\d+$`).MatchString(id) ||
			id != fmt.Sprintf("%v_%.0f_%v", n["layer"], feature, n["ctx_idx"]) ||
			n["jsNodeId"] == "" || n["clerp"] == "" || n["influence"].(float64) < influence {
			t.Errorf("%v is malformed, unlinked, there twice or out of order", n)
		}
		if activation, ok := n["activation"].(float64); ok {
			Near(t, "the links into "+id, sum, activation, 1e-3)
		}
		delete(entering, id)
		influence = n["influence"].(float64)
		kinds[n["feature_type"]]++
	}
	want := map[any]int{
		"logit":                    1,
		"cross layer transcoder":   20,
		"mlp reconstruction error": 21,
		"embedding":                len(g.Tokens) - 1,
	}
	if fmt.Sprint(kinds) != fmt.Sprint(want) || len(entering) > 0 || influence != 1 {
		t.Errorf("there are %v, links to %v, and influence ends at %g", kinds, entering, influence)
	}
}

func TestAnyModelsNameBecomesAnID(t *testing.T) {
	model := TinyGPT2()
	g := Must(Graph(t.Context(), model, GraphRequest{Prompt: prompt, Nodes: 3, Means: madeUpMeans(model)}))
	for name, want := range map[string]string{
		"built-in Shakespeare model": "built-in-Shakespeare-model",
		"SmolLM2-135M-GGUF:Q4_K_M":   "SmolLM2-135M-GGUF-Q4_K_M",
		"llama-3.2-1b":               "llama-3.2-1b",
		"模型":                         "model",
	} {
		var file struct{ Metadata struct{ Scan string } }
		Must(0, json.Unmarshal(Must(g.Neuronpedia(name)), &file))
		if file.Metadata.Scan != want {
			t.Errorf("%q has the scan %q, want %q", name, file.Metadata.Scan, want)
		}
	}
}

func TestAViewersFolderListsEachGraphOnceAndLosesNothing(t *testing.T) {
	model := TinyGPT2()
	draw := func(nodes int) *AttributionGraph {
		return Must(Graph(t.Context(), model, GraphRequest{Prompt: prompt, Nodes: nodes, Means: madeUpMeans(model)}))
	}
	small, large := draw(3), draw(5)
	dir := filepath.Dir(File(t, "graph-metadata.json", `{"graphs": [{"slug": "theirs", "title_prefix": "kept"}]}`))
	first := Must(small.AddToViewer(dir, "my-scan"))
	if got := Must(os.ReadFile(first)); strings.TrimSpace(string(got)) != string(Must(small.Neuronpedia("my-scan"))) {
		t.Errorf("%s holds %s", first, got)
	}
	Must(0, os.WriteFile(first, []byte("with pins"), 0o600))
	second := Must(large.AddToViewer(dir, "my-scan"))
	if Must(small.AddToViewer(dir, "my-scan")) != first || string(Must(os.ReadFile(first))) != "with pins" {
		t.Error("what the viewer saved is lost")
	}

	var index struct{ Graphs []map[string]any }
	Must(0, textfile.ReadJSON(filepath.Join(dir, "graph-metadata.json"), &index))
	if len(index.Graphs) != 3 || index.Graphs[2]["title_prefix"] != "kept" {
		t.Fatalf("the folder lists %v", index.Graphs)
	}
	for i, path := range []string{first, second} {
		m := index.Graphs[i]
		listed := filepath.Join(dir, m["slug"].(string)+".json")
		if listed != path || m["scan"] != "my-scan" || m["node_threshold"] != 1.0 {
			t.Errorf("%s is listed as %v", path, m)
		}
	}
	Must(small.AddToViewer(filepath.Join(dir, "new", "folder"), "my-scan"))
	damaged := filepath.Dir(File(t, "graph-metadata.json", "["))
	Fails(t, Err(small.AddToViewer(damaged, "")), "graph-metadata.json", "another folder")
}
