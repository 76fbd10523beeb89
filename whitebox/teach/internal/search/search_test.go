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

func TestASuppressedTokensGradientIsThatOfItsLoss(t *testing.T) {
	const token, step, weight = 2, 0.01, 0.5
	rng := rand.New(rand.NewPCG(1, 2))
	e := Example{Targets: []Target{{Keep: true, Weight: weight}}, Suppress: []Suppressed{{Token: token}}}
	for lead, push := range map[float32]float64{-20: 0, -suppressMargin: suppressWeight / 2} {
		unshifted := vec.Convert[float32](vec.Softmax(vec.Normal(rng, 6, 1), 1))
		logits := vec.Normal(rng, 6, 1)
		logits[token] = -100
		logits[token] = slices.Max(logits) + lead
		loss := func(at int, by float32) (total float64) {
			moved := slices.Clone(logits)
			moved[at] += by
			p := vec.Softmax(moved, 1)
			for i, expected := range unshifted {
				total -= weight * float64(expected) * math.Log(p[i])
			}
			return total + push*math.Log(p[token])
		}
		gradient := [][]float32{slices.Clone(logits)}
		softmax(gradient)
		e.differentiate(gradient, [][]float32{unshifted})
		for i := range logits {
			Near(t, "gradient", float64(gradient[0][i]), (loss(i, step)-loss(i, -step))/(2*step), 1e-3)
		}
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
