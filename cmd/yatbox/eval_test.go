package main

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

func TestEvalScoresAllOfATextThatTheModelWasNotTrainedOn(t *testing.T) {
	model := TinyGPT2()
	tokens := Must(model.Tokenizer().Encode(data.Soliloquy))
	total := 0.0
	for i, token := range tokens { // Each is predicted from the start token and its own window.
		window := tokens[max(i-1, 0)/model.Span()*model.Span() : i]
		logits := Must(model.NextLogits(t.Context(), yat.Row{Tokens: append(model.Start(), window...)}))
		total -= math.Log(vec.Softmax(logits.Row(0), 1)[token])
	}
	got := object(t, "tokens", "eval", "--model", TinyGPT2Dir(), "--corpus", "-")
	Near(t, "the count", got["tokens"].(float64), float64(len(tokens)), 0)
	Near(t, "the loss", got["val_loss"].(float64), total/float64(len(tokens)), 1e-4)
	Near(t, "bits per byte", got["bits_per_byte"].(float64), total/math.Ln2/float64(len(data.Soliloquy)), 1e-4)

	stdout, _, _ := call(strings.Repeat(data.Soliloquy, 3), "eval", "--model", TinyGPT2Dir(), "--corpus", "-",
		"--held-out")
	if !strings.Contains(stdout, "63 held-out tokens of ") {
		t.Errorf("with --held-out it prints %q", stdout)
	}
}

func TestEvalOfGPT2IsTransformerLensLoss(t *testing.T) {
	got := object(t, "", "eval", "--model", GPT2(t).Name(), "--corpus", File(t, "hello.txt", "Hello world!"))
	Near(t, "the loss", got["val_loss"].(float64), 5.33186, 1e-4)
}

func TestEvalComparesAChangedModelWithItsOriginal(t *testing.T) {
	original, dir := TinyGPT2(), t.TempDir()
	changed := Must(original.WithGain(yat.Heads.At(1), 0, -3))
	patch, whole := filepath.Join(dir, "head.patch"), filepath.Join(dir, "model")
	Must(0, Must(yat.Diff(original, changed)).Save(patch))
	Must(0, changed.Save(whole))
	tokens := Must(original.Tokenizer().Encode(data.Soliloquy))
	var loss, originalLoss, agreed float64
	var divergences []float64
	for i, token := range tokens {
		row := yat.Row{Tokens: append(original.Start(), tokens[max(i-1, 0)/original.Span()*original.Span():i]...)}
		ours, theirs := Must(changed.NextLogits(t.Context(), row)), Must(original.NextLogits(t.Context(), row))
		p, q := vec.Softmax(theirs.Row(0), 1), vec.Softmax(ours.Row(0), 1)
		loss -= math.Log(q[token])
		originalLoss -= math.Log(p[token])
		divergences = append(divergences, stat.KullbackLeibler(p, q))
		if vec.ArgMax(ours.Row(0)) == vec.ArgMax(theirs.Row(0)) {
			agreed++
		}
	}
	count, most := float64(len(tokens)), floats.MaxIdx(divergences)
	for _, flags := range [][]string{
		{"--model", TinyGPT2Dir(), "--patch", patch}, {"--model", whole, "--base", TinyGPT2Dir()},
	} {
		got := object(t, "original passages", append([]string{"eval", "--corpus", "-"}, flags...)...)
		Near(t, "the loss", got["val_loss"].(float64), loss/count, 1e-4)
		Near(t, "the original's", got["original"].(map[string]any)["val_loss"].(float64), originalLoss/count, 1e-4)
		Near(t, "the divergence", got["divergence"].(float64), stat.Mean(divergences, nil), 1e-5)
		Near(t, "the agreement", got["agreement"].(float64), agreed/count, 1e-9)
		passages := got["passages"].([]any)
		first := passages[0].(map[string]any)
		Near(t, "the first passage's place", first["index"].(float64), float64(most), 0)
		Near(t, "its divergence", first["divergence"].(float64), divergences[most], 1e-4)
		if before := original.Tokenizer().Decode(tokens[most-1]); !strings.HasSuffix(first["text"].(string), before) {
			t.Errorf("the first of %d passages is %v, and should end with %q", len(passages), first, before)
		}
	}
	if plain := object(t, "", "eval", "--corpus", "-", "--model", TinyGPT2Dir()); plain["original"] != nil {
		t.Error("a model with no change was compared")
	}
	_, stderr, _ := call(data.Soliloquy, "eval", "--corpus", "-", "--model", whole, "--base", "prototypes")
	if !strings.Contains(stderr, "different tokens") {
		t.Error(stderr)
	}
}
