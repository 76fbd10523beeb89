package circuit

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

const prompt = "To be,"

// madeUpMeans spare a compilation. They only decide which slots a graph has.
func madeUpMeans(model *yat.Model) (means Means) {
	for layer := range model.Config().Layers {
		means = append(means, yat.Matrix(vec.Normal(rand.New(rand.NewPCG(1, 1)), model.Slots(layer), 0.1)))
	}
	return means
}

func checkSums(t *testing.T, model *yat.Model, g *AttributionGraph) {
	t.Helper()
	rows := yat.Rows(Must(model.Encode(g.Prompt)))
	fired := Must(model.Run(t.Context(), yat.Pass{Rows: rows, Record: everyLayer(2, yat.Slots)}))
	for _, n := range g.Nodes {
		sum := n.Remainder
		for _, edge := range g.Into(n.ID) {
			sum += edge.Weight
		}
		if n.Kind == SlotNode {
			activation := fired[yat.Slots.At(n.Layer)][0].Row(n.Position)[n.Slot]
			Near(t, "what enters "+n.ID, sum, float64(activation), 2e-4*max(1, math.Abs(sum)))
		}
	}
	if !(g.Error < 2e-4 && g.Explained > 0 && g.Explained < 1+1e-9) {
		t.Errorf("the error is %g, and the share explained %g", g.Error, g.Explained)
	}
}

func TestEdgesAndRemainderSumToTheActivation(t *testing.T) {
	eachModel(t, func(t *testing.T, model *yat.Model) {
		r := GraphRequest{Prompt: prompt, Nodes: 60, Means: madeUpMeans(model)}
		g := Must(Graph(t.Context(), model, r))
		checkSums(t, model, g)
		logits := Next(yat.Uncapped(model), prompt)
		Near(t, "the logit", g.Nodes[0].Activation, float64(logits[g.TokenID])-vec.Mean(logits), 1e-4)
	})
}

func TestATranscodersSkipAndErrorAreNodesAndItsNeuronsAreNot(t *testing.T) {
	refit := RandomRefit(10, 4)
	refit.Decoder = refit.Values
	model := with(Tiny(yat.GELU, 1), 1, refit)
	g := Must(Graph(t.Context(), model, GraphRequest{Prompt: "To", Nodes: 60, Means: madeUpMeans(model)}))
	parts := Must(whitebox.Attribute(model, "To"))
	for kind, source := range map[Kind]whitebox.Source{SkipNode: whitebox.FromSkip, ErrorNode: whitebox.FromError} {
		n := g.Nodes[slices.IndexFunc(g.Nodes, func(n GraphNode) bool { return n.Kind == kind && n.Position == 1 })]
		into := g.Into(g.Nodes[0].ID)
		Near(t, n.Label(), n.Score, parts.Largest(1, source)[0].Value, 1e-4)
		edge := into[slices.IndexFunc(into, func(e Edge) bool { return e.Source == n.ID })]
		Near(t, "its edge", edge.Weight, n.Score, 1e-4)
	}
	if slices.ContainsFunc(g.Slots(), func(n Node) bool { return n.Layer == 1 && n.Slot < 24 }) ||
		!strings.Contains(g.String(), "skip of layer 1") {
		t.Errorf("the graph has the slots %v, and says\n%s", g.Slots(), g)
	}
}

func TestAGraphOfASlotSumsToIt(t *testing.T) {
	for method, model := range map[Method]*yat.Model{Relevance: crowded(), Gradient: TinyOf("gpt_neox")} {
		r := GraphRequest{Prompt: prompt, Nodes: 60, Means: madeUpMeans(model)}
		byPlace := func(a, b Node) int { return (a.Layer-b.Layer)*1000 + a.Slot - b.Slot }
		last := slices.MaxFunc(Must(Graph(t.Context(), model, r)).Slots(), byPlace)
		r.Slot, r.Method = new(last.Unit()), method
		g := Must(Graph(t.Context(), model, r))
		checkSums(t, model, g)
		if g.Nodes[0].Name() != last.Name() ||
			g.Check.Before != g.Nodes[0].Activation || g.Check.After == g.Check.Before {
			t.Errorf("the graph of %s has the target %v, and the check %v", last.Name(), g.Nodes[0], g.Check)
		}
	}
}

func TestALongPromptIsTracedFromAFixedPast(t *testing.T) {
	config := TinyConfig(yat.GELU)
	config.Context = 320
	rng := rand.New(rand.NewPCG(1, 0))
	random := func(_ yat.Parameter, shape []int) (*yat.Tensor, error) { return Random(rng, 0.3, shape...), nil }
	model := Must(yat.New(config, data.CharsOf(data.Soliloquy), random))
	request := GraphRequest{Prompt: data.Soliloquy[:300], Nodes: 20, Means: madeUpMeans(model)}
	g := Must(Graph(t.Context(), model, request))
	checkSums(t, model, g)
	inPast := func(n GraphNode) bool { return n.Position < g.Past }
	if g.Past != 300-MaxGraphTokens || slices.ContainsFunc(g.Nodes, inPast) {
		t.Errorf("the past is %d tokens, and the nodes are %v", g.Past, g.Nodes)
	}
}

func TestAFixedPastReachesADeltaLayerAndGatedAttention(t *testing.T) {
	for _, family := range []string{"qwen3_5", "qwen3_5_text"} {
		tiny := TinyOf(family)
		config, parameters := tiny.Config(), tiny.Parameters()
		config.Context = 512
		model := Must(yat.New(config, tiny.Tokenizer(), func(p yat.Parameter, _ []int) (*yat.Tensor, error) {
			same := func(own yat.Parameter) bool { return own.Name == p.Name }
			return parameters[slices.IndexFunc(parameters, same)].Tensor, nil
		}))
		text := tiny.Tokenizer().Decode(Must(tiny.Tokenizer().Encode(strings.Repeat(data.Soliloquy, 2)))[:300]...)
		g := Must(Graph(t.Context(), model, GraphRequest{Prompt: text, Nodes: 20, Means: madeUpMeans(model)}))
		checkSums(t, model, g)
		if g.Past == 0 {
			t.Error("the graph has no past")
		}
	}
}

// With every slot in the graph, a source's edges times their targets' relevance must
// give its own. Edges are carried up, and relevance comes down by autodiff.
func TestEdgesChainToRelevance(t *testing.T) {
	eachModel(t, func(t *testing.T, model *yat.Model) {
		named := func(suffix string) bool { return strings.HasSuffix(t.Name(), suffix) }
		if named("crowded") || named("spliced") || named("refitted") {
			return // Relevance also passes through errors and skips, which no edge enters.
		}
		tolerance := 2e-4
		if strings.HasSuffix(t.Name(), "remembered") {
			tolerance = 2e-3 // At its key, the kernel's distance is a difference of large float32 terms.
		}
		run := Must(GraphRequest{Prompt: "To b", Versus: "a"}.newRun(model))
		run.means = madeUpMeans(model)
		Must(0, run.record(t.Context(), Relevance))
		g := &AttributionGraph{Tokens: yat.Spell(model, run.tokens...)}
		Must(0, g.addNodes(run, slotCount(model)*len(run.tokens)))
		edges := Must(run.findEdges(t.Context(), g.Nodes))
		relevance := func(n GraphNode) float64 { return n.Score / (n.Activation - n.Mean) }
		for source, n := range g.Nodes[1:] {
			sum, want := 0.0, n.Score
			for target, weight := range edges.weights.Row(edges.sourceOf(1 + source))[:1+len(g.Slots())] {
				sum += float64(weight) * relevance(g.Nodes[target])
			}
			if n.Kind == SlotNode {
				want = n.Activation * relevance(n)
			}
			Near(t, "the effect of "+n.ID, sum, want, tolerance*max(1, math.Abs(want)))
		}
	})
}

func TestEdgesNameTheirHeads(t *testing.T) {
	eachModel(t, func(t *testing.T, model *yat.Model) {
		weights := model.Weights()
		for layer := range weights.Blocks { // Only heads 0.0 and 1.1 write anything.
			width := model.Axes(yat.Heads.At(layer), 0).Each * model.Config().Width
			mix := &weights.Blocks[layer].Mix.Weight
			*mix = (*mix).Edited(func(values []float32) {
				clear(values[:min(layer, 2)*width])
				clear(values[min(layer+1, 2)*width:])
			})
		}
		model = Must(model.WithWeights(weights))
		g := Must(Graph(t.Context(), model, GraphRequest{Prompt: prompt, Nodes: 40, Means: madeUpMeans(model)}))
		direct := map[string]float64{}
		for _, part := range Must(whitebox.Attribute(model, prompt)).Parts {
			direct[fmt.Sprint(part.Source, part.Layer, part.Index)] = part.Value
		}
		for _, edge := range g.Edges {
			sum := edge.Direct
			for _, c := range edge.Heads {
				if sum += c.Weight; c.Head != c.Layer {
					t.Errorf("%v passes through a head that writes nothing", edge)
				}
			}
			Near(t, fmt.Sprint("the parts of ", edge), sum, edge.Weight, 1e-4)
			if n := g.Node(edge.Source); edge.Target == g.Nodes[0].ID && n.Position == len(g.Tokens)-1 {
				want := direct[fmt.Sprint(whitebox.Source(n.Kind), max(n.Layer, 0), n.Slot)]
				Near(t, fmt.Sprint("the direct part of ", edge), edge.Direct, want, 1e-4)
			}
		}
	})
}

func TestTheCheckReallyHoldsNodes(t *testing.T) {
	model := TinyGPT2()
	means := madeUpMeans(model)
	g := Must(Graph(t.Context(), model, GraphRequest{Prompt: prompt, Token: "a", Versus: "b", Means: means}))
	row := yat.Row{Tokens: Must(model.Encode(prompt))}
	for _, n := range g.Slots() {
		if n.Score > 0 && len(row.Edits) < 20 {
			row.Edits = append(row.Edits, yat.Edit{
				Site:     yat.Slots.At(n.Layer),
				Position: n.Position,
				Only:     []int{n.Slot},
				Scale:    []float32{0},
				Shift:    means[n.Layer].Values(),
			})
		}
	}
	Near(t, "after", g.Check.After/vec.Softmax(Must(model.NextLogits(t.Context(), row)).Row(0), 1)[g.TokenID], 1, 1e-4)
	Near(t, "before", g.Check.Before/vec.Softmax(Next(model, prompt), 1)[Must(model.Token("a"))], 1, 1e-4)

	whole := Must(Graph(t.Context(), model, GraphRequest{Prompt: "To", Nodes: MaxGraphNodes, Means: means}))
	Near(t, "with every slot kept", whole.Check.Kept/whole.Check.Before, 1, 1e-4)
	oneNode := GraphRequest{Prompt: "To", Nodes: 1, Means: means}
	if whole.Explained < 0.7 || Must(Graph(t.Context(), model, oneNode)).Explained >= whole.Explained {
		t.Errorf("every slot explains %g, or one explains as much", whole.Explained)
	}
}

func TestARememberedAnswerComesFromItsSlot(t *testing.T) {
	taught := Must(whitebox.Remember(Tiny(yat.Yat, 1), prompt, "k"))
	g := Must(Graph(t.Context(), taught.Model, GraphRequest{Prompt: prompt}))
	checkSums(t, taught.Model, g)
	top := g.Nodes[1]
	if g.Token.Token != "k" || top.Slot != taught.First || top.Writes[0].Token != "k" || len(g.Into(top.ID)) == 0 {
		t.Errorf("the top node of %q is %v", g.Token.Token, top)
	}
}

func TestMeansLeaveOutTheStartTokenAndCoverTheText(t *testing.T) {
	model := TinyGPT2()
	text := data.Soliloquy[:200]
	tokens, want := Must(model.Tokenizer().Encode(text)), make([]float32, model.Slots(1))
	windows := slices.Chunk(tokens, model.TextWindow())
	err := model.Stream(t.Context(), yat.Slots.At(1), windows, func(window []int32, vectors *yat.Tensor) {
		for position := range window {
			vec.AddScaled(want, 1/float64(len(tokens)), vectors.Row(position))
		}
	})
	AllNear(t, "the means", Must(MeansOn(t.Context(), model, text))[1].Values(), Must(want, err), 1e-5)

	letters := Tiny(yat.GELU, 1)
	halves := func(windows int) string { return strings.Repeat("a", 32*windows) + strings.Repeat("b", 32*windows) }
	meansOn := func(text string) []float32 { return Must(MeansOn(t.Context(), letters, text))[1].Values() }
	AllNear(t, "the means of a long text", meansOn(halves(500)), meansOn(halves(1)), 1e-5)
}

func TestATokenThatIsAPartOfACharacterShowsThatCharacter(t *testing.T) {
	model := TinyGPT2()
	g := Must(Graph(t.Context(), model, GraphRequest{Prompt: "a東", Nodes: 5, Means: madeUpMeans(model)}))
	var spelt []string
	for _, token := range g.Tokens[1:] {
		spelt = append(spelt, token.Token)
	}
	if !slices.Equal(spelt, []string{"a", "東", "東", "東"}) {
		t.Errorf("the tokens are %q", spelt)
	}
}

func TestBadGraphsAreRefused(t *testing.T) {
	model := Tiny(yat.ReLU, 1)
	silent := slices.Index(recorded(t, model, prompt, yat.Slots.At(1)).Row(5), 0)
	for words, r := range map[string]GraphRequest{
		"empty":                {},
		"from 1 to 32":         {Prompt: strings.Repeat("a", 33)},
		"from 1 to 500":        {Prompt: prompt, Nodes: 501},
		"2 tokens":             {Prompt: prompt, Token: "be"},
		"set against":          {Prompt: prompt, Token: "b", Versus: "b"},
		"a token's id":         {Prompt: prompt, VersusID: new(int32(-1))},
		"a slot and a token":   {Prompt: prompt, Token: "b", Slot: &Unit{}},
		"from 0 to 5":          {Prompt: prompt, Slot: &Unit{Position: new(6)}},
		"from 0 to 23":         {Prompt: prompt, Slot: &Unit{Slot: 24}},
		"does not fire":        {Prompt: prompt, Slot: &Unit{Layer: 1, Slot: silent}},
		"measure them on this": {Prompt: prompt, Means: Means{yat.Filled(1, 1, 1)}},
	} {
		Fails(t, Err(Graph(t.Context(), model, r)), words)
	}
}

func TestAGraphSaysThatItsLogitIsBeforeTheCap(t *testing.T) {
	var request GraphRequest
	request.Prompt = "The town met"
	subject := Must(Graph(t.Context(), TinyOf("gemma2"), request)).Subject()
	if !strings.Contains(subject, "cap of 12") {
		t.Errorf("the graph is of the %s", subject)
	}
}
