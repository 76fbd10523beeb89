package index

import (
	"context"
	"errors"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A prediction is a model's output on one window, to compare other runs with.
type prediction struct {
	model *yat.Model
	yat.Weights
	targets               []int32
	normed                [][]float32 // the final norm's output before its bias, at each target
	logits, probabilities *yat.Tensor // [T, V]
}

// newPrediction reads the last positions of a final stream, one for each target.
func newPrediction(ctx context.Context, model *yat.Model, stream *yat.Tensor, targets []int32) (*prediction, error) {
	stream = stream.Slice(stream.Rows()-len(targets), stream.Rows())
	logits, err := model.Logits(ctx, stream)
	if err != nil {
		return nil, err
	}
	softmax := func(in []*graph.Node) []*graph.Node { return []*graph.Node{graph.Softmax(in[0])} }
	probabilities, err := yat.Compute(model, "softmax", softmax, logits)
	if err != nil {
		return nil, err
	}
	p := &prediction{
		model:         model,
		Weights:       model.Weights(),
		targets:       targets,
		logits:        logits,
		probabilities: probabilities[0],
	}
	for position := range targets {
		p.normed = append(p.normed, p.FinalNorm.Frozen(stream.Row(position), stream.Row(position)))
	}
	return p, nil
}

// compare returns how each of some other final streams changes the prediction. They
// are padded to a fixed batch size, so that only one program is compiled.
//
// It works from the change δ in the logits, and never subtracts two logits or two
// losses: one neuron of a large model moves them by less than their rounding.
func (p *prediction) compare(streams []*yat.Tensor, batch int) ([]effectSum, error) {
	length, width := len(p.targets), len(p.normed[0])
	moved := yat.Filled(0, batch*length, width) // how the final norm's output moves
	for n, stream := range streams {
		for position, normed := range p.normed {
			x := stream.Row(stream.Rows() - length + position)
			into := moved.Row(n*length + position)
			vec.AddScaled(into, 1/p.FinalNorm.Divisor(x), p.FinalNorm.Linear(x))
			vec.AddScaled(into, -1, normed)
		}
	}
	outputs, err := yat.Apply(p.model, divergence{p.Config.LogitCap}, moved, p.Unembedding, p.probabilities,
		p.logits, nn.IDs(p.targets))
	if err != nil {
		return nil, err
	}
	if !outputs[0].Finite() {
		return nil, errors.New("the model's output is not finite without one of the slots; a weight is too large")
	}
	sums := make([]effectSum, len(streams))
	for n := range sums {
		for position := range p.targets {
			kl := float64(outputs[0].Row(n)[position])
			rise := kl - float64(outputs[1].Row(n)[position])
			sums[n].tokens = length
			sums[n].divergence += max(kl, 0)
			sums[n].rise += rise
			sums[n].squares += rise * rise
		}
	}
	return sums, nil
}

// divergence returns KL = log Σ p·exp(δ − μ), where μ = Σ p·δ, and the target's δ − μ. Both are [N, T].
type divergence struct{ cap float64 }

func (d divergence) Build(in *ops.Inputs) []*graph.Node {
	const highest = 80 // exp overflows soon after, and such a token's p has underflowed.
	moved := in.Next()
	unembedding := in.Operand()
	p := graph.InsertAxes(in.Next(), 0)
	delta := graph.Reshape(unembedding.Dots(moved), -1, p.Shape().Dim(1), p.Shape().Dim(2))
	logits := graph.InsertAxes(in.Next(), 0)
	targets := graph.ConvertDType(in.Next(), dtypes.Int32)
	if d.cap != 0 { // This is tanh(a + b) − tanh(a), with no difference of two near numbers.
		a, b := graph.DivScalar(logits, d.cap), graph.Tanh(graph.DivScalar(delta, d.cap))
		change := graph.Div(graph.Mul(b, graph.OneMinus(graph.Square(a))), graph.OnePlus(graph.Mul(a, b)))
		delta = graph.MulScalar(change, d.cap)
	}
	delta = graph.Sub(delta, graph.ReduceAndKeep(graph.Mul(p, delta), graph.ReduceSum, -1))
	isTarget := graph.OneHot(graph.Reshape(targets, 1, -1), delta.Shape().Dim(2), delta.DType())
	ofTarget := graph.ReduceSum(graph.Mul(delta, isTarget), -1)
	delta = graph.MinScalar(delta, highest)
	// Σ p·(δ − μ) is 0, and taking it off leaves terms that can't cancel.
	kl := graph.Log1p(graph.ReduceSum(graph.Mul(p, graph.Sub(graph.Expm1(delta), delta)), -1))
	return []*graph.Node{kl, ofTarget}
}
