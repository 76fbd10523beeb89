package whitebox_test

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

const prompt = "To be, or not"

// withSAE splices a random autoencoder of 20 latents into a site.
func withSAE(model *yat.Model, site yat.Site, kind yat.Kind) *yat.Model {
	rng := rand.New(rand.NewPCG(9, 9))
	return Must(sae.Splice(model, &sae.SAE{Site: site, Memory: yat.Memory{
		Kind: kind, K: 12, Keys: Random(rng, 0.3, 16, 20), Values: Random(rng, 0.3, 20, 16),
		KeyBias: yat.Filled(0.5, 20), Bias: Random(rng, 0.3, 16), Threshold: yat.Filled(0.1, 20),
	}}))
}

// withPrototypes splices a random refit of 20 slots, with its skip, in place of the last FFN.
func withPrototypes(model *yat.Model, keepsError bool) *yat.Model {
	memory := RandomRefit(20, 6)
	if keepsError {
		memory.Decoder = memory.Values
	}
	return Must(model.WithMemory(1, memory))
}

// eachModel runs a law on every kind of memory, and every family of model. The slot is one of that kind, in
// the last layer, and fires after prompt.
func eachModel(t *testing.T, law func(t *testing.T, model *yat.Model, slot int)) {
	onAttention := withSAE(TinyOf("gpt_neox"), yat.AttentionOutput.At(1), yat.ReLU)
	onStream := withSAE(Tiny(yat.Yat, 1), yat.Residual.At(0), yat.ReLU)
	models := map[string]*yat.Model{
		"remembered":       Must(whitebox.Remember(Tiny(yat.GELU, 1), prompt, "k")).Model,
		"sae on ffn":       withSAE(Tiny(yat.Yat, 1), yat.FFNOutput.At(1), nn.Sparse),
		"sae on attention": withSAE(onAttention, yat.Middle.At(1), yat.ReLU),
		"sae on stream":    withSAE(onStream, yat.Residual.At(1), nn.JumpReLU),
		"refit":            withPrototypes(TinyOf("llama"), true),
	}
	for _, kind := range nn.FFNKinds() {
		models[string(kind)] = Tiny(kind, 1)
	}
	for _, family := range Varied(Stored) {
		models[family] = TinyOf(family)
	}
	for name, model := range models {
		t.Run(name, func(t *testing.T) {
			activations, memories := last(model, yat.Slots.At(1)), model.Weights().Blocks[1].Memories
			first := len(activations) - memories[len(memories)-1].Slots()
			law(t, model, first+vec.ArgMax(activations[first:]))
		})
	}
}

func last(model *yat.Model, site yat.Site, edits ...yat.Edit) []float32 {
	rows := []yat.Row{{Tokens: Must(model.Encode(prompt)), Edits: edits}}
	return Must(model.Run(context.Background(), yat.Pass{Rows: rows, Record: []yat.Site{site}})).Last(site).Row(0)
}

func TestSlotsSumToTheRecordedOutput(t *testing.T) {
	eachModel(t, func(t *testing.T, model *yat.Model, _ int) {
		block := model.Weights().Blocks[1]
		activations := last(model, yat.Slots.At(1))
		slots := Must(whitebox.Read(model, 1, whitebox.ReadOptions{})).Slots
		sum := slices.Clone(cmp.Or(block.Memories[0].Bias, yat.Filled(0, model.Config().Width)).Values())
		for u := range block.Memories[0].Slots() {
			vec.AddScaled(sum, float64(activations[u]), slots[u].Value)
		}
		AllNear(t, "sum", sum, last(model, nn.RawFFN.At(1)), 1e-4)
		missing := Must(whitebox.Rebuild(t.Context(), model, whitebox.RebuildRequest{Prompt: prompt, Layer: 1})).Errors
		Near(t, "what is missing of the output", missing[len(missing)-1], 0, 1e-4)
	})
}

func TestActivationsFollowTheirDefinitions(t *testing.T) {
	for _, kind := range nn.FFNKinds() {
		model := Tiny(kind, 2)
		x, memory := last(model, yat.FFNInput.At(1)), model.Weights().Blocks[1].Memories[0]
		softplus := func(raw *yat.Tensor) float64 { return math.Log1p(math.Exp(float64(raw.Values()[0]))) }
		var want []float64
		for u, slot := range Must(whitebox.Read(model, 1, whitebox.ReadOptions{})).Slots {
			s := vec.Dot(x, slot.Key)
			if kind != yat.Yat {
				s += float64(memory.KeyBias.Values()[u])
			}
			switch kind {
			case yat.Yat:
				distance := vec.Norm(vec.Minus(x, slot.Key))
				s = math.Pow(s+softplus(memory.Offset), 2) / (distance*distance + softplus(memory.Epsilon))
			case yat.GELU:
				s *= (1 + math.Tanh(math.Sqrt(2/math.Pi)*(s+0.044715*s*s*s))) / 2
			case yat.SwiGLU:
				s *= vec.Dot(x, slot.Gate) / (1 + math.Exp(-vec.Dot(x, slot.Gate)))
			default:
				s = max(s, 0)
			}
			want = append(want, s)
		}
		AllNear(t, string(kind), last(model, yat.Slots.At(1)), want, 1e-4)
	}
}

func TestPrototypesFollowTheirDefinition(t *testing.T) {
	model := withPrototypes(Tiny(yat.GELU, 1), false)
	x, m := last(model, yat.FFNInput.At(1)), model.Weights().Blocks[1].Memories[1]
	centred := vec.Minus(x, m.Centre.Values())
	var weights []float64
	for u := range m.Slots() {
		s := vec.Cosine(centred, m.Keys.Column(u))
		weights = append(weights, math.Pow(max(s, 0), 2)/(3-2*s))
	}
	next := weights[vec.Top(weights, m.K+1)[m.K]]
	output := vec.Plus(m.Bias.Values(), vec.Convert[float32](m.Skip.Transposed().Times(centred)))
	for u := range weights {
		weights[u] = max(weights[u]-next, 0)
		vec.AddScaled(output, weights[u], m.Values.Row(u))
	}
	AllNear(t, "slots", last(model, yat.Slots.At(1))[24:], weights, 1e-5)
	AllNear(t, "output", last(model, yat.FFNOutput.At(1)), output, 1e-4)
	Near(t, "the parts' error", Must(whitebox.Attribute(model, prompt)).Error, 0, 1e-4)
}

func TestPartsSumToTheLogit(t *testing.T) {
	eachModel(t, func(t *testing.T, model *yat.Model, slot int) {
		model = Must(whitebox.Amplify(model, 1, slot, 3))
		logits := Next(yat.Uncapped(model), prompt)
		a := Must(whitebox.Attribute(model, prompt, whitebox.Token("a"), whitebox.Versus("e")))
		difference := logits[Must(model.Token("a"))] - logits[Must(model.Token("e"))]
		Near(t, "difference", sumOf(a.Parts), float64(difference), 1e-4)
		a = Must(whitebox.Attribute(model, prompt))
		Near(t, "prediction", sumOf(a.Sublayers()), float64(slices.Max(logits)), 1e-4)
		Near(t, "reported error", a.Error, sumOf(a.Parts)-a.Logit, 1e-12)
	})
}

func sumOf(parts []whitebox.Part) (sum float64) {
	for _, part := range parts {
		sum += part.Value
	}
	return sum
}

func TestAmplifyIsAnEditThatLeavesItsParentAlone(t *testing.T) {
	eachModel(t, func(t *testing.T, model *yat.Model, slot int) {
		before := Next(model, prompt)
		rounding := 0.0
		// Editing or saving widens a matrix, whose sums then go in another order.
		if !model.Weights().Blocks[1].Mix.Weight.Widened() {
			rounding = 1e-5
		}
		AllNear(t, "gain 1", Next(Must(whitebox.Amplify(model, 1, slot, 1)), prompt), before, rounding)
		amplified := Must(whitebox.Amplify(model, 1, slot, 5))
		edited := last(model, model.Output(), Must(model.Gain(1, slot, 5)))
		AllNear(t, "gain 5 as an edit", edited, last(amplified, model.Output()), 1e-3)
		if vec.Norm(vec.Minus(Next(amplified, prompt), before)) < 1e-3 {
			t.Error("gain 5 changes nothing")
		}
		AllNear(t, "the parent", Next(model, prompt), before, 0)

		path := filepath.Join(t.TempDir(), "m")
		if err := amplified.Save(path); err != nil {
			t.Fatal(err)
		}
		AllNear(t, "saved and loaded", Next(Must(yat.Load(path)), prompt), Next(amplified, prompt), rounding)
	})
}

func TestASweepCompilesOnce(t *testing.T) {
	eachModel(t, func(t *testing.T, model *yat.Model, slot int) {
		greedy, runtime := yat.Sampling{Tokens: 6}, Must(model.Runtime())
		memory, _ := model.Weights().Blocks[1].Locate(slot) // Each shape of memory has its own program to read it.
		Must(whitebox.Sweep(t.Context(), model, 1, memory.First, []float64{2, 3, 4}, prompt, greedy))
		before := runtime.Compilations()
		sweep := Must(whitebox.Sweep(t.Context(), model, 1, slot, []float64{0, 1, 40}, prompt, greedy))
		if runtime.Compilations() != before {
			t.Error("other gains of another slot compiled again")
		}
		if model.Weights().Tokens.Stored().Parts[0].Type.Quantized() {
			return // Generation rounds what meets a quantized matrix, and not what meets the amplified one.
		}
		amplified := Must(whitebox.Amplify(model, 1, slot, 40))
		if want := Must(amplified.Generate(t.Context(), prompt, greedy)); sweep.Samples[2].Text != want {
			t.Errorf("the sweep gives %q, and the amplified model %q", sweep.Samples[2].Text, want)
		}
	})
}

func TestTakeoverMatchesASearch(t *testing.T) {
	standardised := func(site yat.SiteKind) *yat.Model {
		model := withSAE(Tiny(yat.Yat, 3), site.At(1), yat.ReLU)
		weights := model.Weights()
		weights.Blocks[1].Memories[1].Standardised = true
		return Must(model.WithWeights(weights))
	}
	for _, model := range []*yat.Model{standardised(yat.FFNOutput), standardised(yat.Residual)} {
		takeoverMatchesASearch(t, model)
	}
	eachModel(t, func(t *testing.T, model *yat.Model, _ int) { takeoverMatchesASearch(t, model) })
}

func takeoverMatchesASearch(t *testing.T, model *yat.Model) {
	if weights := model.Weights(); model.Config().OutputNorms { // Such a norm caps what a slot can write.
		norm := &weights.Blocks[1].FFNOutputNorm
		norm.Gain = norm.Gain.Edited(func(gain []float32) { vec.Scale(gain, 4) })
		model = Must(model.WithWeights(weights))
	}
	reached := 0
	for slot := range min(model.Slots(1), 64) {
		threshold := Must(whitebox.Takeover(model, slot, prompt))
		if threshold.Reached {
			reached++
		}
		if threshold.Reached != threshold.Confirmed {
			t.Errorf("not confirmed: %s", threshold)
		}
		for gain := 1.0; gain < 1e5 && (!threshold.Reached || gain < 0.99*threshold.Gain); gain *= 3 {
			if vec.ArgMax(Next(Must(whitebox.Amplify(model, 1, slot, gain)), prompt)) == int(threshold.TokenID) {
				t.Errorf("it leads at gain %g already: %s", gain, threshold)
			}
		}
	}
	if reached < 5 {
		t.Errorf("only %d slots take over", reached)
	}
}

func TestCardsMatchAWholeRecording(t *testing.T) {
	eachModel(t, func(t *testing.T, model *yat.Model, slot int) {
		text := prompt + "\n" + data.Soliloquy
		options := whitebox.ContextOptions{Slots: []int{slot}}
		card := Must(whitebox.Contexts(t.Context(), model, 1, strings.NewReader(text), options)).Cards[0]
		tokens := Must(model.Tokenizer().Encode(text))
		var sizes []float32
		var windows [][]int32
		for window := range slices.Chunk(tokens, model.Span()) {
			windows = append(windows, window)
			pass := yat.Pass{Rows: yat.Rows(append(model.Start(), window...)), Record: []yat.Site{yat.Slots.At(1)}}
			recorded := Must(model.Run(t.Context(), pass))
			for _, activation := range recorded[yat.Slots.At(1)][0].Column(slot)[len(model.Start()):] {
				sizes = append(sizes, max(activation, -activation))
			}
		}
		quiet := func(size float32) bool { return float64(size) < card.Threshold }
		firing := slices.DeleteFunc(slices.Clone(sizes), quiet)
		Near(t, "position", float64(card.Contexts[0].Position), float64(vec.ArgMax(sizes)), 0)
		Near(t, "threshold", card.Threshold/float64(slices.Max(sizes)), 0.1, 0.01)
		Near(t, "firing rate", card.FiringRate, float64(len(firing))/float64(len(sizes)), 1e-9)
		counted := 0
		for _, count := range card.Histogram {
			counted += count
		}
		Near(t, "histogram", float64(counted), float64(len(sizes)), 0)
		without := Must(Must(whitebox.Amplify(model, 1, slot, 0)).Loss(t.Context(), windows))
		Near(t, "loss rise", card.LossRise, without-Must(model.Loss(t.Context(), windows)), 1e-5)
	})
}

func TestPeakCoversAllTheText(t *testing.T) {
	eachModel(t, func(t *testing.T, model *yat.Model, _ int) {
		var seen strings.Builder
		for _, token := range Must(whitebox.Peak(t.Context(), model, 1, data.Soliloquy)).Tokens {
			seen.WriteString(token.Token)
		}
		if seen.String() != data.Soliloquy {
			t.Errorf("it covers %q", seen.String())
		}
		tokens := Must(whitebox.Peak(t.Context(), model, 1, prompt)).Tokens
		strongest := slices.Max(last(model, yat.Slots.At(1)))
		if model.Weights().Blocks[1].Memories[0].Gates != nil {
			strongest = max(strongest, -slices.Min(last(model, yat.Slots.At(1))))
		}
		Near(t, "peak", tokens[len(tokens)-1].Peak/float64(strongest), 1, 1e-3)
	})
}

func TestPeakTakesAStringAsItIs(t *testing.T) {
	const text = "\ufeffa\x00b\r\n"
	var seen strings.Builder
	for _, token := range Must(whitebox.Peak(t.Context(), TinyGPT2(), 1, text)).Tokens {
		seen.WriteString(TinyGPT2().Tokenizer().Decode(token.TokenID))
	}
	if seen.String() != text {
		t.Errorf("it read %q", seen.String())
	}
}

func TestTheLensEndsAtThePrediction(t *testing.T) {
	eachModel(t, func(t *testing.T, model *yat.Model, _ int) {
		guesses := Must(whitebox.LogitLens(model, prompt, 3))
		Near(t, "probability", guesses.Layers[1].Top[0].Score, slices.Max(vec.Softmax(Next(model, prompt), 1)), 1e-4)
	})
}

func TestEveryVerbObeysTheStartToken(t *testing.T) {
	bare := TinyGPT2().WithStartToken(false)
	for _, c := range []struct {
		model *yat.Model
		text  string
	}{{TinyGPT2(), prompt}, {bare, tokenizers.EndOfText + prompt}} {
		got := Must(whitebox.Attribute(c.model, c.text)).Logit
		Near(t, "logit", got, float64(slices.Max(Next(TinyGPT2(), prompt))), 1e-4)
	}
	peak := func(model *yat.Model) float64 {
		return Must(whitebox.Peak(t.Context(), model, 1, prompt)).Tokens[0].Peak
	}
	first := Must(bare.Encode(prompt))[:1]
	site := yat.Slots.At(1)
	alone := Must(bare.Run(t.Context(), yat.Pass{Rows: yat.Rows(first), Record: []yat.Site{site}}))[site][0]
	Near(t, "peak without it", peak(bare), float64(slices.Max(alone.Values())), 1e-5)
	logit := func(model *yat.Model) float64 { return Must(whitebox.Attribute(model, prompt)).Logit }
	if peak(bare) == peak(TinyGPT2()) || logit(bare) == logit(TinyGPT2()) {
		t.Error("the setting changes nothing")
	}
}

func TestBadArguments(t *testing.T) {
	model := Tiny(yat.Yat, 1)
	Fails(t, Err(whitebox.Attribute(model, "café")), "'é'", "position 3")
	Fails(t, Err(whitebox.Attribute(model, "")), "empty")
	Fails(t, Err(whitebox.Attribute(model, prompt, whitebox.Token("to"))), "2 tokens")
	Fails(t, Err(whitebox.Attribute(model, prompt, whitebox.Token(""))), "0 tokens")
	Fails(t, Err(whitebox.Read(model, -1, whitebox.ReadOptions{})), "from 0 to 1")
	Fails(t, Err(whitebox.Read(model, 0, whitebox.ReadOptions{Slots: []int{24}})), "from 0 to 23")
	Fails(t, Err(whitebox.Read(model, 0, whitebox.ReadOptions{Lens: "wide"})), "exact or raw")
	Fails(t, Err(whitebox.Amplify(model, 0, 0, math.NaN())), "NaN")
	Fails(t, Err(whitebox.Peak(t.Context(), model, 2, prompt)), "from 0 to 1")
	Fails(t, Err(whitebox.Peak(t.Context(), model, 0, "")), "empty")
	Fails(t, Err(whitebox.Contexts(t.Context(), model, 0, strings.NewReader("To be é"), whitebox.ContextOptions{})),
		"'é'", "position 6")
	Fails(t, Err(whitebox.Trace(t.Context(), model, prompt, "sleep", whitebox.TraceOptions{})),
		`"sleep"`, "not in the prompt")

	used := Must(whitebox.Attribute(model, data.Soliloquy)).Prompt
	if used.Text != data.Soliloquy[used.Dropped:] || len(used.Text) != 32 {
		t.Errorf("a long prompt is reported as %s", used)
	}
}

func TestConcurrentAnalyses(t *testing.T) {
	runtime := Must(yat.NewRuntime(""))
	defer runtime.Close()
	model := Tiny(yat.Yat, 1).On(runtime)
	analyse := func(i int) string {
		edited := Must(whitebox.Amplify(model, 1, i, float64(i)))
		text := data.Soliloquy[:5+3*i]
		return fmt.Sprint(
			Must(whitebox.Attribute(edited, text)).Largest(3),
			Must(whitebox.Peak(t.Context(), edited, 1, text)),
			Must(edited.Generate(t.Context(), text, yat.Sampling{Tokens: 8})),
			Must(whitebox.Remember(edited, text, "be")),
		)
	}
	together := make([]string, 8)
	var group sync.WaitGroup
	for i := range together {
		group.Go(func() { together[i] = analyse(i) })
	}
	for range 2 { // Enough work to open the runtime's lanes.
		group.Go(func() {
			Must(model.Continue(t.Context(), slices.Repeat(yat.Rows([]int32{1}), 100), yat.Sampling{Tokens: 20}))
		})
	}
	group.Wait()
	for i, got := range together {
		if want := analyse(i); got != want {
			t.Errorf("together: %s\nalone: %s", got, want)
		}
	}
}
