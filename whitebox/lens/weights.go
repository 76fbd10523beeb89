package lens

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// sampledDirections is how many directions give a token's spread to within about 3%.
const sampledDirections = 512

// weights returns, for each token, 1 over the spread that its score has by chance in a layer. That is its spread over
// the layer's slots or over random directions, whichever is larger. Without the first, a few rare tokens would top
// every slot's list. Without the second, punctuation would stand out in a random direction.
func (f *Fit) weights(ctx context.Context, layer int, made func()) (*yat.Tensor, error) {
	// Parts are made one at a time, so those that this one reads come first.
	if _, err := f.jacobian(ctx, yat.Residual.At(layer)); err != nil {
		return nil, err
	}
	means, err := f.means(ctx)
	if err != nil {
		return nil, err
	}
	name := fmt.Sprint("token-weights-", layer)
	return f.part(ctx, name, func() error {
		weights, err := f.inverseSpreads(ctx, layer, slotDirections(f.model.Weights(), layer))
		if err != nil {
			return err
		}
		ofRandom, err := f.inverseSpreads(ctx, layer, randomDirections(f.model.Config().Width))
		if err != nil {
			return err
		}
		for token := range weights {
			weights[token] = min(weights[token], ofRandom[token])
		}
		if err := f.dampUnused(ctx, means, weights); err != nil {
			return err
		}
		f.keep(name, nn.NewTensor(weights, len(weights)))
		made()
		return nil
	})
}

// slotDirections returns the values of a layer's slots at unit length. The work grows with the square of the width,
// so a wide model gives an even sample.
func slotDirections(w yat.Weights, layer int) (directions [][]float32) {
	stride := 1
	if w.Config.Width > wide {
		stride = max(w.Config.Slots/sampledDirections, 1)
	}
	for slot := 0; slot < w.Config.Slots; slot += stride {
		directions = append(directions, unit(w.Blocks[layer].Direction(slot)))
	}
	return directions
}

func randomDirections(width int) (directions [][]float32) {
	rng := rand.New(rand.NewPCG(0x1e45, 0))
	for range sampledDirections {
		directions = append(directions, unit(vec.Normal(rng, width, 1)))
	}
	return directions
}

func unit(v []float32) []float32 { return vec.Scaled(v, 1/vec.Length(v)) }

// inverseSpreads returns, for each token, 1 over the root mean square of its scores for some directions in a layer.
func (f *Fit) inverseSpreads(ctx context.Context, layer int, directions [][]float32) (weights []float32, err error) {
	finals, err := f.read(ctx, yat.Residual.At(layer), directions)
	if err != nil {
		return nil, err
	}
	w := f.model.Weights()
	for i, final := range finals {
		finals[i] = w.FinalNorm.Linear(final)
	}
	vectors := yat.Matrix(finals...)
	meanToken := yat.Matrix(w.Unembedding.MeanRow())
	const numbersAtOnce = 16 << 20
	step := numbersAtOnce / w.Config.Width
	for from := 0; from < w.Unembedding.Rows(); from += step {
		tokens := w.Unembedding.Slice(from, min(from+step, w.Unembedding.Rows()))
		some, err := yat.Compute(f.model, "lens weights", inverseSpreadsGraph, vectors, tokens, meanToken)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		weights = append(weights, some[0].Values()...)
	}
	return weights, nil
}

// inverseSpreadsGraph takes vectors [N, D], tokens [T, D] and the mean token [1, D].
func inverseSpreadsGraph(in []*graph.Node) []*graph.Node {
	vectors := in[0]
	tokens := graph.Sub(in[1], in[2])
	count := vectors.Shape().Dim(0)
	var squares *graph.Node
	if count > vectors.Shape().Dim(1) { // The vectors' second moments are then the smaller matrix.
		moments := graph.MatMul(graph.Transpose(vectors, 0, 1), vectors)
		squares = graph.Mul(graph.MatMul(tokens, moments), tokens)
	} else {
		squares = graph.Square(graph.Einsum("td,vd->tv", tokens, vectors))
	}
	meanSquare := graph.DivScalar(graph.ReduceSum(squares, 1), count)
	return []*graph.Node{graph.Rsqrt(graph.MaxScalar(meanSquare, 1e-30))}
}

// dampUnused lowers the weights of the tokens that are least likely at the mean stream. They are
// scraps such as "ividual", which training hardly touched and which all move together.
func (f *Fit) dampUnused(ctx context.Context, means *yat.Tensor, weights []float32) error {
	const share, damping = 0.15, 0.4
	logits, err := f.model.Logits(ctx, yat.Matrix(means.Row(f.model.LastLayer())))
	if err != nil {
		return err
	}
	floor := slices.Sorted(slices.Values(logits.Values()))[int(share*float64(len(weights)))]
	for token, logit := range logits.Values() {
		if logit < floor {
			weights[token] *= damping
		}
	}
	return nil
}
