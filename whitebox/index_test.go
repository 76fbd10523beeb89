package whitebox_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/textfile"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/whitebox/index"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

func TestEffectsMatchTwoModelsLogits(t *testing.T) {
	eachModel(t, func(t *testing.T, model *yat.Model, slot int) {
		window := Must(model.Tokenizer().Encode(prompt + " to be"))
		logits := func(model *yat.Model) *yat.Tensor {
			tokens := slices.Concat(model.Start(), window)
			run := Must(model.Run(t.Context(), yat.Pass{Rows: yat.Rows(tokens), Record: []yat.Site{model.Output()}}))
			return Must(model.Logits(t.Context(), run[model.Output()][0])).Slice(len(model.Start()), len(tokens))
		}
		for layer, slot := range []int{2, slot} {
			with, without := logits(model), logits(zeroed(model, layer, slot))
			var divergences, rises []float64
			for position, target := range window[1:] {
				p, q := vec.Softmax(with.Row(position), 1), vec.Softmax(without.Row(position), 1)
				divergences = append(divergences, stat.KullbackLeibler(p, q))
				rises = append(rises, math.Log(p[target]/q[target]))
			}
			request := index.AblateRequest{Layer: layer, Slots: []int{0, slot}, Windows: [][]int32{window}}
			got := Must(whitebox.Ablate(t.Context(), model, request))[1]
			standardError := stat.StdErr(stat.StdDev(rises, nil), float64(len(rises)))
			AllNear(t, fmt.Sprint("layer ", layer), []float64{got.Divergence, got.LossRise, got.LossError},
				[]float64{stat.Mean(divergences, nil), stat.Mean(rises, nil), standardError}, 1e-5)
		}
	})
}

func TestTwoSamplesAgreeOnWhatMatters(t *testing.T) {
	compareSamples(t, Must(yat.Shakespeare()), 32, 7)
}

func TestTwoSmallSamplesAgreeOnWhatMattersInGPT2(t *testing.T) {
	GoBackendOnly(t)
	compareSamples(t, GPT2(t), 2, 5)
}

// compareSamples measures the last layer on two samples of so many windows, which share none. At least so many slots
// must be among the top ten of both.
func compareSamples(t *testing.T, model *yat.Model, windows, leastShared int) {
	tokens := Must(model.Tokenizer().Encode(Must(textfile.Read(Reference(t, "tinyshakespeare.txt")))))
	var samples [2]whitebox.Catalogue
	var leaders []int
	for i := range samples {
		index := Must(whitebox.NewIndex(model, whitebox.IndexOptions{Layers: []int{model.LastLayer()}}))
		var sample [][]int32
		for w := range windows {
			sample = append(sample, tokens[(2*w+i)*len(tokens)/(2*windows):][:model.TextWindow()])
		}
		if err := index.Add(t.Context(), sample...); err != nil {
			t.Fatal(err)
		}
		Must(index.Measure(t.Context(), model.LastLayer(), nil))
		samples[i].Cards = Must(index.Tallies(model.LastLayer()))
		for _, card := range samples[i].Ranked()[:10] {
			leaders = append(leaders, card.Slot.Slot)
		}
	}
	slices.Sort(leaders)
	shared, within := 20-len(slices.Compact(leaders)), 0.0
	for slot, a := range samples[0].Cards {
		if b := samples[1].Cards[slot]; math.Abs(a.LossRise-b.LossRise) < 2*math.Hypot(a.LossError, b.LossError) {
			within += 1 / float64(len(samples[0].Cards))
		}
	}
	t.Logf("samples of %d tokens share %d of their top ten; %.1f%% of the losses agree within two standard errors",
		samples[0].Cards[0].LossTokens, shared, 100*within)
	if Near(t, "losses within two errors", within, 0.95, 0.04); shared < leastShared {
		t.Error("too few are shared")
	}
}

func TestEachSignHasItsContextsAndItsTokens(t *testing.T) {
	model := withoutFinalBias(Tiny(yat.SwiGLU, 1))
	cards := soliloquyCards(t, model, 1, whitebox.ContextOptions{Top: 2})
	for _, sign := range []int{1, -1} {
		card := cards[slices.IndexFunc(cards, func(card whitebox.Card) bool { return card.Sign == sign })]
		loud := Must(whitebox.Amplify(model, 1, card.Slot.Slot, 1e5))
		for _, side := range []struct {
			contexts []index.Context
			writes   lens.Ranking
		}{{card.Contexts, card.Writes}, {card.OppositeContexts, card.Opposite}} {
			for _, c := range side.contexts[:2] {
				written := vec.ArgMax(Next(loud, data.Soliloquy[c.Position/32*32:c.Position+1]))
				if int32(written) != side.writes[0].TokenID {
					t.Errorf("at %s the amplified slot writes token %d, and its card says %v",
						c, written, side.writes[0])
				}
			}
		}
	}
}

func TestAnIndexResumesFromItsFile(t *testing.T) {
	model, text := Tiny(yat.SwiGLU, 1), data.RandomText(data.CharsOf(data.Soliloquy), 9000, 1)
	options := whitebox.IndexOptions{Top: 3, LossTokens: 128}
	whole, stopped := Must(whitebox.NewIndex(model, options)), Must(whitebox.NewIndex(model, options))
	ctx, stop := context.WithCancel(t.Context())
	var file bytes.Buffer
	err := stopped.Scan(ctx, strings.NewReader(text), func(done, total int) {
		card := Must(stopped.CardsAt(t.Context(), 0, 5))[0]
		if total != 9000 || card.Contexts[0].Position >= done || card.LossTokens != 0 {
			t.Errorf("after %d of %d tokens: %s", done, total, card)
		}
		stop()
	})
	if !errors.Is(err, context.Canceled) || stopped.Complete() || stopped.Save(&file) != nil {
		t.Fatal(err)
	}
	resumed := Must(index.Load(bytes.NewReader(file.Bytes()), model))
	Fails(t, resumed.Scan(t.Context(), strings.NewReader("a"+text), nil), "another text")
	Fails(t, resumed.Scan(t.Context(), strings.NewReader("a"), nil), "another text")
	for _, index := range []*whitebox.Index{whole, resumed} {
		err := index.Scan(t.Context(), io.MultiReader(strings.NewReader(text)), nil)
		if err != nil || !index.Complete() || index.Tokens() != 9000 {
			t.Fatal(err, index.Tokens())
		}
		Must(index.Measure(t.Context(), 0, []int{5}))
	}
	for layer := range 2 {
		got, want := Must(resumed.CardsAt(t.Context(), layer)), Must(whole.CardsAt(t.Context(), layer))
		if !reflect.DeepEqual(got, want) {
			t.Errorf("resumed: %s\nat one go: %s", got[5], want[5])
		}
	}
	Fails(t, Err(index.Load(bytes.NewReader(file.Bytes()), Tiny(yat.SwiGLU, 2))), "another model")
	Fails(t, Err(index.Load(bytes.NewReader(file.Bytes()[:file.Len()-3]), model)), "damaged")
}

func TestContextsReportsBothPhases(t *testing.T) {
	ends := map[string][2]int{}
	ctx := yat.WithProgress(t.Context(), func(stage string, done, total int) { ends[stage] = [2]int{done, total} })
	twoWindows := strings.NewReader(data.Soliloquy[:64])
	Must(whitebox.Contexts(ctx, Tiny(yat.ReLU, 1), 0, twoWindows, whitebox.ContextOptions{}))
	if ends["reading tokens"] != [2]int{64, 64} || ends["removing slots"] != [2]int{2 * 24, 2 * 24} {
		t.Errorf("progress ends at %v", ends)
	}
}

func TestAnIndexTakesWindowsOfTokens(t *testing.T) {
	model := Tiny(yat.SwiGLU, 1)
	index, tokens := Must(whitebox.NewIndex(model, whitebox.IndexOptions{})), Must(model.Encode(prompt))
	if err := index.Add(t.Context(), tokens[:4], tokens[4:]); err != nil {
		t.Fatal(err)
	}
	for _, card := range Must(index.Tallies(1)) {
		for _, c := range slices.Concat(card.Contexts, card.OppositeContexts) {
			if c.TokenIDs[c.At] != tokens[c.Position] {
				t.Errorf("slot %d: %+v", card.Slot.Slot, c)
			}
		}
		if len(card.Contexts) == 0 || card.Tokens != len(tokens) {
			t.Errorf("the card is %+v", card)
		}
	}
	Fails(t, index.Add(t.Context(), make([]int32, 33)), "from 1 to 32")
}

func TestConcurrentUseOfAnIndex(t *testing.T) {
	model := Tiny(yat.Yat, 1)
	index := Must(whitebox.NewIndex(model, whitebox.IndexOptions{LossTokens: 64}))
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if err := index.Add(t.Context(), Must(model.Encode(prompt))); err != nil {
				t.Error(err)
			}
			Must(index.Measure(t.Context(), 1, []int{2}))
			card := Must(index.CardsAt(t.Context(), 1, 2))[0]
			if card.LossTokens == 0 || index.Save(io.Discard) != nil {
				t.Errorf("%s", card)
			}
		})
	}
	group.Wait()
	Near(t, "tokens", float64(index.Tokens()), float64(4*len(prompt)), 0)
}

func TestOnlyRealFiringCounts(t *testing.T) {
	// This slot is nearly always in GELU's dip, which is a tenth as deep as its peak is high.
	weights := Tiny(yat.GELU, 1).Weights()
	ffn := &weights.Blocks[1].Memories[0]
	ffn.KeyBias = ffn.KeyBias.Edited(func(biases []float32) { biases[0] = -1.5 })
	model := Must(Tiny(yat.GELU, 1).WithWeights(weights))
	card := soliloquyCards(t, model, 1, whitebox.ContextOptions{Slots: []int{0}})[0]
	tokens, positive := Must(model.Encode(data.Soliloquy)), 0.0
	windows := slices.Chunk(tokens, model.TextWindow())
	Must(0, model.Stream(t.Context(), yat.Slots.At(1), windows, func(_ []int32, fired *yat.Tensor) {
		for _, activation := range fired.Column(0) {
			if activation > 0 {
				positive += 1 / float64(len(tokens))
			}
		}
	}))
	if card.FiringRate > positive || card.Sign < 0 {
		t.Errorf("it fires on %.3f of the tokens, with sign %d, and is positive on %.3f",
			card.FiringRate, card.Sign, positive)
	}
}

func TestWithoutAStartTokenTheFirstPositionIsTheSink(t *testing.T) {
	model := TinyOf("qwen2").WithStartToken(false)
	for _, card := range soliloquyCards(t, model, 0, whitebox.ContextOptions{}) {
		for _, c := range slices.Concat(card.Contexts, card.OppositeContexts) {
			if c.Position%model.TextWindow() == 0 {
				t.Fatalf("slot %d has a context at the start of a window", card.Slot.Slot)
			}
		}
	}
	for _, n := range Must(circuit.Graph(t.Context(), model, circuit.GraphRequest{Prompt: prompt})).Nodes {
		if n.Position == 0 {
			t.Errorf("the graph has %s", n.ID)
		}
	}
	tokens, site := Must(model.Encode(prompt)), yat.Slots.At(0)
	recording := Must(model.Run(t.Context(), yat.Pass{Rows: yat.Rows(tokens), Record: []yat.Site{site}}))
	rest := recording[site][0].Slice(1, len(tokens))
	AllNear(t, "means", Must(circuit.MeansOn(t.Context(), model, prompt))[0].Values(), rest.MeanRow(), 1e-5)
	Must(0, model.Stream(t.Context(), site, slices.Values([][]int32{tokens}), func(_ []int32, vectors *yat.Tensor) {
		AllNear(t, "streamed", vectors.Values(), rest.Values(), 1e-5)
	}))
}

// zeroed clears a slot's value. Unlike Amplify, it leaves the keys of the model's memories as they are.
func zeroed(model *yat.Model, layer, slot int) *yat.Model {
	weights := model.Weights()
	home, index := weights.Blocks[layer].Locate(slot)
	width := model.Config().Width
	weights.Blocks[layer].Memories[home.Index].Values = home.Values.Edited(func(values []float32) {
		clear(values[width*index:][:width])
	})
	return Must(model.WithWeights(weights))
}

func soliloquyCards(t *testing.T, model *yat.Model, layer int, options whitebox.ContextOptions) []whitebox.Card {
	return Must(whitebox.Contexts(t.Context(), model, layer, strings.NewReader(data.Soliloquy), options)).Cards
}
