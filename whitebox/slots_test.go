package whitebox_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/index"
	"github.com/yatbox/yatbox/whitebox/prototype"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

func TestRebuildEndsAtTheOutput(t *testing.T) {
	for _, model := range []*yat.Model{Tiny(yat.SwiGLU, 1), TinyGPT2()} {
		request := whitebox.RebuildRequest{Query: whitebox.Query{Prompt: prompt}, Layer: 1}
		rebuilt := Must(whitebox.Rebuild(t.Context(), model, request))
		Near(t, "error with every slot", rebuilt.Errors[model.Slots(1)-1], 0, 1e-5)
		whole := last(model, yat.FFNOutput.At(1))
		rest := last(model, yat.FFNOutput.At(1), Must(model.Gain(1, rebuilt.Slots[0], 0)))
		bias := model.Weights().Blocks[1].Memories[0].Bias.Values()
		Near(t, "error with one", rebuilt.Errors[0], vec.Norm(vec.Minus(rest, bias))/vec.Norm(whole), 1e-4)
	}
}

func TestContrastFindsAPlantedSlot(t *testing.T) {
	model, site := Tiny(yat.SwiGLU, 1), yat.FFNInput.At(1)
	rows := yat.Rows(Must(model.Encode("To be")), Must(model.Encode("or")))
	inputs := Must(model.Run(t.Context(), yat.Pass{Rows: rows, Record: []yat.Site{site}})).Last(site)
	for _, sign := range []int{1, -1} {
		weights := model.Weights()
		memory := &weights.Blocks[1].Memories[0]
		plant := func(matrix *yat.Tensor, column []float32) *yat.Tensor {
			return matrix.Edited(func(values []float32) {
				for i, value := range column {
					values[i*24+5] = value
				}
			})
		}
		memory.Gates = plant(memory.Gates, vec.Minus(inputs.Row(0), inputs.Row(1)))
		memory.Keys = plant(memory.Keys, make([]float32, 16))
		memory.KeyBias = memory.KeyBias.Edited(func(bias []float32) { bias[5] = float32(10 * sign) })
		request := whitebox.ContrastRequest{Layer: 1, Examples: []string{"To be"}, Contrasts: []string{"or"}}
		found := Must(whitebox.Contrast(t.Context(), Must(model.WithWeights(weights)), request))
		if found.Slot != 5 || found.Sign != sign {
			t.Errorf("with sign %d: %s", sign, found)
		}
	}
}

func TestPurity(t *testing.T) {
	on := func(token int32) index.Context { return index.Context{TokenIDs: []int32{9, token}, At: 1} }
	Near(t, "purity", whitebox.Card{Contexts: []index.Context{on(1), on(2), on(2), on(3)}}.Purity(), 0.5, 0)
}

func TestSplitNamesTheStrongestLatent(t *testing.T) {
	model := withSAE(Tiny(yat.Yat, 1), yat.FFNOutput.At(1), nn.Sparse)
	options := whitebox.ContextOptions{Slots: []int{3}}
	card := Must(whitebox.Contexts(t.Context(), model, 1, strings.NewReader(data.Soliloquy), options)).Cards[0]
	var strongest []int
	windows := slices.Chunk(Must(model.Encode(data.Soliloquy)), 32)
	err := model.Stream(t.Context(), yat.Slots.At(1), windows, func(window []int32, fired *yat.Tensor) {
		for position := range window {
			strongest = append(strongest, 24+vec.ArgMax(fired.Row(position)[24:]))
		}
	})
	count := 0
	meanings := Must(whitebox.Split(t.Context(), model, whitebox.SplitRequest{Card: card, Text: data.Soliloquy}))
	for _, meaning := range meanings {
		for _, c := range meaning.Contexts {
			if count++; err != nil || strongest[c.Position] != meaning.Latent {
				t.Errorf("latent %d at %s: %v", meaning.Latent, c, err)
			}
		}
	}
	Near(t, "contexts", float64(count), 8, 0)
	Fails(t, Err(whitebox.Split(t.Context(), model, whitebox.SplitRequest{Card: card, Text: "To be"})), "another text")
}

func TestSlotsShowStoredPrototypes(t *testing.T) {
	model := Tiny(yat.Yat, 1)
	corpus := Must(data.NewCorpus(strings.Repeat(data.Soliloquy, 2), model.Tokenizer()))
	prototypes := Must(whitebox.FindPrototypes(t.Context(), model, whitebox.PrototypeRequest{Corpus: corpus}))
	model = Must(prototype.With(model, prototypes))
	options := whitebox.ContextOptions{Slots: []int{5}}
	card := Must(whitebox.Contexts(t.Context(), model, 1, strings.NewReader(prompt), options)).Cards[0]
	if want := prototypes.At(1, 5).String(); !strings.Contains(card.String(), want) {
		t.Errorf("no %q in %s", want, card)
	}
}
