package whitebox_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

func named(a *whitebox.Attribution, name string) whitebox.Part {
	return a.Parts[slices.IndexFunc(a.Parts, func(p whitebox.Part) bool { return p.Name == name })]
}

func values(parts []whitebox.Part) (all []float64) {
	for _, part := range parts {
		all = append(all, part.Value)
	}
	return all
}

// A part is measured here by runs alone: remove the slot, and read the difference
// that it makes to the final stream through the compiled head.
func TestAPartIsWhatRemovingItsSourceTakesAway(t *testing.T) {
	eachModel(t, func(t *testing.T, model *yat.Model, slot int) {
		off, norm, raw := Must(model.Gain(1, slot, 0)), model.Weights().Blocks[1].FFNOutputNorm, nn.RawFFN.At(1)
		written := vec.Minus(last(model, model.Output()), last(model, model.Output(), off))
		// A part holds every divisor still, so undo what a norm on the FFN's output made up for.
		rescaling := norm.Divisor(last(model, raw, off)) / norm.Divisor(last(model, raw))
		vec.AddScaled(written, 1-rescaling, last(model, yat.FFNOutput.At(1), off))
		streams := yat.Matrix(written, make([]float32, len(written)), last(model, model.Output()))
		logits := Must(yat.Uncapped(model).Logits(t.Context(), streams))
		alone := vec.Centred(vec.Minus(logits.Row(0), logits.Row(1)))
		finalNorm := model.Weights().FinalNorm
		ratio := finalNorm.Divisor(written) / finalNorm.Divisor(last(model, model.Output()))
		for _, id := range []int32{3, 11} {
			request := whitebox.AttributeRequest{Query: whitebox.Query{Prompt: prompt}, TokenID: &id}
			a := Must(whitebox.AttributeAt(t.Context(), model, request))
			at := slices.IndexFunc(a.Parts, func(p whitebox.Part) bool {
				return p.Source == whitebox.FromSlot && p.Layer == 1 && p.Index == slot
			})
			Near(t, a.Parts[at].Name, a.Parts[at].Value, ratio*float64(alone[id]), 1e-4)
			Near(t, "shared", a.Shared(), vec.Mean(logits.Row(2)), 1e-4)
		}
	})
}

// Adding one vector to every row of the unembedding changes no probability.
func TestWhatAllTokensShareChangesNoExplanation(t *testing.T) {
	model := Tiny(yat.SwiGLU, 1)
	weights, offset := model.Weights(), vec.Normal(rand.New(rand.NewPCG(1, 1)), 16, 5)
	weights.Unembedding = weights.Unembedding.Edited(func(values []float32) {
		for row := range slices.Chunk(values, 16) {
			vec.AddScaled(row, 1, offset)
		}
	})
	shifted := Must(model.WithWeights(weights))
	explain := func(model *yat.Model) (figures []float64) {
		figures = values(Must(whitebox.Attribute(model, prompt)).Largest(20))
		for _, slot := range Must(whitebox.Writers(model, 1, "e", 3, whitebox.ReadOptions{})).Slots {
			figures = append(figures, float64(slot.Slot), slot.Writes[0].Score, slot.Opposite[0].Score)
		}
		votes := Must(whitebox.Vote(model, prompt, 1, whitebox.Exact))
		threshold := Must(whitebox.Takeover(model, 2, prompt))
		return append(figures, votes.Total, votes.Pushes[0].Push, float64(threshold.TokenID))
	}
	AllNear(t, "figures", explain(shifted), explain(model), 1e-3)

	request := whitebox.AttributeRequest{Query: whitebox.Query{Prompt: prompt}, Raw: true}
	raw := Must(whitebox.AttributeAt(t.Context(), shifted, request))
	Near(t, "raw error", raw.Error, 0, 1e-3)
	if raw.Shared() != 0 || raw.Largest(1)[0] == Must(whitebox.Attribute(shifted, prompt)).Largest(1)[0] {
		t.Errorf("the raw form is centred: %s", raw)
	}
}

func TestPartsSumUnderAnyEditAtAnyPosition(t *testing.T) {
	eachModel(t, func(t *testing.T, model *yat.Model, slot int) {
		tokens, shift := Must(model.Encode(prompt)), vec.Normal(rand.New(rand.NewPCG(2, 2)), model.Config().Width, 1)
		edits := []yat.Edit{Must(model.Gain(1, slot, -2))}
		for _, site := range []yat.Site{
			yat.AttentionOutput.At(0), yat.Middle.At(0), yat.FFNOutput.At(0), yat.Residual.At(0),
			yat.Input.At(1), yat.Heads.At(1),
		} {
			width := len(last(model, site))
			edits = append(edits, yat.Edit{Site: site, Position: 2, Shift: slices.Repeat(shift, 4)[:width]})
		}
		later := yat.Edit{Site: yat.Residual.At(0), Position: 3, Shift: shift}
		query := whitebox.Query{Tokens: tokens, Position: new(2), Edits: append(edits, later)}
		row := yat.Row{Tokens: tokens[:3], Edits: edits}
		logits := Must(yat.Uncapped(model).NextLogits(t.Context(), row)).Row(0)
		request := whitebox.AttributeRequest{Query: query, Weights: map[int32]float64{4: 0.5, 5: 2}}
		a := Must(whitebox.AttributeAt(t.Context(), model, request))
		Near(t, "sum", sumOf(a.Parts), float64(0.5*logits[4]+2*logits[5]), 1e-3)
		lens := Must(whitebox.LogitLensAt(t.Context(), model, whitebox.LensRequest{Query: query}))
		logits = Must(model.NextLogits(t.Context(), row)).Row(0)
		Near(t, "the lens", lens.Layers[1].Probability, slices.Max(vec.Softmax(logits, 1)), 1e-4)
	})
}

func TestEditsFollowALongPromptsEnd(t *testing.T) {
	model, text := Tiny(yat.Yat, 1), data.Soliloquy[:50]
	at := func(text string, positions ...int) *whitebox.Attribution {
		query := whitebox.Query{Prompt: text}
		for _, position := range positions {
			query.Edits = append(query.Edits, yat.Replace(yat.Input.At(1), position, make([]float32, 16)))
		}
		return Must(whitebox.AttributeAt(t.Context(), model, whitebox.AttributeRequest{Query: query}))
	}
	Near(t, "logit", at(text, 3, 48).Logit, at(text[18:], 30).Logit, 1e-6)
}

func TestAttributeASplicedYatMemory(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	decoder := Random(rng, 0.3, 5, 16)
	model := Must(Tiny(yat.GELU, 1).WithMemory(1, yat.Memory{
		Kind:    yat.Yat,
		Splice:  nn.Replacing(yat.FFNOutput),
		Keys:    Random(rng, 0.3, 16, 5),
		Values:  decoder,
		Decoder: decoder,
		Offset:  yat.Filled(0),
		Epsilon: yat.Filled(0),
	}))
	Near(t, "sum", sumOf(Must(whitebox.Attribute(model, prompt)).Parts), float64(slices.Max(Next(model, prompt))), 1e-4)
}

func TestPartsSumThroughStandardisedAutoencoders(t *testing.T) {
	rng, model := rand.New(rand.NewPCG(4, 4)), TinyOf("llama") // Its norm, unlike a LayerNorm, sees the mean.
	for i, site := range []yat.Site{yat.FFNOutput.At(0), yat.Residual.At(0), yat.Residual.At(0), yat.FFNOutput.At(1)} {
		memory := yat.Memory{
			Kind:         yat.ReLU,
			Splice:       nn.Replacing(site.Kind),
			Standardised: true,
			Keys:         Random(rng, 0.3, 16, 5),
			Values:       Random(rng, 0.3, 5, 16),
			KeyBias:      yat.Filled(1, 5),
			Bias:         Random(rng, 0.3, 16),
		}
		if i < 3 {
			memory.Decoder = Random(rng, 0.3, 5, 16)
		}
		model = Must(model.WithMemory(site.Layer, memory))
	}
	Near(t, "sum", sumOf(Must(whitebox.Attribute(model, prompt)).Parts), float64(slices.Max(Next(model, prompt))), 1e-4)
}

func TestPaddingIsNeverListed(t *testing.T) {
	model := TinyOf("gpt_neox")
	size := model.Tokenizer().Size()
	slot := Must(whitebox.Read(model, 1, whitebox.ReadOptions{Slots: []int{0}, Top: model.Vocabulary()})).Slots[0]
	guess := Must(whitebox.LogitLens(model, prompt, model.Vocabulary())).Layers[0]
	if size == model.Vocabulary() || len(slot.Writes) != size || len(guess.Top) != size {
		t.Errorf("of %d tokens and %d logits, read lists %d and the lens %d",
			size, model.Vocabulary(), len(slot.Writes), len(guess.Top))
	}
}

func TestMeanAttribution(t *testing.T) {
	model := Tiny(yat.ReLU, 1)
	var requests []whitebox.AttributeRequest
	head, logit := 0.0, 0.0
	for _, text := range []string{"To be", "or not", "to"} {
		request := whitebox.AttributeRequest{Query: whitebox.Query{Prompt: text}, Token: text[:1], Versus: "e"}
		requests = append(requests, request)
		a := Must(whitebox.Attribute(model, text, whitebox.Token(text[:1]), whitebox.Versus("e")))
		head, logit = head+named(a, "attn1.head1").Value/3, logit+a.Logit/3
	}
	mean := Must(whitebox.MeanAttribution(t.Context(), model, requests))
	got := []float64{named(mean, "attn1.head1").Value, mean.Logit, sumOf(mean.Parts)}
	AllNear(t, "means", got, []float64{head, logit, logit}, 1e-5)
	requests[1].Versus = ""
	Fails(t, Err(whitebox.MeanAttribution(t.Context(), model, requests)), "prompt 1", "other parts")
}

func TestBadRequests(t *testing.T) {
	query := whitebox.Query{Prompt: "To"}
	pastTheEnd := yat.Edit{Site: yat.Input.At(0), Position: 2}
	for want, request := range map[string]whitebox.AttributeRequest{
		"from 0 to 1":        {Query: whitebox.Query{Prompt: "To", Position: new(2)}},
		"id is 999":          {Query: whitebox.Query{Tokens: []int32{999}}},
		"id is -1":           {Query: query, VersusID: new(int32(-1))},
		"both a prompt":      {Query: whitebox.Query{Prompt: "To", Tokens: []int32{1}}},
		"both as":            {Query: query, Token: "e", TokenID: new(int32(1))},
		"tokens and weights": {Query: query, Token: "e", Weights: map[int32]float64{1: 1}},
		"edit's position":    {Query: whitebox.Query{Prompt: "To", Edits: []yat.Edit{pastTheEnd}}},
	} {
		Fails(t, Err(whitebox.AttributeAt(t.Context(), Tiny(yat.Yat, 1), request)), want)
	}
}

// withoutFinalBias returns a model that predicts a slot's top token when it is loud enough.
func withoutFinalBias(model *yat.Model) *yat.Model {
	weights := model.Weights()
	weights.FinalNorm.Bias = yat.Filled(0, 16)
	return Must(model.WithWeights(weights))
}

func TestAGatedSlotIsReadWithTheSignThatItFiresWith(t *testing.T) {
	model := withoutFinalBias(Tiny(yat.SwiGLU, 3))
	slot := vec.ArgMax(vec.Minus(make([]float32, 24), last(model, yat.Slots.At(1))))
	loudest := int32(vec.ArgMax(Next(Must(whitebox.Amplify(model, 1, slot, 1e5)), prompt)))
	read := Must(whitebox.Read(model, 1, whitebox.ReadOptions{Slots: []int{slot}})).Slots[0]
	threshold := Must(whitebox.Takeover(model, slot, prompt))
	sweep := Must(whitebox.Sweep(t.Context(), model, 1, slot, []float64{1}, prompt, yat.Sampling{Tokens: 1}))
	options := whitebox.ReadOptions{Slots: []int{slot}}
	writer := Must(whitebox.Writers(model, 1, fmt.Sprint("id:", loudest), 1, options)).Slots[0]
	for what, id := range map[string]int32{
		"read":     read.Opposite[0].TokenID,
		"takeover": threshold.TokenID,
		"sweep":    sweep.TokenID,
		"writer":   writer.Writes[0].TokenID,
	} {
		if id != loudest {
			t.Errorf("%s names token %d, and the amplified slot writes %d", what, id, loudest)
		}
	}
	if !threshold.Confirmed || writer.Sign != -1 {
		t.Errorf("%s\n%s", threshold, writer)
	}
}

func TestTheLargestPartsAreThoseOfAFullSort(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var a whitebox.Attribution
	for i := range 200 {
		a.Parts = append(a.Parts, whitebox.Part{Index: i, Source: whitebox.FromSlot, Value: float64(rng.IntN(41) - 20)})
	}
	sorted := slices.SortedStableFunc(slices.Values(a.Parts), func(p, q whitebox.Part) int {
		return cmp.Compare(math.Abs(q.Value), math.Abs(p.Value))
	})
	for n, kept := range map[int]int{-1: 0, 0: 0, 1: 1, 30: 30, 200: 200, 999: 200} {
		if got := a.Largest(n); !slices.Equal(got, sorted[:kept]) {
			t.Errorf("the %d largest are %v", n, got)
		}
	}
}
