package circuit_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/yat"
)

func TestGroupsShareOutTheSlotsAndAreReallyHeld(t *testing.T) {
	for _, model := range []*yat.Model{Must(yat.Shakespeare()), TinyOf("llama")} {
		const prompt = "To be, or no"
		request := circuit.GraphRequest{Prompt: prompt, Nodes: 60}
		groups := Must(circuit.Graph(t.Context(), model, request)).Groups
		last := groups[len(groups)-1].ID
		request.HoldGroup = "none"
		Fails(t, Err(circuit.Graph(t.Context(), model, request)), `no group "none"`)
		request.Hold = true
		request.HoldGroup = last
		g := Must(circuit.Graph(t.Context(), model, request))
		var all []string
		for i, group := range g.Groups {
			row, sum := yat.Row{Tokens: Must(model.Encode(prompt))}, 0.0
			for _, id := range group.Nodes {
				n := g.Node(id)
				if n.Position != group.Position || n.Score*group.Score < 0 ||
					n.Layer < group.FirstLayer || n.Layer > group.LastLayer || n.Text == "" {
					t.Errorf("%+v has %+v", group, n)
				}
				all = append(all, id)
				sum += n.Score
				row.Edits = append(row.Edits, yat.Edit{
					Site:     yat.Slots.At(n.Layer),
					Position: n.Position,
					Only:     []int{n.Slot},
					Scale:    []float32{0},
					Shift:    []float32{float32(n.Mean)},
				})
			}
			Near(t, "the score", group.Score, sum, 1e-9)
			if (group.Held != nil) != (i < circuit.ShownGroups || group.ID == last) {
				t.Errorf("group %d is held: %v", i, group.Held)
			}
			if group.Held == nil {
				continue
			}
			logits := Must(model.NextLogits(t.Context(), row)).Row(0)
			probabilities := vec.Softmax(logits, 1)
			Near(t, "held", group.Held.After, probabilities[g.TokenID], 1e-4)
			lead := float64(logits[g.TokenID]) - vec.Mean(logits)
			Near(t, "the loss", group.Held.Loss, g.Nodes[0].Activation-lead, 1e-4)
			for _, rival := range group.Held.Rivals {
				Near(t, "a rival", rival.After, probabilities[rival.TokenID], 1e-4)
			}
		}
		if slices.Sort(all); len(all) != 60 || len(slices.Compact(all)) != 60 || len(g.Groups) == 60 {
			t.Errorf("%d groups hold %v", len(g.Groups), all)
		}
	}
}

func TestALastLayersEffectsSumToItsScores(t *testing.T) {
	model := Must(yat.Shakespeare())
	g := Must(circuit.Graph(t.Context(), model, circuit.GraphRequest{Prompt: "QUEEN ELIZAB"}))
	grouped, checked := g.Grouped(), 0
	for _, edge := range g.Into(g.Nodes[0].ID) { // Such a slot has no other way to the logit.
		if n := g.Node(edge.Source); n.Layer == model.LastLayer() {
			Near(t, n.Name(), edge.Effect, n.Score, 1e-3)
			checked++
		}
	}
	for _, edge := range grouped.Into(g.Nodes[0].ID) {
		if n := grouped.Node(edge.Source); n.Layer == model.LastLayer() && math.Abs(edge.Effect-n.Score) > 1e-2 {
			t.Errorf("%s scores %.3f, and its edge has %.3f", n.Text, n.Score, edge.Effect)
		}
	}
	if checked < 5 || len(grouped.Edges) < circuit.ShownGroups {
		t.Errorf("%d edges were checked, and the groups have %d", checked, len(grouped.Edges))
	}
}

func TestARealGraphGoesFromTheSubjectThroughTheMiddle(t *testing.T) {
	request := circuit.GraphRequest{Prompt: "Michael Jordan plays the sport of", Hold: true}
	g := Must(circuit.Graph(t.Context(), Real(t, "HuggingFaceTB/SmolLM2-135M"), request))
	last := len(slices.DeleteFunc(g.Slots(), func(n circuit.Node) bool { return n.Layer < 29 }))
	told := slices.ContainsFunc(g.Shown(), func(group circuit.Group) bool {
		return group.LastLayer < 15 && strings.HasPrefix(strings.ToLower(group.Text), "jordan → football") &&
			group.Held.After < group.Held.Random
	})
	if !told || last > 30 {
		t.Errorf("%d slots are in the last layer, and the story is\n%s", last, g.Story())
	}
}
