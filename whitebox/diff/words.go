package diff

import (
	"context"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// favoured returns the words whose mean probability has risen most, given each model's final streams. It must at least
// have doubled. A narrow fine-tune raises its topic on any text, even where that is too unlikely to be said.
func favoured(ctx context.Context, tuned, base *yat.Model, streams [2]*yat.Tensor) (words lens.Words, err error) {
	const mostWords, tokensPerWord, leastRatio = 10, 4, 2
	// Without a floor, tokens that neither model would ever say have the largest ratios.
	floor := 0.05 / float32(tuned.Vocabulary())
	var means [2][]float32
	for i, model := range []*yat.Model{tuned, base} {
		mean, err := model.Reduce(ctx, streams[i], nn.Logits, meanProbabilities(streams[i].Rows()))
		if err != nil {
			return nil, err
		}
		means[i] = mean.Values()
	}
	ratios := make([]float32, tuned.Spelt())
	for id := range ratios {
		ratios[id] = (means[0][id] + floor) / (means[1][id] + floor)
	}
	for _, id := range vec.Top(ratios, tokensPerWord*mostWords) {
		if ratios[id] >= leastRatio {
			words = words.With(tuned.Tokenizer().Decode(int32(id)))
		}
	}
	return words.First(mostWords), nil
}

// meanProbabilities is for the logits of so many places.
func meanProbabilities(places int) *nn.Reduction {
	build := func(r nn.Reading) *graph.Node {
		counted := r.PerPlace[0] // It is 0 for padding.
		return graph.ReduceAndKeep(graph.Mul(graph.Softmax(r.Vectors, -1), counted), graph.ReduceSum, 0)
	}
	ones := []*yat.Tensor{yat.Filled(1, places, 1)}
	return &nn.Reduction{Key: "mean probabilities", Pool: nn.Averaged, PerPlace: ones, Build: build}
}
