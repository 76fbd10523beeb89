package direction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A probe is the gap between the labels' means, corrected by a shrunk covariance. That is ridge regression on
// labels of ±1. Conjugate gradients solve for every fold and control of a layer at once, and form no covariance.
const (
	leastFolds = 5
	shuffles   = 2
	// ridge is added to the scatter of standardised features, for each of the stream's dimensions.
	ridge = 0.03
)

// A design lists the probes to fit in each layer. For the true labels and then each shuffle of them, there is one
// without each fold. If a layer is to be chosen, there is one without each pair of folds. The last is on everything.
type design struct {
	folds     []int          // by sample
	labelings [][]bool       // the first is the truth
	pairs     map[[2]int]int // the probe without two folds, by those folds in either order
	targets   *yat.Tensor    // [samples, probes]: ±1, weighted so that both labels count alike; 0 if held out
}

func (s samples) design(seed uint64, choosing bool) design {
	rng := rand.New(rand.NewPCG(seed, 0))
	d := design{folds: s.folds(rng), labelings: [][]bool{s.truth()}, pairs: map[[2]int]int{}}
	for range shuffles {
		d.labelings = append(d.labelings, s.shuffled(d.folds, rng))
	}
	var columns [][]float32
	add := func(labels []bool, heldOut ...int) {
		column := vec.Convert[float32](signedShares(labels, func(i int) bool { return !slices.Contains(heldOut, d.folds[i]) }))
		columns = append(columns, vec.Scaled(column, float64(len(s))/2))
	}
	for _, labels := range d.labelings {
		for fold := range leastFolds {
			add(labels, fold)
		}
	}
	for a := 0; choosing && a < leastFolds; a++ {
		for b := range a {
			d.pairs[[2]int{a, b}] = len(columns)
			d.pairs[[2]int{b, a}] = len(columns)
			add(d.labelings[0], a, b)
		}
	}
	add(d.labelings[0])
	d.targets = yat.Matrix(columns...).Transposed()
	return d
}

// better reports whether one probe beats another. Of equally accurate ones, the nearer to ±1 does.
func (r Reading) better(other Reading) bool {
	return cmp.Or(cmp.Compare(r.Accuracy, other.Accuracy), cmp.Compare(other.error, r.error)) > 0
}

// nestedAccuracy is that of choosing the best layer, given each layer's scores. The best layer's own accuracy would
// flatter: of 30 layers, one scores 0.75 on 32 texts with random labels. So each fold is scored in the layer that the
// other folds choose among themselves.
func (d design) nestedAccuracy(byLayer []*yat.Tensor) float64 {
	truth := d.labelings[0]
	heldOut := make([]float64, len(truth))
	for outer := range leastFolds {
		var best Reading
		for layer, scores := range byLayer {
			var inner []float64
			var labels []bool
			for i, fold := range d.folds {
				if fold != outer {
					inner = append(inner, float64(scores.Row(i)[d.pairs[[2]int{outer, fold}]]))
					labels = append(labels, truth[i])
				}
			}
			reading := Reading{Layer: layer}
			reading.Accuracy, reading.error = judge(inner, labels)
			if layer == 0 || reading.better(best) {
				best = reading
			}
		}
		for i, fold := range d.folds {
			if fold == outer {
				heldOut[i] = float64(byLayer[best.Layer].Row(i)[outer])
			}
		}
	}
	accuracy, _ := judge(heldOut, truth)
	return accuracy
}

// folds deals each label out evenly. A pair stays together, and so do the copies of a labelled text.
func (s samples) folds(rng *rand.Rand) []int {
	folds, dealt, known := make([]int, len(s)), map[bool]int{}, map[string]int{}
	for _, i := range rng.Perm(len(s)) {
		text := fmt.Sprint(s[i].tokens)
		if s[i].paired {
			text = fmt.Sprint(s[i&^1].tokens, s[i|1].tokens)
		}
		if _, seen := known[text]; !seen {
			kind := s[i].positive || s[i].paired
			known[text] = dealt[kind] % leastFolds
			dealt[kind]++
		}
		folds[i] = known[text]
	}
	return folds
}

// shuffled mixes the labels within each pair, or else within each fold.
func (s samples) shuffled(folds []int, rng *rand.Rand) []bool {
	labels, earlier := s.truth(), map[int][]int{}
	for i, group := range folds {
		if s[i].paired {
			group = i / 2
		}
		earlier[group] = append(earlier[group], i)
		other := earlier[group][rng.IntN(len(earlier[group]))]
		labels[i], labels[other] = labels[other], labels[i]
	}
	return labels
}

// fit returns a layer's probe, and how such probes do on what they have not seen.
func (d design) fit(ctx context.Context, model *yat.Model, s samples, layer int) (Probe, Reading, error) {
	x, mean, scale := s.standardised(layer)
	keys, scores, offsets, err := solve(ctx, model, x, d.targets)
	if err != nil {
		return Probe{}, Reading{}, err
	}
	reading := Reading{Layer: layer, scores: scores}
	for l, labels := range d.labelings {
		heldOut := make([]float64, len(s))
		for i, fold := range d.folds {
			heldOut[i] = float64(scores.Row(i)[l*leastFolds+fold])
		}
		if l == 0 {
			reading.Accuracy, reading.error = judge(heldOut, labels)
		} else {
			accuracy, _ := judge(heldOut, labels)
			reading.Control += accuracy / shuffles
		}
	}
	last := len(offsets) - 1
	key := vec.Times(keys.Column(last), scale)
	return Probe{Layer: layer, Key: key, Threshold: offsets[last] + float32(vec.Dot(key, mean))}, reading, nil
}

// judge returns the share of scores with the right sign, and their squared distance from ±1. Both labels count alike.
func judge(scores []float64, labels []bool) (accuracy, squaredError float64) {
	var total float64
	for i, share := range signedShares(labels, func(int) bool { return true }) {
		if weight := math.Abs(share); scores[i] > 0 == labels[i] {
			accuracy += weight
		}
		total, squaredError = total+math.Abs(share), squaredError+math.Abs(share)*math.Pow(scores[i]-math.Copysign(1, share), 2)
	}
	return math.Round(1e9*accuracy/total) / 1e9, squaredError / total // Rounded, so that equal counts tie.
}

// standardised returns a layer's streams as (stream − mean) ⊙ scale, with a variance of 1 in each dimension that varies.
func (s samples) standardised(layer int) (x *yat.Tensor, mean, scale []float32) {
	rows := make([][]float32, len(s))
	for i, one := range s {
		rows[i] = one.last[layer]
	}
	x = yat.Matrix(rows...)
	mean, scale = x.MeanRow(), make([]float32, len(rows[0]))
	for _, row := range x.AllRows() {
		for j := range row {
			row[j] -= mean[j]
			scale[j] += row[j] * row[j] / float32(len(s))
		}
	}
	const rounding = 1e-4 // Less variation than this, relative to the stream, is no signal.
	least := rounding * vec.Norm(mean) / math.Sqrt(float64(len(mean)))
	for j, variance := range scale {
		if deviation := math.Sqrt(float64(variance)); deviation > least {
			scale[j] = float32(1 / deviation)
		} else {
			scale[j] = 0
		}
	}
	for _, row := range x.AllRows() {
		for j := range row {
			row[j] *= scale[j]
		}
	}
	return x, mean, scale
}

// solve returns a key for each column of targets, and each row's scores, which are x·keys − offsets.
func solve(ctx context.Context, model *yat.Model, x, targets *yat.Tensor) (keys, scores *yat.Tensor, offsets []float32, err error) {
	const mostRounds, tolerance = 20, 1e-2
	state, err := yat.Compute(model, "the start of a probe", startRidge, x, targets)
	if err != nil {
		return nil, nil, nil, err
	}
	goals := vec.Scaled(state[3].Values(), tolerance*tolerance)
	for range mostRounds {
		if state, err = yat.Compute(model, "steps of a probe", stepRidge, x, targets, state[0], state[1], state[2]); err != nil || ctx.Err() != nil {
			return nil, nil, nil, cmp.Or(err, ctx.Err())
		} else if slices.Max(vec.Minus(state[3].Values(), goals)) <= 0 {
			break
		}
	}
	if !state[4].Finite() {
		return nil, nil, nil, errors.New("the model's activations are not finite; use smaller gains and strengths")
	}
	return state[0], state[4], state[5].Values(), nil
}

// startRidge returns the keys, their residuals, the directions to search, and the residuals' squared lengths.
func startRidge(in []*graph.Node) []*graph.Node {
	residual := graph.Einsum("nd,np->dp", in[0], in[1])
	return []*graph.Node{graph.ZerosLike(residual), residual, graph.AddScalar(residual, 0), columnDots(residual, residual)}
}

// stepRidge takes some steps from that state. It returns the new one, the scores and the offsets.
func stepRidge(in []*graph.Node) []*graph.Node {
	const steps, tiny = 6, 1e-20
	x, weights, keys, residual, search := in[0], graph.Abs(in[1]), in[2], in[3], in[4]
	ratio := func(a, b *graph.Node) *graph.Node { return graph.Div(a, graph.AddScalar(b, tiny)) }
	centred := func(keys *graph.Node) (scores, offsets *graph.Node) {
		scores = graph.Einsum("nd,dp->np", x, keys)
		offsets = ratio(columnDots(scores, weights), graph.ReduceAndKeep(weights, graph.ReduceSum, 0))
		return graph.Sub(scores, offsets), offsets
	}
	size := columnDots(residual, residual)
	for range steps {
		scores, _ := centred(search)
		image := graph.Add(graph.Einsum("nd,np->dp", x, graph.Mul(scores, weights)), graph.MulScalar(search, ridge*float64(x.Shape().Dim(1))))
		step, before := ratio(size, columnDots(search, image)), size
		keys, residual = graph.Add(keys, graph.Mul(search, step)), graph.Sub(residual, graph.Mul(image, step))
		size = columnDots(residual, residual)
		search = graph.Add(residual, graph.Mul(search, ratio(size, before)))
	}
	scores, offsets := centred(keys)
	return []*graph.Node{keys, residual, search, size, scores, offsets}
}

func columnDots(a, b *graph.Node) *graph.Node {
	return graph.ReduceAndKeep(graph.Mul(a, b), graph.ReduceSum, 0)
}
