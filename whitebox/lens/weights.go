package lens

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// weights returns 1 over each token's spread of scores among a layer's own slots. Without them a few rare tokens top every list.
func (f *Fit) weights(ctx context.Context, layer int, made func()) (*yat.Tensor, error) {
	name := fmt.Sprint("weights-", layer)
	// Parts are made one at a time, so those that this one reads come first.
	if _, err := f.jacobian(ctx, yat.Residual.At(layer)); err != nil {
		return nil, err
	}
	means, err := f.means(ctx)
	if err != nil {
		return nil, err
	}
	return f.part(ctx, name, func() error {
		w := f.model.Weights()
		values, err := f.read(ctx, yat.Residual.At(layer), unitValues(w, layer))
		if err != nil {
			return err
		}
		for i, value := range values {
			values[i] = w.FinalNorm.Linear(value)
		}
		weights, err := f.inverseSpreads(ctx, yat.Matrix(values...), w.Unembedding)
		if err == nil {
			err = f.dampUnused(ctx, means, weights)
		}
		if err == nil {
			f.keep(name, nn.NewTensor(weights, len(weights)))
			made()
		}
		return err
	})
}

// unitValues returns the directions of a layer's slots. The work grows with the square of the width, so a wide model gives an even sample.
func unitValues(w yat.Weights, layer int) (values [][]float32) {
	const sample = 512
	stride := 1
	if w.Config.Width > wide {
		stride = max(w.Config.Slots/sample, 1)
	}
	for slot := 0; slot < w.Config.Slots; slot += stride {
		value := w.Blocks[layer].Direction(slot)
		values = append(values, vec.Scaled(value, 1/vec.Length(value)))
	}
	return values
}

// inverseSpreads is 1 over the root mean square of the values' scores for each token, whose vectors are centred.
func (f *Fit) inverseSpreads(ctx context.Context, values, unembedding *yat.Tensor) (weights []float32, err error) {
	const numbersAtOnce = 16 << 20
	mean, step := yat.Matrix(unembedding.MeanRow()), numbersAtOnce/unembedding.Shape()[1]
	for from := 0; from < unembedding.Rows(); from += step {
		some, err := yat.Compute(f.model, "lens weights", func(in []*graph.Node) []*graph.Node {
			values, tokens := in[0], graph.Sub(in[1], in[2])
			squares := graph.Square(graph.Einsum("td,vd->tv", tokens, values))
			if values.Shape().Dim(0) > values.Shape().Dim(1) { // Their moments are then the smaller matrix.
				squares = graph.Mul(graph.MatMul(tokens, graph.MatMul(graph.Transpose(values, 0, 1), values)), tokens)
			}
			return []*graph.Node{graph.Rsqrt(graph.MaxScalar(graph.DivScalar(graph.ReduceSum(squares, 1), values.Shape().Dim(0)), 1e-30))}
		}, values, unembedding.Slice(from, min(from+step, unembedding.Rows())), mean)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		weights = append(weights, some[0].Values()...)
	}
	return weights, nil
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
