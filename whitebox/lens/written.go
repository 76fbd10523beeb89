package lens

import (
	"context"
	"math"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/graph"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// Written is what a vector writes.
type Written struct {
	Tokens Ranking
	// Words are those of the tokens that stand out, if any do.
	Words Words
}

// Writes returns so many tokens and at most so many words for each vector. Only their best scores leave the device.
func (l Lens) Writes(ctx context.Context, model *yat.Model, vectors []Vector, tokens, words int) ([]Written, error) {
	written, _, err := l.writes(ctx, model, vectors, tokens, words, false)
	return written, err
}

// writes is [Lens.Writes]. If both signs are wanted, it also returns what the vectors' negatives write.
func (l Lens) writes(
	ctx context.Context, model *yat.Model, vectors []Vector, tokens, words int, bothSigns bool,
) (written, opposite []Written, err error) {
	const tokensPerWord = 4 // Several tokens may spell one word.
	w := l.wording(model)
	p := rankProgram{spelt: model.Spelt(), bothSigns: bothSigns}
	p.count = min(max(tokens, tokensPerWord*words), p.spelt)
	err = l.eachScores(ctx, model, vectors, func(scores *yat.Tensor, count int) error {
		ranked, err := yat.Apply(model, p, scores)
		for i := 0; i < count && err == nil; i++ {
			written = append(written, w.read(ranked[0].Row(i), tokens, words))
			if bothSigns {
				opposite = append(opposite, w.read(ranked[1].Row(i), tokens, words))
			}
		}
		return err
	})
	return written, opposite, err
}

// A rankProgram takes scores [N, V]. For each row it gives their mean and their standard deviation, then so many of the
// highest, and then those tokens. A second output does the same for the scores' negatives.
type rankProgram struct {
	spelt, count int
	bothSigns    bool
}

func (p rankProgram) Build(in *ops.Inputs) []*graph.Node {
	scores := graph.SliceAxis(in.Next(), 1, graph.AxisRange(0, p.spelt))
	mean, deviation := momentsOf(scores)
	ranked := func(scores, mean *graph.Node) *graph.Node {
		best, ids := ops.Top(scores, p.count)
		return graph.Concatenate([]*graph.Node{mean, deviation, best, graph.ConvertDType(ids, dtypes.Float32)}, 1)
	}
	if !p.bothSigns {
		return []*graph.Node{ranked(scores, mean)}
	}
	return []*graph.Node{ranked(scores, mean), ranked(graph.Neg(scores), graph.Neg(mean))}
}

// momentsOf returns the mean and the standard deviation of each row, [N, 1].
func momentsOf(scores *graph.Node) (mean, deviation *graph.Node) {
	mean = graph.ReduceAndKeep(scores, graph.ReduceMean, -1)
	return mean, graph.Sqrt(graph.ReduceAndKeep(graph.Square(graph.Sub(scores, mean)), graph.ReduceMean, -1))
}

// falseAlarms is the share of random vectors that a wording may give words to.
const falseAlarms = 0.005

// A wording decides which tokens stand out among a lens's scores, for one model.
type wording struct {
	lens  Lens
	model *yat.Model
	// length is that of a token's vector through a direct lens, over the usual length.
	length func(token int) float64
}

func (l Lens) wording(model *yat.Model) wording {
	if l == Jacobian { // Its scores are already in units of each token's own spread.
		return wording{l, model, func(int) float64 { return 1 }}
	}
	const sampled = 512
	weights := model.Weights()
	var sample [][]float32
	for token := 0; token < model.Tokenizer().Size(); token += model.Tokenizer().Size()/sampled + 1 {
		sample = append(sample, weights.Unembedding.Row(token))
	}
	mean := yat.Matrix(sample...).MeanRow()
	length := func(row []float32) float64 {
		if l == Raw {
			return vec.Length(vec.Minus(row, mean))
		}
		return vec.Length(weights.FinalNorm.Linear(vec.Minus(row, mean)))
	}
	squares := 0.0
	for _, row := range sample {
		squares += length(row) * length(row)
	}
	usual := math.Sqrt(squares / float64(len(sample)))
	return wording{l, model, func(token int) float64 { return length(weights.Unembedding.Row(token)) / usual }}
}

// read turns a row of a [rankProgram] into so many tokens, and at most so many words.
func (w wording) read(row []float32, tokens, words int) Written {
	mean, deviation := float64(row[0]), float64(row[1])
	ranking := RankingOf(w.model, row[2:])
	return Written{slices.Clone(ranking[:min(tokens, len(ranking))]), w.clear(ranking, mean, deviation, words)}
}

// clear returns up to so many words that stand out. The best score must be one that a random vector reaches only once
// in 200 tries. The others must beat a random vector's usual best.
func (w wording) clear(ranking Ranking, mean, deviation float64, most int) (words Words) {
	tokens, spread := float64(w.model.Spelt()), w.lens.spread(deviation)
	least := distuv.UnitNormal.Quantile(1 - falseAlarms/tokens)
	for _, scored := range ranking {
		// A token with a long vector scores widely whatever is read.
		if len(words) == most || scored.Score-mean <= least*spread*max(w.length(int(scored.TokenID)), 1) {
			break
		}
		words = words.With(scored.Token)
		least = distuv.UnitNormal.Quantile(1 - 0.5/tokens)
	}
	return words
}

// spread is the size of a typical score. Through [Jacobian] that is about 1 by chance, and is never taken to be less,
// so that nothing stands out in a vector that does little.
func (l Lens) spread(deviation float64) float64 {
	if l == Jacobian {
		return max(deviation, 1)
	}
	return deviation
}
