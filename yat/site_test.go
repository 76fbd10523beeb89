package yat_test

import (
	"context"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

func allSites(model *yat.Model, layer int) []yat.Site {
	kinds := slices.DeleteFunc(model.Config().SiteKinds(), model.Weights().Blocks[layer].Lacks)
	return yat.Sites([]int{layer}, kinds...)
}

func record(model *yat.Model, row yat.Row, sites ...yat.Site) yat.Recording {
	return Must(model.Run(context.Background(), yat.Pass{Rows: []yat.Row{row}, Record: sites}))
}

func TestSitesFollowFromEachOther(t *testing.T) {
	for _, family := range []string{"qwen3", "llama", "gpt_neox"} {
		model := TinyOf(family)
		tokens, c := Must(model.Encode("The town met")), model.Config()
		run, last, width := record(model, yat.Row{Tokens: tokens}, allSites(model, 1)...), len(tokens)-1, c.HeadWidth()
		at := func(kind yat.SiteKind, position int) []float32 { return run[kind.At(1)][0].Row(position) }
		var pattern []float64
		heads := make([]float32, c.Heads*width)
		for head := range c.Heads {
			shared, scores := head/(c.Heads/c.KVHeads())*width, make([]float32, len(tokens))
			for position := range tokens {
				query, key := at(yat.Queries, last)[head*width:][:width], at(yat.Keys, position)[shared:][:width]
				scores[position] = float32(vec.Dot(query, key))
			}
			for position, share := range vec.Softmax(scores, math.Sqrt(float64(width))) {
				pattern = append(pattern, share)
				vec.AddScaled(heads[head*width:][:width], share, at(yat.Values, position)[shared:][:width])
			}
		}
		AllNear(t, "pattern", at(yat.Pattern, last), pattern, 1e-5)
		AllNear(t, "heads", at(yat.Heads, last), heads, 1e-5)
		AllNear(t, "middle", vec.Minus(at(yat.Middle, last), at(yat.Input, last)), at(yat.AttentionOutput, last), 1e-5)
		AllNear(t, "residual", vec.Minus(at(yat.Residual, last), at(yat.Middle, last)), at(yat.FFNOutput, last), 1e-5)
		if c.FFN == nn.ExactGELU {
			s := float64(at(yat.Preactivation, last)[5])
			Near(t, "slot", float64(at(yat.Slots, last)[5]), s*math.Erfc(-s/math.Sqrt2)/2, 1e-5)
		}
		lastOnly := yat.Pass{Rows: yat.Rows(tokens), Record: allSites(model, 1), LastOnly: true}
		narrow := Must(model.Run(t.Context(), lastOnly))
		for site := range run {
			AllNear(t, "only the last "+string(site.Kind), narrow[site][0].Values(), at(site.Kind, last), 1e-5)
		}
	}
}

func TestAnEditCanNameHeads(t *testing.T) {
	model := TinyOf("llama")
	tokens := Must(model.Encode("The town met"))
	mask := slices.Concat(slices.Repeat([]float32{1}, 16), make([]float32, 8), slices.Repeat([]float32{1}, 8))
	noPattern := yat.Edit{Site: yat.Pattern.At(1), Position: len(tokens) - 1, Only: []int{2}, Scale: []float32{0}}
	logits := Must(model.NextLogits(t.Context(),
		yat.Row{Tokens: tokens, Edits: []yat.Edit{{Site: yat.Heads.At(1), Position: yat.Everywhere, Scale: mask}}},
		yat.Row{Tokens: tokens, Edits: []yat.Edit{Must(yat.GainAt(model, yat.Heads.At(1), 2, 0))}},
		yat.Row{Tokens: tokens, Edits: []yat.Edit{noPattern}},
		yat.Row{Tokens: tokens}))
	AllNear(t, "a named head", logits.Row(1), logits.Row(0), 1e-5)
	AllNear(t, "its pattern", logits.Row(2), logits.Row(0), 1e-5)
	if vec.Norm(vec.Minus(logits.Row(3), logits.Row(0))) < 0.1 {
		t.Error("the head does nothing")
	}
	Fails(t, Err(yat.GainAt(model, yat.Heads.At(1), 4, 0)), "head is 4", "from 0 to 3")
	noSuchHead := yat.Row{Tokens: tokens, Edits: []yat.Edit{{Site: yat.Keys.At(0), Only: []int{2}}}}
	Fails(t, Err(model.NextLogits(t.Context(), noSuchHead)), "head is 2", "from 0 to 1")
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	models := []*yat.Model{Tiny(yat.Yat, 7), TinyOf("qwen3"), TinyOf("gpt_neox"), TinyOf("mixtral"), TinyOf("qwen3_5")}
	for _, model := range models {
		const position = 3
		stepAt := func(site yat.Site) float64 {
			if model.Config().Recurrent() && site.Kind.Order() < yat.Heads.Order() {
				return 5e-4 // A delta layer's heads are small before their norm, so a longer step would show its curve.
			}
			return 0.01
		}
		rng, tokens := rand.New(rand.NewPCG(7, 7)), Must(model.Encode("To be, or"))
		weights, sites := Random(rng, 0.3, 1, model.Vocabulary()), allSites(model, 0)
		got := Must(yat.Gradients(t.Context(), model, nn.Backward{
			Pass: yat.Pass{Rows: yat.Rows(tokens), Record: sites}, Places: []nn.Place{{Position: len(tokens) - 1}},
			Metric: func(*yat.Tensor) *yat.Tensor { return weights },
		}))
		var rows []yat.Row
		var slopes []float64
		for _, site := range sites {
			direction := Random(rng, 1, model.Axes(site, len(tokens)).Width())
			if site.Kind == yat.Pattern { // Attention to the future would make padding count.
				direction = direction.Edited(func(d []float32) {
					for head := range slices.Chunk(d, len(tokens)) {
						clear(head[position+1:])
					}
				})
			}
			slopes = append(slopes, vec.Dot(got.Gradients[site][0].Row(position), direction.Values()))
			for _, by := range []float64{stepAt(site), -stepAt(site)} {
				shift := direction.Edited(func(d []float32) { vec.Scale(d, by) }).Values()
				edit := yat.Edit{Site: site, Position: position, Shift: shift}
				rows = append(rows, yat.Row{Tokens: tokens, Edits: []yat.Edit{edit}})
			}
		}
		logits := Must(model.NextLogits(t.Context(), rows...))
		for i, site := range sites {
			want := vec.Dot(vec.Minus(logits.Row(2*i), logits.Row(2*i+1)), weights.Values()) / (2 * stepAt(site))
			Near(t, string(site.Kind), slopes[i], want, 2e-3+0.01*math.Abs(want))
		}
	}
}

// A small pass keeps its matrix products for the way back. One with a hundred million activations computes them again.
func TestALargePassHasTheGradientsOfASmallOne(t *testing.T) {
	config, rng := TinyConfig(yat.ReLU), rand.New(rand.NewPCG(3, 3))
	config.Slots = 8192
	random := func(_ yat.Parameter, shape []int) (*yat.Tensor, error) { return Random(rng, 0.3, shape...), nil }
	model := Must(yat.New(config, data.CharsOf(data.Soliloquy), random))
	tokens, site := Must(model.Encode("To be, or not")), yat.Input.At(0)
	gradient := func(rows int) []float32 {
		return Must(yat.Gradients(t.Context(), model, nn.Backward{
			Pass:   yat.Pass{Rows: slices.Repeat(yat.Rows(tokens), rows), Record: []yat.Site{site}},
			Places: []nn.Place{{Row: rows - 1, Position: len(tokens) - 1}},
			Metric: func(logits *yat.Tensor) *yat.Tensor { return logits },
		})).Gradients[site][rows-1].Values()
	}
	small := gradient(1)
	AllNear(t, "gradient", gradient(384), small, 1e-5*vec.Norm(small))
}

// These have no biases, so their linear copies are linear in the embeddings, and relevance is conserved.
func TestRelevanceSumsToTheMetric(t *testing.T) {
	relevanceSumsToTheMetric(t, TinyOf("llama"))
	relevanceSumsToTheMetric(t, TinyOf("qwen3_5"))
}

func relevanceSumsToTheMetric(t *testing.T, model *yat.Model) {
	tokens, sites := Must(model.Encode("To be, or")), []yat.Site{yat.Input.At(0), yat.Middle.At(1)}
	var logit float64
	got := Must(yat.Gradients(t.Context(), model, nn.Backward{
		Pass:      yat.Pass{Rows: yat.Rows(tokens), Record: sites},
		Places:    []nn.Place{{Position: len(tokens) - 1}},
		Relevance: true,
		Metric: func(logits *yat.Tensor) *yat.Tensor {
			logit = float64(logits.Row(0)[9])
			return yat.Filled(0, logits.Shape()...).Edited(func(g []float32) { g[9] = 1 })
		},
	}))
	for _, site := range sites {
		Near(t, string(site.Kind), vec.Dot(got.Values[site][0].Values(), got.Gradients[site][0].Values()), logit, 1e-4)
	}
}

func TestAPastStandsInForTheFirstTokens(t *testing.T) {
	for _, model := range []*yat.Model{TinyGPT2(), TinyOf("llama"), TinyOf("qwen3_5_text")} {
		tokens, site := Must(model.Encode("To be, or not to be")), yat.Slots.At(0)
		edit := yat.Edit{Site: yat.FFNOutput.At(0), Position: 5, Shift: yat.Filled(0.5, 16).Values()}
		row := yat.Row{Tokens: tokens, Edits: []yat.Edit{edit}}
		kept := record(model, row, model.PastSites(0)...)
		rows := []yat.Row{row, row, row}
		rows[1].Past, rows[2].Past = kept.Past(0, 2), kept.Past(0, 5)
		last := len(tokens) - 1
		got := Must(yat.Gradients(t.Context(), model, nn.Backward{
			Pass: yat.Pass{Rows: rows, Record: []yat.Site{site, model.Output()}}, At: model.Output(),
			Places: []nn.Place{{Row: 0, Position: last}, {Row: 1, Position: last}, {Row: 2, Position: last}},
			Metric: func(stream *yat.Tensor) *yat.Tensor { return stream },
		}))
		outputs, gradients := got.Values[model.Output()], got.Gradients[site]
		for i, row := range rows {
			AllNear(t, "output", outputs[i].Values(), outputs[0].Slice(row.First(), len(tokens)).Values(), 1e-4)
			AllNear(t, "gradient", gradients[i].Values(), gradients[0].Slice(row.First(), len(tokens)).Values(), 1e-3)
		}
		Fails(t, Err(model.NextLogits(t.Context(), yat.Row{Tokens: tokens, Past: &yat.Past{Length: 2}})), "past lacks")
	}
}

// A long row runs in pieces, and a long generation settles its cache and outgrows it. The training graph does neither.
func TestLongRowsMatchOneWholePass(t *testing.T) {
	longRowsMatch(t, Must(yat.Open(t.Context(), variant(t, "llama", `"max_position_embeddings": 4096`, nil))))
	longRowsMatch(t, roomyQwen(t))
}

func longRowsMatch(t *testing.T, model *yat.Model) {
	tokens := Must(model.Encode(strings.Repeat(data.Soliloquy, 4)))[:1100]
	whole := func(tokens []int32) *yat.Tensor { return wholePass(model, tokens) }
	next := Must(model.NextLogits(t.Context(), yat.Row{Tokens: tokens})).Row(0)
	AllNear(t, "logits", next, whole(tokens).Row(len(tokens)-1), 1e-3)

	prompts := yat.Rows(tokens[:230], tokens[:7])
	for i, added := range Must(model.Continue(t.Context(), prompts, yat.Sampling{Tokens: 100, Endless: true})) {
		prompt := prompts[i].Tokens
		logits := whole(slices.Concat(prompt, added, tokens)[:len(tokens)])
		for step, token := range added {
			if row := logits.Row(len(prompt) - 1 + step); row[token] < slices.Max(row)-1e-3 {
				t.Fatalf("row %d, step %d: token %d is not the likeliest", i, step, token)
			}
		}
	}
}

func TestWriteStreamsWhatGenerateReturns(t *testing.T) {
	model, sampling := TinyGPT2(), yat.Sampling{Tokens: 50, Temperature: 3, Endless: true}
	row, want := yat.Row{Tokens: Must(model.Encode("Hi"))}, Must(model.Generate(t.Context(), "Hi", sampling))
	var pieces []string
	for piece, err := range model.Write(t.Context(), row, sampling) {
		pieces = append(pieces, Must(piece, err).Text)
	}
	characters := 0
	for _, piece := range pieces {
		characters += utf8.RuneCountInString(piece)
	}
	if strings.Join(pieces, "") != want || len(pieces) < 25 || len(pieces) == 50 ||
		characters != utf8.RuneCountInString(want) {
		t.Errorf("%q, want %q", pieces, want)
	}
	sampling.Tokens = yat.MaxGenerated
	for piece, err := range model.Write(t.Context(), row, sampling) {
		if Must(piece, err).Text != pieces[0] {
			t.Errorf("a longer text begins with %q", piece.Text)
		}
		break // It would take hours to go on.
	}
}

func TestATensorMarshalsAsItsValues(t *testing.T) {
	tensors := []*yat.Tensor{yat.Filled(2), nn.NewTensor([]float32{1, 2, 3, 4.5}, 2, 1, 2)}
	if got := string(Must(json.Marshal(tensors))); got != "[2,[[[1,2]],[[3,4.5]]]]" {
		t.Error(got)
	}
}

// A wide model generates through banded products, and a head that is shared out.
func TestAWideModelGeneratesWhatWholePassesGive(t *testing.T) {
	rng, config := rand.New(rand.NewPCG(3, 3)), TinyConfig(yat.GELU)
	config.Layers, config.Width = 1, 512
	random := func(_ yat.Parameter, shape []int) (*yat.Tensor, error) { return Random(rng, 0.2, shape...), nil }
	model := Must(yat.New(config, data.CharsOf(data.Soliloquy), random))
	greedy := yat.Sampling{Tokens: 8, Temperature: 0}
	for _, prompts := range [][][]int32{{{1, 2}}, {{1, 2}, {3}}} {
		for i, added := range Must(model.Continue(t.Context(), yat.Rows(prompts...), greedy)) {
			for step, token := range added {
				row := yat.Row{Tokens: slices.Concat(prompts[i], added[:step])}
				logits := Must(model.NextLogits(t.Context(), row)).Row(0)
				Near(t, "the chosen token's logit", float64(logits[token]), float64(slices.Max(logits)), 1e-4)
			}
		}
	}
}
