package direction

import (
	"context"
	"errors"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A probe is the gap between the labels' means, corrected by a shrunk covariance. That is ridge regression on labels
// of ±1. Conjugate gradients solve for every fold and control of a layer at once, on the device, without forming
// the covariance.

// ridge is added to the scatter of standardised features, for each of the stream's dimensions.
const ridge = 0.03

// fitted is a layer's probes.
type fitted struct {
	// scores has, for each sample, the scores that the design's judges give it.
	scores *yat.Tensor
	// key [1, D] and threshold [1, 1] are those of the probe that saw every sample. They are on the device.
	key, threshold *yat.Tensor
}

// solve fits a probe on streams [N, D] for each column of targets.
func solve(ctx context.Context, model *yat.Model, streams, targets, judges *yat.Tensor) (*fitted, error) {
	const mostRounds, tolerance = 20, 1e-2
	standard, err := yat.Compute(model, "standardise", standardise, streams)
	if err != nil {
		return nil, err
	}
	x := standard[0]
	state, err := yat.Compute(model, "the start of a probe", startRidge, x, targets)
	if err != nil {
		return nil, err
	}
	goals := vec.Scaled(state[3].Values(), tolerance*tolerance)
	for range mostRounds {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		state, err = yat.Compute(model, "steps of a probe", stepRidge, x, targets, state[0], state[1], state[2])
		if err != nil {
			return nil, err
		}
		if slices.Max(vec.Minus(state[3].Values(), goals)) <= 0 {
			break
		}
	}
	inputs := slices.Concat(standard, []*yat.Tensor{targets, state[0], judges})
	results, err := yat.Compute(model, "the end of a probe", finishRidge, inputs...)
	if err != nil {
		return nil, err
	}
	if !results[0].Finite() {
		return nil, errors.New("the model's activations are not finite; use smaller gains and strengths")
	}
	return &fitted{scores: results[0], key: results[1], threshold: results[2]}, nil
}

// standardise returns (streams − mean) ⊙ scale, which has a variance of 1 in each dimension that varies, and then that
// mean and that scale.
func standardise(in []*graph.Node) []*graph.Node {
	const rounding = 1e-4 // Less variation than this, relative to the stream, is no signal.
	mean := graph.ReduceAndKeep(in[0], graph.ReduceMean, 0)
	centred := graph.Sub(in[0], mean)
	deviation := graph.Sqrt(graph.ReduceAndKeep(graph.Square(centred), graph.ReduceMean, 0))
	least := graph.MulScalar(graph.Sqrt(graph.ReduceAllMean(graph.Square(mean))), rounding)
	scale := graph.Where(graph.GreaterThan(deviation, least), graph.Reciprocal(deviation), graph.ZerosLike(deviation))
	return []*graph.Node{graph.Mul(centred, scale), mean, scale}
}

// startRidge returns the keys, their residuals, the directions to search, and the residuals' squared lengths.
func startRidge(in []*graph.Node) []*graph.Node {
	residual := graph.Einsum("nd,np->dp", in[0], in[1])
	search := graph.AddScalar(residual, 0)
	return []*graph.Node{graph.ZerosLike(residual), residual, search, columnDots(residual, residual)}
}

// stepRidge takes some steps from that state, and returns the new one.
func stepRidge(in []*graph.Node) []*graph.Node {
	const steps = 6
	x, weights, keys, residual, search := in[0], graph.Abs(in[1]), in[2], in[3], in[4]
	size := columnDots(residual, residual)
	for range steps {
		scores, _ := centredScores(x, search, weights)
		image := graph.Einsum("nd,np->dp", x, graph.Mul(scores, weights))
		image = graph.Add(image, graph.MulScalar(search, ridge*float64(x.Shape().Dim(1))))
		step := ratio(size, columnDots(search, image))
		before := size
		keys = graph.Add(keys, graph.Mul(search, step))
		residual = graph.Sub(residual, graph.Mul(image, step))
		size = columnDots(residual, residual)
		search = graph.Add(residual, graph.Mul(search, ratio(size, before)))
	}
	return []*graph.Node{keys, residual, search, size}
}

// finishRidge returns the judges' scores. It also returns the last probe's key and threshold, for streams that are
// not standardised.
func finishRidge(in []*graph.Node) []*graph.Node {
	x, mean, scale, weights, keys, judges := in[0], in[1], in[2], graph.Abs(in[3]), in[4], in[5]
	scores, offsets := centredScores(x, keys, weights)
	last := graph.AxisElem(-1)
	key := graph.Mul(graph.Reshape(graph.SliceAxis(keys, 1, last), 1, -1), scale)
	threshold := graph.Add(graph.SliceAxis(offsets, 1, last), graph.ReduceAllSum(graph.Mul(key, mean)))
	return []*graph.Node{ops.PickInRows(scores, graph.ConvertDType(judges, dtypes.Int32)), key, threshold}
}

// centredScores returns x·keys less its weighted mean for each probe, and those means.
func centredScores(x, keys, weights *graph.Node) (scores, offsets *graph.Node) {
	scores = graph.Einsum("nd,dp->np", x, keys)
	offsets = ratio(columnDots(scores, weights), graph.ReduceAndKeep(weights, graph.ReduceSum, 0))
	return graph.Sub(scores, offsets), offsets
}

func ratio(a, b *graph.Node) *graph.Node {
	const tiny = 1e-20
	return graph.Div(a, graph.AddScalar(b, tiny))
}

func columnDots(a, b *graph.Node) *graph.Node {
	return graph.ReduceAndKeep(graph.Mul(a, b), graph.ReduceSum, 0)
}
