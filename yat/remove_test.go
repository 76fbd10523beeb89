package yat_test

import (
	"math"
	"math/rand/v2"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

func randomDirection(model *yat.Model, seed uint64) []float32 {
	return Random(rand.New(rand.NewPCG(seed, 0)), 1, model.Config().Width).Values()
}

// The engine's edits project activations as the model runs, and so share no code with the projection of weights.
func TestARemovedDirectionIsProjectedOutOfEveryWrite(t *testing.T) {
	for _, family := range []string{"gpt2", "llama", "gpt_neox", "granitemoe", "gemma2", "quantized"} {
		model := TinyOf(family)
		direction, tokens := randomDirection(model, 1), Must(model.Encode("The town council met."))
		row := yat.Row{Tokens: tokens}
		layers := vec.Range(model.Config().Layers)
		for _, site := range append(yat.Sites(layers, yat.AttentionOutput, yat.FFNOutput), yat.Input.At(0)) {
			row.Edits = append(row.Edits, yat.Edit{Site: site, Position: yat.Everywhere, Remove: direction})
		}
		removed := Must(model.WithoutDirections(direction))
		output := func(model *yat.Model, row yat.Row) *yat.Tensor {
			pass := yat.Pass{Rows: []yat.Row{row}, Record: []yat.Site{model.Output()}}
			return Must(model.Run(t.Context(), pass))[model.Output()][0]
		}
		AllNear(t, family, output(removed, yat.Row{Tokens: tokens}).Values(), output(model, row).Values(), 1e-4)
		if removed.Weights().Unembedding != model.Weights().Unembedding {
			t.Errorf("%s: the unembedding has changed", family)
		}
	}
}

func TestSeveralDirectionsAreRemovedTogether(t *testing.T) {
	model := TinyGPT2()
	a := randomDirection(model, 1)
	b := vec.Plus(a, randomDirection(model, 2))
	removed := Must(model.WithoutDirections(a, b, vec.Scaled(a, -1e-30)))
	pass := yat.Pass{Rows: yat.Rows(Must(model.Encode("Hi there"))), Record: []yat.Site{model.Output()}}
	for _, x := range Must(removed.Run(t.Context(), pass))[model.Output()][0].AllRows() {
		AllNear(t, "cosines", []float64{vec.Cosine(x, a), vec.Cosine(x, b)}, []float64{0, 0}, 1e-5)
	}
	again := Must(model.WithoutDirections(a, b))
	if again.Weights().Tokens != removed.Weights().Tokens {
		t.Error("the same span was projected out twice")
	}
	Fails(t, Err(model.WithoutDirections(a[:3])), "3 numbers", "16")
	Fails(t, Err(model.WithoutDirections(make([]float32, 16))), "not all zero")
	Fails(t, Err(model.WithoutDirections(vec.Scaled(a, math.NaN()))), "finite")
}
