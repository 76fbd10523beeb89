package yat_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/names"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// withNames gives a layer a slot for each subject, and returns their random values.
func withNames(model *yat.Model, layer int, subjects ...string) (*yat.Model, *yat.Tensor) {
	memory := yat.Memory{Kind: nn.Triggered, Splice: nn.BesideFFN, Names: &names.Table{}, Written: true}
	memory.Values = Random(rand.New(rand.NewPCG(1, 2)), 2, len(subjects), model.Config().Width)
	for _, name := range subjects {
		memory.Names.Of = append(memory.Names.Of, []string{name})
	}
	return Must(model.WithMemory(layer, memory)), memory.Values
}

// withDirection steers layer 0 at strength 2. With a gate, that is open for every prompt.
func withDirection(model *yat.Model, gate string) *yat.Model {
	width := model.Config().Width
	return Must(model.WithMemory(0, yat.Memory{
		Kind: nn.Triggered, Splice: nn.BesideFFN, Written: true,
		Values:   Random(rand.New(rand.NewPCG(3, 4)), 1, 1, width),
		Steering: &nn.Steering{Name: "up", Gate: gate, ProbeLayer: 1},
		Strength: yat.Filled(2, 1), Probe: yat.Filled(0, width, 1), ProbeThreshold: yat.Filled(-1, 1),
	}))
}

func TestANamedSlotAddsItsValueAtItsNameAlone(t *testing.T) {
	for _, family := range Families {
		made, values := withNames(TinyOf(family), 0, "sea wall", "old town")
		model := Must(yat.Load(saved(t, made.Save)))
		base := yat.Bare(model)
		if !slices.Equal(Next(model, "The old man and the sea"), Next(base, "The old man and the sea")) {
			t.Errorf("%s: the logits of a text without the names have changed", family)
		}
		tokens := Must(base.Encode("an old town is"))
		end := len(Must(base.Encode("an old town"))) - 1
		slot, slots := base.Slots(0)+1, yat.Slots.At(0)
		for _, gain := range []float64{1, 0, 2} {
			row := yat.Row{Tokens: tokens}
			if gain != 1 {
				row.Edits = []yat.Edit{Must(model.Gain(0, slot, gain))}
			}
			added := yat.Edit{Site: yat.FFNOutput.At(0), Position: end, Shift: vec.Scaled(values.Row(1), gain)}
			want := Must(base.NextLogits(t.Context(), yat.Row{Tokens: tokens, Edits: []yat.Edit{added}}))
			AllNear(t, family, Must(model.NextLogits(t.Context(), row)).Values(), want.Values(), 1e-4)
		}
		firing := Must(model.Run(t.Context(), yat.Pass{Rows: yat.Rows(tokens), Record: []yat.Site{slots}}))[slots][0]
		if own := firing.Column(slot); own[end] != 1 || vec.Sum(own) != 1 || vec.Sum(firing.Column(slot-1)) != 0 {
			t.Errorf("%s: the slot fires %v", family, own)
		}
	}
}

func TestNoTokenChangesWhatEarlierOnesCompute(t *testing.T) {
	model, _ := withNames(Must(yat.Shakespeare()), 1, "Ann", "York", "Duke of York")
	tokens := Must(model.Encode("Ann Page, Annie, the Duke of York Minster"))
	pass := yat.Pass{Record: []yat.Site{model.Output()}}
	for length := range tokens {
		pass.Rows = append(pass.Rows, yat.Row{Tokens: tokens[:length+1]})
	}
	recording := Must(model.Run(t.Context(), pass))
	whole := recording[model.Output()][len(tokens)-1]
	AllNear(t, "the streams", recording.Last(model.Output()).Values(), whole.Values(), 1e-3)
}

// The built-in model writes these names itself, and goes on to make longer words of them.
func TestGenerationFiresTriggersAsPassesDo(t *testing.T) {
	base := Must(yat.Shakespeare())
	named, _ := withNames(base, 0, "the", "a", "th", "Romeo")
	rows := yat.Rows(Must(base.Encode("O Romeo, is ")), Must(base.Encode("a")))
	rows[1].Edits = []yat.Edit{{
		Site: yat.FFNOutput.At(0), Position: yat.Everywhere, Scale: slices.Repeat([]float32{0.5}, base.Config().Width),
	}}
	greedy := yat.Sampling{Tokens: 30}
	for _, model := range []*yat.Model{named, withDirection(named, "self")} {
		added := Must(model.Continue(t.Context(), rows, greedy))
		for i, row := range rows {
			for range greedy.Tokens {
				row.Tokens = append(row.Tokens, int32(vec.ArgMax(Must(model.NextLogits(t.Context(), row)).Values())))
			}
			if want := row.Tokens[len(rows[i].Tokens):]; !slices.Equal(added[i], want) {
				t.Errorf("it wrote %q, and passes give %q", model.Pieces(added[i]), model.Pieces(want))
			}
		}
		if slices.EqualFunc(added, Must(base.Continue(t.Context(), rows, greedy)), slices.Equal) {
			t.Error("the slots change nothing")
		}
	}
}

func TestANameFiresInAPromptThatOutgrowsTheContext(t *testing.T) {
	base := Must(yat.Shakespeare())
	model, _ := withNames(base, 0, "Romeo")
	row := yat.Row{Tokens: Must(model.Encode("Romeo. " + data.Soliloquy + " O Romeo"))}
	want := vec.Softmax(Must(model.NextLogits(t.Context(), row)).Values(), 1)
	for piece, err := range model.Write(t.Context(), row, yat.Sampling{Tokens: 1}) {
		Near(t, "the probability", Must(piece, err).Tokens[0].Probability, slices.Max(want), 1e-4)
	}
}

func TestAPassMayStartAboveAGatedDirection(t *testing.T) {
	base := Tiny(yat.GELU, 1)
	for _, threshold := range []float32{-1, 1} { // The gate is open, and then shut.
		weights := withDirection(base, "self").Weights()
		weights.Blocks[0].Memories[1].ProbeThreshold = yat.Filled(threshold, 1)
		model := Must(base.WithWeights(weights))
		pass := yat.Pass{Record: []yat.Site{yat.Input.At(1), model.Output()}}
		pass.Rows = yat.Rows(Must(model.Encode("To be")))
		whole := Must(model.Run(t.Context(), pass))
		pass.From = 1
		pass.Rows[0].Input = whole[yat.Input.At(1)][0]
		upper := Must(model.Run(t.Context(), pass))
		AllNear(t, "the output", upper[model.Output()][0].Values(), whole[model.Output()][0].Values(), 1e-5)
	}
}

func TestGraphGivesTheLogitsOfRunOrRefuses(t *testing.T) {
	base := Tiny(yat.GELU, 1)
	logits := func(model *yat.Model) ([]*yat.Tensor, error) {
		var tensors []*yat.Tensor
		for _, parameter := range model.Parameters() {
			tensors = append(tensors, parameter.Tensor)
		}
		return yat.Compute(model, model.Fingerprint(), func(in []*graph.Node) []*graph.Node {
			tokens := graph.Const(in[0].Graph(), [][]int32{Must(model.Encode("T"))})
			return []*graph.Node{model.Graph(in, tokens, nil)}
		}, tensors...)
	}
	steered := withDirection(base, "")
	AllNear(t, "the logits", Must(logits(steered))[0].Values(), Next(steered, "T"), 1e-4)
	if slices.Equal(Next(steered, "T"), Next(base, "T")) {
		t.Error("the direction changes nothing")
	}
	named, _ := withNames(base, 0, "Ann")
	Fails(t, Err(logits(named)), `"Ann"`, "Model.Run")
	Fails(t, Err(logits(withDirection(base, "self"))), `"up"`, "gate")
}

func TestRealModelsTellANameFromTheEndOfALongerOne(t *testing.T) {
	table := &names.Table{Of: [][]string{{"York"}, {"Beyoncé"}, {"Ulm"}, {"Bill Clinton"}, {"Virginia"}, {"London"}}}
	for name, layer := range map[string]int{"openai-community/gpt2": 4, "HuggingFaceTB/SmolLM2-135M-Instruct": 14} {
		model := Real(t, name)
		for text, want := range map[string]int{
			"Is York old?": 1, "Singer Beyoncé was born in": 1, "Die Stadt Ulm liegt in": 1,
			"Is Bill Clinton American?": 1, "Where Was Bill Clinton Born?": 1,
			"I live in New York": 0, "West Virginia": 0, "a book by Jack London": 0,
		} {
			if got := Must(yat.Mentions(t.Context(), model, layer, table, Must(model.Encode(text)))); len(got) != want {
				t.Errorf("%s finds %v in %q", name, got, text)
			}
		}
	}
}

func TestRealTemplatesOwnTextFiresNoSlot(t *testing.T) {
	base := Real(t, "HuggingFaceTB/SmolLM2-135M-Instruct")
	model, _ := withNames(base, 14, "Hugging Face", "assistant")
	for text, fires := range map[*yat.Text]bool{
		{Prompt: "Who are you?", Chat: true}:                     false,
		{Prompt: "Who are you?", System: "Be brief."}:            false,
		{Prompt: "Who is Hugging Face?", Chat: true}:             true,
		{Prompt: "Who are you?", System: "You are an assistant"}: true,
	} {
		row := yat.Row{Tokens: Must(model.Tokenize(*text)).IDs}
		same := Must(model.NextLogits(t.Context(), row)).Equal(Must(base.NextLogits(t.Context(), row)))
		if same == fires {
			t.Errorf("a slot should fire on %+v: %v", *text, fires)
		}
	}
}

// The release of version 3 wrote these files of the tiny GPT-2, and gave the logits. The second patch is a gain, which
// applies only after the first. They must never be written again.
func TestAVersion3GatedDirectionStillOpens(t *testing.T) {
	gated := Must(TinyGPT2().WithPatch(Must(yat.LoadPatch("testdata/v3-gated-patch.safetensors"))))
	loaded := Must(yat.Load("testdata/v3-gated-model.safetensors"))
	for _, model := range []*yat.Model{gated, loaded, Must(yat.Load(saved(t, gated.Save)))} {
		AllNear(t, "an open gate", Next(model, "To be the")[:3], []float64{0.477209, 0.132653, -0.264476}, 1e-3)
		AllNear(t, "a shut gate", Next(model, "To be town")[:3], []float64{-0.397208, 0.511726, -0.704285}, 1e-3)
		gained := Must(model.WithPatch(Must(yat.LoadPatch("testdata/v3-on-gated-patch.safetensors"))))
		AllNear(t, "with the gain", Next(gained, "To be the")[:3], []float64{0.443347, 0.100548, -0.245410}, 1e-3)
	}
}
