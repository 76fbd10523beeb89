package index

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// estimate is [Ablate] to second order, for every slot at once, from two backward
// passes over each window.
//
// Removing a slot moves its activation by −a. With g the gradient there of the loss,
// and f that of a random projection of the logits whose covariance is the Fisher
// information, the divergence is about Σ (a·f)²/2, and the loss rises by that less Σ a·g.
func estimate(ctx context.Context, model *yat.Model, r AblateRequest) ([]Effect, error) {
	site, sums := yat.Slots.At(r.Layer), make([][]effectSum, len(r.Windows))
	for w, window := range r.Windows {
		row, targets := yat.Row{Tokens: slices.Concat(model.Start(), window[:len(window)-1])}, window[1:]
		entering, err := model.Run(ctx, yat.Pass{Rows: []yat.Row{row}, Record: []yat.Site{yat.Input.At(r.Layer)}})
		if err != nil {
			return nil, err
		}
		row.Input = entering[yat.Input.At(r.Layer)][0]
		back := nn.Backward{Pass: yat.Pass{Rows: []yat.Row{row}, From: r.Layer, Record: []yat.Site{site}}}
		for i := range targets {
			back.Places = append(back.Places, nn.Place{Position: len(model.Start()) + i})
		}
		var found [2]*nn.Derivatives
		for i, seed := range []seeder{lossSeed(targets), fisherSeed(rand.New(rand.NewPCG(uint64(w), 0)))} {
			back.Metric = seed.metric
			if found[i], err = yat.Gradients(ctx, model, back); err != nil {
				return nil, err
			}
		}
		sums[w] = slices.Repeat([]effectSum{{tokens: len(targets)}}, len(r.Slots))
		for position := range row.Tokens {
			a, g, f := found[0].Values[site][0].Row(position), found[0].Gradients[site][0].Row(position), found[1].Gradients[site][0].Row(position)
			for i, slot := range r.Slots {
				s, moved := &sums[w][i], float64(a[slot]*f[slot])
				rise := moved*moved/2 - float64(a[slot]*g[slot])
				s.divergence, s.rise, s.squares = s.divergence+moved*moved/2, s.rise+rise, s.squares+rise*rise
			}
		}
		progress.Of(ctx, "estimating")(w+1, len(r.Windows))
	}
	effects := make([]Effect, len(r.Slots))
	for i := range effects {
		effects[i] = effectOf(sums, i)
		effects[i].Estimated = true
	}
	return effects, nil
}

// A seeder writes the gradient at one position's logits, from their probabilities.
type seeder func(position int, p []float64, gradient []float32)

func (s seeder) metric(logits *yat.Tensor) *yat.Tensor {
	gradient := yat.Filled(0, logits.Shape()...)
	for position := range logits.Rows() {
		s(position, vec.Softmax(logits.Row(position), 1), gradient.Row(position))
	}
	return gradient
}

func lossSeed(targets []int32) seeder {
	return func(position int, p []float64, gradient []float32) {
		p[targets[position]]--
		copy(gradient, vec.Convert[float32](p))
	}
}

// fisherSeed has covariance diag(p) − ppᵀ. So has the loss of a sampled token, but with far heavier tails.
func fisherSeed(rng *rand.Rand) seeder {
	return func(_ int, p []float64, gradient []float32) {
		for token, share := range p {
			gradient[token] = float32(math.Sqrt(share) * float64(2*rng.IntN(2)-1))
		}
		vec.AddScaled(gradient, -vec.Sum(gradient), vec.Convert[float32](p))
	}
}
