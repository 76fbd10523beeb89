package plot_test

import (
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/whitebox/plot"
	"github.com/yatbox/yatbox/yat"
)

func TestCircuitFiguresPutInkWhereTheDataIs(t *testing.T) {
	effects := []circuit.Effect{{Effect: 1}, {Index: 1}, {Layer: 1}, {Layer: 1, Index: 1, Effect: -1}}
	patching := &circuit.Patching{Over: circuit.Heads, Effects: effects}
	_, helping := inked(plot.Patching(patching), blue)
	_, harming := inked(plot.Patching(patching), orange)
	if helping.Empty() || helping.Max.X > harming.Min.X+2 || helping.Max.Y > harming.Min.Y+2 {
		t.Errorf("head 0.0 is at %v, and head 1.1 at %v", helping, harming)
	}

	curve := []circuit.Point{{Size: 1, Completeness: 1}, {Size: 9, Faithfulness: 1}}
	found := &circuit.Circuit{Method: circuit.Relevance, Curve: curve}
	if best, _ := inked(plot.Circuit(found), blue); best < 500 {
		t.Errorf("the curves have %d pixels", best)
	}

	g := Must(circuit.Graph(t.Context(), Tiny(yat.GELU, 1), circuit.GraphRequest{Prompt: "To be", Nodes: 12}))
	for i := range g.Nodes {
		g.Nodes[i].Score = 1
	}
	few, _ := inked(plot.Graph(g, 3), blue)
	if many, _ := inked(plot.Graph(g, 99), blue); few == 0 || many < 3*few {
		t.Errorf("3 slots have %d pixels, and 12 have %d", few, many)
	}
}

func TestLayersWithDifferentNumbersOfHeadsArePatchedAndDrawn(t *testing.T) {
	model := TinyOf("qwen3_5_text")
	logits := Next(model, "T,a,b")
	other := Next(model, "T,e,b")
	pair := circuit.Pair{Clean: "T,a,b", Corrupt: "T,e,b", Verbatim: true}
	for _, letter := range strings.Split("abdefhilmnorstuw", "") {
		if id := Must(model.Token(letter)); logits[id] > other[id] {
			pair.Answer = append(pair.Answer, letter)
		} else {
			pair.Wrong = append(pair.Wrong, letter)
		}
	}
	request := circuit.InterveneRequest{Task: circuit.Task{Pairs: []circuit.Pair{pair}}, Over: circuit.Heads}
	patching := Must(circuit.Intervene(t.Context(), model, request))
	if last := patching.Effects[len(patching.Effects)-1]; len(patching.Effects) != 4+6 || last.Index != 5 {
		t.Errorf("the effects are %v", patching.Effects)
	}
	Must(plot.Patching(patching).PNG())
	Must(plot.Attention(Must(whitebox.Attention(t.Context(), model, whitebox.AttentionRequest{Prompt: "T,a"}))).PNG())
}
