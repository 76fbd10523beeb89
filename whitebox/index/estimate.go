package index

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/progress"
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
	site := yat.Slots.At(r.Layer)
	sums := make([][]effectSum, len(r.Windows))
	for w, window := range r.Windows {
		row := yat.Row{Tokens: slices.Concat(model.Start(), window[:len(window)-1])}
		targets := window[1:]
		entering, err := model.Run(ctx, yat.Pass{Rows: []yat.Row{row}, Record: []yat.Site{yat.Input.At(r.Layer)}})
		if err != nil {
			return nil, err
		}
		row.Input = entering[yat.Input.At(r.Layer)][0]
		predicting := []yat.Span{{From: len(model.Start()), To: len(row.Tokens)}}
		var products [2]*yat.Tensor
		for i, metric := range []*nn.Reduction{nn.Loss(targets), fisherProjection(model, len(targets), uint64(w))} {
			readouts := []yat.Readout{
				{Site: site, Of: nn.Gradients, Reduce: nn.TimesActivations()},
				{Site: model.Output(), Of: nn.Logits, At: predicting, Reduce: metric, Metric: true},
			}
			results, err := model.Measure(ctx, yat.Experiment{Rows: []yat.Row{row}, From: r.Layer, Readouts: readouts})
			if err != nil {
				return nil, err
			}
			products[i] = results[0]
		}
		sums[w] = slices.Repeat([]effectSum{{tokens: len(targets)}}, len(r.Slots))
		for position := range row.Tokens {
			ag, af := products[0].Row(position), products[1].Row(position)
			for i, slot := range r.Slots {
				divergence := float64(af[slot]) * float64(af[slot]) / 2
				rise := divergence - float64(ag[slot])
				sums[w][i].divergence += divergence
				sums[w][i].rise += rise
				sums[w][i].squares += rise * rise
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

// fisherProjection is a metric of the logits at so many places. Its gradient is random, with covariance diag(p) − ppᵀ.
// The loss of a sampled token has that covariance too, but with far heavier tails.
func fisherProjection(model *yat.Model, places int, seed uint64) *nn.Reduction {
	rng := rand.New(rand.NewPCG(seed, 0))
	signs := make([]float32, places*model.Vocabulary())
	for i := range signs {
		signs[i] = float32(2*rng.IntN(2) - 1)
	}
	return &nn.Reduction{
		Key:      "fisher projection",
		PerPlace: []*yat.Tensor{nn.NewTensor(signs, places, model.Vocabulary())},
		Build: func(r nn.Reading) *graph.Node {
			p := graph.Softmax(graph.StopGradient(r.Vectors), -1)
			noise := graph.Mul(graph.Sqrt(p), r.PerPlace[0])
			gradient := graph.Sub(noise, graph.Mul(p, graph.ReduceAndKeep(noise, graph.ReduceSum, -1)))
			return graph.ReduceAndKeep(graph.Mul(r.Vectors, graph.StopGradient(gradient)), graph.ReduceSum, -1)
		},
	}
}
