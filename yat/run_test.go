package yat_test

import (
	"context"
	"io"
	"math"
	"math/rand/v2"
	"runtime/pprof"
	"slices"
	"testing"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
	"github.com/yatbox/yatbox/yat/train"
)

func TestPaddingChangesNothing(t *testing.T) {
	for _, model := range []*yat.Model{Tiny(yat.Yat, 1), TinyGPT2(), TinyOf("qwen3")} {
		encode := func(text string) []int32 { return Must(model.Encode(text)) }
		rows := yat.Rows(encode(data.Soliloquy), encode("Hi"), encode("To be, or not"))
		AllNear(t, "logits in a batch", Must(model.NextLogits(t.Context(), rows...)).Row(1), Next(model, "Hi"), 1e-5)
	}
}

func TestManyLengthsCompileFewPrograms(t *testing.T) {
	runtime := Must(yat.NewRuntime(""))
	defer runtime.Close()
	model := Must(yat.Shakespeare()).On(runtime)
	for length := 1; length <= 200; length++ {
		Next(model, data.Soliloquy[:length])
	}
	if got := runtime.Compilations(); got > 14 {
		t.Errorf("%d compilations; want three for each of four lengths, and two for the head", got)
	}
}

func TestRunResumesFromAnyLayer(t *testing.T) {
	model := Tiny(yat.Yat, 2)
	tokens, middle := Must(model.Encode("To be, or not")), yat.Input.At(1)
	whole := Must(model.Run(t.Context(), yat.Pass{Rows: yat.Rows(tokens), Record: []yat.Site{middle, model.Output()}}))
	resumed := []yat.Row{{Tokens: tokens, Input: whole[middle][0]}}
	rest := Must(model.Run(t.Context(), yat.Pass{Rows: resumed, From: 1, Record: []yat.Site{model.Output()}}))
	AllNear(t, "output", rest[model.Output()][0].Values(), whole[model.Output()][0].Values(), 1e-5)
}

func TestEditsApplyInOrderAndInPlace(t *testing.T) {
	model, site := Tiny(yat.ReLU, 3), yat.AttentionOutput.At(0)
	tokens, two := Must(model.Encode("To be")), yat.Filled(2, 16).Values()
	edits := []yat.Edit{{Site: site, Position: 1, Shift: two}, {Site: site, Position: yat.Everywhere, Scale: two}}
	rows := []yat.Row{{Tokens: tokens}, {Tokens: tokens, Edits: edits}}
	runs := Must(model.Run(t.Context(), yat.Pass{Rows: rows, Record: []yat.Site{site}}))[site]
	want := runs[0].Edited(func(h []float32) {
		vec.AddScaled(h[16:32], 1, two)
		vec.Scale(h, 2)
	})
	AllNear(t, "edited site", runs[1].Values(), want.Values(), 1e-5)
}

func TestLensIgnoresScale(t *testing.T) {
	model, r := Tiny(yat.Yat, 4), Random(rand.New(rand.NewPCG(4, 4)), 1, 1, 16)
	larger := r.Edited(func(values []float32) { vec.Scale(values, 10) })
	logits := func(stream *yat.Tensor) []float32 { return Must(model.Logits(t.Context(), stream)).Values() }
	AllNear(t, "logits of 10r", logits(larger), logits(r), 1e-4)
}

func TestCachedGenerationMatchesWholePasses(t *testing.T) {
	for _, model := range []*yat.Model{Tiny(yat.Yat, 5), TinyGPT2(), TinyOf("llama")} {
		// A short prompt fills the cache token by token, and a long one all at once.
		for _, length := range []int{19, model.Config().Context - 4} {
			rows := yat.Rows(Must(model.Encode("To")), Must(model.Encode(data.Soliloquy))[:length])
			rows[1].Edits = []yat.Edit{Must(model.Gain(0, 3, 5))}
			count := model.Config().Context + 4 // Far enough for the window to slide.
			added := Must(model.Continue(t.Context(), rows, yat.Sampling{Tokens: count, Endless: true}))
			for i, row := range rows {
				for step, token := range added[i] {
					logits := Must(model.NextLogits(t.Context(), row)).Row(0)
					if logits[token] < slices.Max(logits)-1e-4 || len(added[i]) != count {
						t.Fatalf("row %d, step %d: token %d is not the likeliest", i, step, token)
					}
					row.Tokens = append(row.Tokens, token)
					if context := model.Config().Context; len(row.Tokens) > context && model.Pretrained() {
						kept := context - context/4 - len(model.Start()) // It slides in large steps.
						row.Tokens = slices.Concat(model.Start(), row.Tokens[len(row.Tokens)-kept:])
					}
				}
			}
		}
	}
}

// A long generation is shared out among the cores, and a short one is not.
func TestALongGenerationBeginsAsAShortOne(t *testing.T) {
	runtime := Must(yat.NewRuntime(""))
	defer runtime.Close()
	model, rows := Tiny(yat.Yat, 9).On(runtime), make([]yat.Row, 7)
	for i := range rows {
		tokens := Must(model.Encode(data.Soliloquy[:1+i]))
		rows[i] = yat.Row{Tokens: tokens, Edits: []yat.Edit{Must(model.Gain(1, i, 20))}}
	}
	short := Must(model.Continue(t.Context(), rows, yat.Sampling{Tokens: 40, Temperature: 1}))
	for i, long := range Must(model.Continue(t.Context(), rows, yat.Sampling{Tokens: 300, Temperature: 1})) {
		if len(long) != 300 || !slices.Equal(long[:40], short[i]) {
			t.Errorf("row %d has %d tokens, and begins %v; want %v", i, len(long), long[:40], short[i])
		}
	}
}

func TestSamplingFollowsTheSoftmax(t *testing.T) {
	const draws = 4000
	model := Tiny(yat.Yat, 6)
	rows := slices.Repeat(yat.Rows(Must(model.Encode("To"))), draws)
	shares := make([]float64, model.Tokenizer().Size())
	for _, added := range Must(model.Continue(t.Context(), rows, yat.Sampling{Tokens: 1, Temperature: 0.7})) {
		shares[added[0]] += 1.0 / draws
	}
	AllNear(t, "shares", shares, vec.Softmax(Next(model, "To"), 0.7), 0.025)
}

func TestBadRequests(t *testing.T) {
	model := Tiny(yat.Yat, 8)
	run := func(row yat.Row, site yat.Site) error {
		return Err(model.Run(t.Context(), yat.Pass{Rows: []yat.Row{row}, Record: []yat.Site{site}}))
	}
	one := []int32{1}
	Fails(t, Err(model.Encode("")), "empty")
	Fails(t, run(yat.Row{Tokens: []int32{999}}, model.Output()), "999", "from 0 to")
	Fails(t, run(yat.Row{Tokens: make([]int32, 33)}, model.Output()), "from 1 to 32")
	Fails(t, run(yat.Row{Tokens: one}, yat.Slots.At(2)), "layer", "from 0 to 1")
	Fails(t, run(yat.Row{Tokens: one}, yat.Site{Kind: "nowhere"}), "nowhere")
	tooNarrow := yat.Replace(model.Output(), 0, []float32{1})
	Fails(t, run(yat.Row{Tokens: one, Edits: []yat.Edit{tooNarrow}}, model.Output()), "16 finite")
	Fails(t, Err(model.Gain(0, 24, 1)), "from 0 to 23")
	Fails(t, Err(model.Gain(0, 0, math.NaN())), "NaN", "from")
	Fails(t, Err(model.Generate(t.Context(), "To", yat.Sampling{Tokens: 1, Temperature: -1})), "temperature")
	Fails(t, Err(model.Token("To")), "2 tokens")

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	Fails(t, Err(model.Generate(cancelled, "To", yat.Sampling{Tokens: 9})), "canceled")

	runtime := Must(yat.NewRuntime(""))
	add := func(in []*graph.Node) []*graph.Node { return []*graph.Node{graph.Add(in[0], in[1])} }
	Fails(t, Err(runtime.Compute("misfit", add, yat.Filled(0, 2), yat.Filled(0, 3))))
	runtime.Close()
	Fails(t, Err(model.On(runtime).Generate(t.Context(), "To", yat.Sampling{Tokens: 1})), "closed")
}

func TestLimits(t *testing.T) {
	create := func(change func(*yat.Config)) error {
		config := yat.PostConfig()
		change(&config)
		return Err(yat.New(config, data.CharsOf("ab"), nil))
	}
	Fails(t, create(func(c *yat.Config) { c.Width = 1 << 30 }), "width", "8192")
	Fails(t, create(func(c *yat.Config) { c.Layers, c.Width, c.Slots = 128, 8192, 1<<17 }), "parameters")
	Fails(t, create(func(c *yat.Config) { c.Heads = 3 }), "divide")
	Fails(t, create(func(c *yat.Config) { c.FFN = "tanh" }), "tanh", "swiglu")
}

func TestKindsAreMatchedInSize(t *testing.T) {
	size := func(kind yat.Kind) float64 {
		return float64(Must(train.Fast().Start.Model(yat.PostConfig().WithFFN(kind), data.CharsOf("ab"), 0)).Size())
	}
	for _, kind := range nn.FFNKinds() {
		Near(t, string(kind), size(kind)/size(yat.Yat), 1, 0.002)
	}
}

// Unless XLA's threads block signals, the profiler's abort the process.
func TestProfilingChangesNothing(t *testing.T) {
	model := Must(yat.Shakespeare())
	rows := slices.Repeat(yat.Rows(Must(model.Encode(data.Soliloquy))), 8)
	want := Must(model.NextLogits(t.Context(), rows...))
	if pprof.StartCPUProfile(io.Discard) == nil {
		defer pprof.StopCPUProfile()
	}
	for range 40 {
		AllNear(t, "logits", Must(model.NextLogits(t.Context(), rows...)).Values(), want.Values(), 1e-4)
	}
}
