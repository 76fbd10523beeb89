package search

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// example wants an answer after a prompt, and then to keep one more prediction.
func example(model *yat.Model, prompt, answer string, subject ...int) Example {
	e := Example{Tokens: Must(model.Encode(prompt + answer)), Subject: subject, Shared: len(prompt) - 1, Recurs: true}
	for _, token := range Must(model.Encode(answer)) {
		e.Targets = append(e.Targets, Target{Token: token, Weight: 1})
	}
	e.Targets = append(e.Targets, Target{Keep: true, Weight: 0.5})
	return e
}

// wholeLoss is an example's loss by plain runs of the model, which skip no layer and no token.
func wholeLoss(model *yat.Model, site yat.Site, e Example, shift []float32) (loss float64) {
	for i, target := range e.Targets {
		row := yat.Row{Tokens: e.Tokens[:len(e.Tokens)-len(e.Targets)+i+1]}
		unshifted := vec.Softmax(Must(model.NextLogits(context.Background(), row)).Values(), 1)
		for _, position := range e.Subject {
			row.Edits = append(row.Edits, yat.Edit{Site: site, Position: position, Shift: shift})
		}
		for token, p := range vec.Softmax(Must(model.NextLogits(context.Background(), row)).Values(), 1) {
			if target.Keep {
				loss += target.Weight * unshifted[token] * math.Log(unshifted[token]/p)
			} else if token == int(target.Token) {
				loss -= target.Weight * math.Log(p)
			}
		}
	}
	return loss
}

func TestGradientsMatchDifferencesOfWholeRuns(t *testing.T) {
	model, rng := Tiny(yat.GELU, 1), rand.New(rand.NewPCG(1, 2))
	examples := []Example{
		example(model, "To be, or not", " to", 4),
		example(model, "a or a", "k", 0, 5),
		example(model, "the sea", "s", 6),
	}
	for _, site := range []yat.Site{yat.FFNOutput.At(0), yat.FFNOutput.At(1), yat.AttentionOutput.At(0)} {
		shift, direction := vec.Normal(rng, 16, 0.3), vec.Normal(rng, 16, 0.01)
		var all []*evaluation
		for _, e := range examples {
			all = append(all, &evaluation{Example: e, shift: shift})
		}
		Must(0, New(model, site).evaluate(t.Context(), all))
		for _, e := range all {
			ahead := wholeLoss(model, site, e.Example, vec.Plus(shift, direction))
			behind := wholeLoss(model, site, e.Example, vec.Minus(shift, direction))
			want := (ahead - behind) / 2
			Near(t, string(site.Kind), vec.Dot(e.gradient, direction), want, 0.02*math.Abs(want)+1e-5)
		}
	}
}

// A suppressed token adds its log-probability to the loss, with a weight that is held fixed.
func TestASuppressedTokensGradientIsThatOfItsLoss(t *testing.T) {
	model, rng, site := Tiny(yat.GELU, 1), rand.New(rand.NewPCG(1, 2)), yat.FFNOutput.At(0)
	shift, direction := vec.Normal(rng, 16, 0.3), vec.Normal(rng, 16, 0.01)
	plain := Example{Tokens: Must(model.Encode("To be, or not")), Subject: []int{4}}
	plain.Targets = []Target{{Keep: true, Weight: 0.5}}
	predict := func(shift []float32) []float64 {
		row := yat.Row{Tokens: plain.Tokens, Edits: []yat.Edit{{Site: site, Position: 4, Shift: shift}}}
		return vec.Softmax(Must(model.NextLogits(t.Context(), row)).Values(), 1)
	}
	const token = 2
	p := predict(shift)
	push := suppressWeight / (1 + math.Exp(math.Log(slices.Max(p)/p[token])-suppressMargin))
	loss := func(shift []float32) float64 {
		return wholeLoss(model, site, plain, shift) + push*math.Log(predict(shift)[token])
	}
	slope := (loss(vec.Plus(shift, direction)) - loss(vec.Minus(shift, direction))) / 2

	unshifted := float32(predict(make([]float32, 16))[token])
	for waiver, want := range map[float32]float64{0: slope, 2 * unshifted: slope, unshifted / 2: 0} {
		e := &evaluation{Example: plain, shift: shift}
		e.Suppress = []Suppressed{{Token: token, Waiver: waiver}}
		Must(0, New(model, site).evaluate(t.Context(), []*evaluation{e}))
		Near(t, "the slope", vec.Dot(e.gradient, direction), want, 0.02*math.Abs(slope))
	}
}

// With a steady gradient, each of Adam's steps moves every entry by its rate.
func TestAdamStepsByItsRateUpToItsLimit(t *testing.T) {
	adam, shift := &Adam{Rate: 0.5, MaxNorm: 2}, make([]float32, 2)
	for step, want := range []float32{0.5, 1, math.Sqrt2, math.Sqrt2} {
		adam.Step(step, shift, []float32{-3, 0.1}, 0)
		AllNear(t, "the shift", shift, []float32{want, -want}, 1e-5)
	}
}
