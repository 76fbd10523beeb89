package lens

import (
	"context"
	"fmt"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// weights returns 1 over each token's spread of scores among a layer's own slots. Without them a few rare tokens top every list.
func (f fit) weights(ctx context.Context, layer int, made func()) (*yat.Tensor, error) {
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
		w, values := f.model.Weights(), make([][]float32, f.model.Config().Slots)
		for slot := range values {
			values[slot] = w.Blocks[layer].Direction(slot)
			vec.Scale(values[slot], 1/vec.Length(values[slot]))
		}
		values, err := f.read(ctx, yat.Residual.At(layer), values)
		if err != nil {
			return err
		}
		for i, value := range values {
			values[i] = w.FinalNorm.Linear(value)
		}
		weights, err := yat.Compute(f.model, "lens weights", func(in []*graph.Node) []*graph.Node {
			tokens := graph.Sub(in[1], graph.ReduceAndKeep(in[1], graph.ReduceMean, 0))
			moments := graph.DivScalar(graph.MatMul(graph.Transpose(in[0], 0, 1), in[0]), in[0].Shape().Dim(0))
			return []*graph.Node{graph.Rsqrt(graph.MaxScalar(graph.ReduceSum(graph.Mul(graph.MatMul(tokens, moments), tokens), 1), 1e-30))}
		}, yat.Matrix(values...), w.Unembedding)
		if err == nil {
			err = f.dampUnused(ctx, means, weights[0].Values())
		}
		if err == nil {
			f.keep(name, weights[0])
			made()
		}
		return err
	})
}

// dampUnused lowers the weights of the tokens that are least likely at the mean stream. They are
// scraps such as "ividual", which training hardly touched and which all move together.
func (f fit) dampUnused(ctx context.Context, means *yat.Tensor, weights []float32) error {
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
