package main

import (
	"math"
	"strings"
	"testing"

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
