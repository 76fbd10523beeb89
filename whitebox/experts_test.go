package whitebox_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nlpodyssey/safetensors"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/memory"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

const townMet = "The town met on Tuesday"

func slotsOn(t *testing.T, model *yat.Model, layer int) *yat.Tensor {
	pass := yat.Pass{Rows: yat.Rows(Must(model.Encode(townMet))), Record: []yat.Site{yat.Slots.At(layer)}}
	return Must(model.Run(t.Context(), pass))[pass.Record[0]][0]
}

func TestATokensExpertsAreThoseWhoseSlotsFire(t *testing.T) {
	model := TinyOf("granitemoe")
	routes := Must(whitebox.Experts(t.Context(), model, whitebox.ExpertsRequest{Prompt: townMet}))
	for _, layer := range routes.Layers {
		for position, activations := range slotsOn(t, model, layer.Layer).AllRows() {
			for slot, activation := range activations {
				owns := func(c nn.Choice) bool { return c.Expert == *model.Config().ExpertOf(slot) }
				if slices.ContainsFunc(layer.Chosen[position], owns) != (activation != 0) {
					t.Fatalf("slot %d is %g, with the experts %v", slot, activation, layer.Chosen[position])
				}
			}
		}
	}
	_, err := whitebox.Experts(t.Context(), TinyOf("llama"), whitebox.ExpertsRequest{Prompt: townMet})
	Fails(t, err, "no experts")
}

func TestASparseRecordingHasEverySlotThatFires(t *testing.T) {
	model := TinyOf("qwen3_moe")
	config, want := model.Config(), slotsOn(t, model, 1)
	prompts := []data.Example{{Text: townMet}}
	for name, r := range map[string]whitebox.RecordRequest{
		"text": {Text: strings.NewReader(townMet)},
		"all":  {Prompts: prompts, Position: whitebox.AllPositions},
		"last": {Prompts: prompts},
	} {
		r.Site = yat.Slots.At(1)
		r.Out = filepath.Join(t.TempDir(), "slots.safetensors")
		recorded := Must(whitebox.Record(t.Context(), model, r))
		content := Must(os.ReadFile(r.Out))
		file := Must(safetensors.Deserialize(content))
		activations, _ := file.Tensor("activations")
		experts, _ := file.Tensor("experts")
		if !recorded.Sparse || recorded.Bytes != int64(len(content)) {
			t.Fatalf("%s: %+v, in a file of %d bytes", name, recorded, len(content))
		}
		rows := recorded.Shape[0]
		dense, values := make([]float32, rows*config.Slots), memory.Recast[float32](activations.Data())
		for i, expert := range memory.Recast[int32](experts.Data()) {
			place := i/config.Routing.Chosen*config.Slots + int(expert)*config.ExpertSlots()
			copy(dense[place:], values[i*config.ExpertSlots():][:config.ExpertSlots()])
		}
		AllNear(t, name, dense, want.Slice(want.Rows()-rows, want.Rows()).Values(), 1e-5)
	}
}

func TestAGraphsExpertIsReallySwitchedOff(t *testing.T) {
	model := TinyOf("granitemoe")
	g := Must(circuit.Graph(t.Context(), model, circuit.GraphRequest{Prompt: townMet}))
	e := g.Expert
	off := yat.Edit{Site: yat.Slots.At(e.Layer), Position: e.Position, Scale: []float32{0}}
	off.Only = model.Config().SlotsOf(e.Expert)
	request := whitebox.AttributeRequest{Prompt: townMet, Edits: []yat.Edit{off}, TokenID: &g.TokenID}
	why := Must(whitebox.AttributeAt(t.Context(), model, request))
	Near(t, "the probability", e.Off, why.Probability, 1e-5)
	if e.Off == g.Probability || len(e.Others) != model.Config().Routing.Chosen-1 {
		t.Errorf("from %g, the graph has %+v", g.Probability, e)
	}
	for _, text := range []string{why.String(), g.String(), g.Nodes[1].Label()} {
		if !strings.Contains(text, "expert ") {
			t.Errorf("no expert is named in %s", text)
		}
	}
}
