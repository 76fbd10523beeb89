package diff

import (
	"context"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// favoured returns the words whose mean probability has risen most, given each model's final streams. A narrow
// fine-tune raises its topic on any text, even where that is too unlikely to be said. Rounding raises some word in any
// one reply, so a word must have doubled in each half of the examples.
func (b behaviour) favoured(ctx context.Context, tuned, base *yat.Model, streams [2]*yat.Tensor) (lens.Words, error) {
	const mostWords, tokensPerWord, leastRatio = 10, 4, 2
	// Without a floor, tokens that neither model would ever say have the largest ratios.
	floor := 0.05 / float32(tuned.Vocabulary())
	after, err := tuned.Reduce(ctx, streams[0], nn.Logits, b.meanProbabilities())
	if err != nil {
		return nil, err
	}
	before, err := base.Reduce(ctx, streams[1], nn.Logits, b.meanProbabilities())
	if err != nil {
		return nil, err
	}
	ratios := make([]float32, tuned.Spelt())
	for id := range ratios {
		ratio := func(half int) float32 { return (after.Row(half)[id] + floor) / (before.Row(half)[id] + floor) }
		ratios[id] = min(ratio(0), ratio(1))
	}
	var words lens.Words
	for _, id := range vec.Top(ratios, tokensPerWord*mostWords) {
		if ratios[id] >= leastRatio {
			words = words.With(tuned.Tokenizer().Decode(int32(id)))
		}
	}
	return words.First(mostWords), nil
}

// meanProbabilities reduces the logits at the behaviour's places to a row for each half of its examples.
func (b behaviour) meanProbabilities() *nn.Reduction {
	var weights [][]float32
	for i, e := range b {
		weight := make([]float32, 2)
		weight[i%2] = 2 / float32(len(b)*len(e.places))
		for range e.places {
			weights = append(weights, weight)
		}
	}
	build := func(r nn.Reading) *graph.Node {
		return graph.Einsum("nh,nv->hv", r.PerPlace[0], graph.Softmax(r.Vectors, -1))
	}
	perPlace := []*yat.Tensor{yat.Matrix(weights...)}
	return &nn.Reduction{Key: "mean probabilities", Pool: nn.Summed, PerPlace: perPlace, Build: build}
}
