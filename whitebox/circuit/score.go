package circuit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Method is the gradient by which nodes are scored. Neither is always the better.
type Method string

// The methods.
const (
	// Relevance, the default, goes through a copy of the model that is linear at this input.
	Relevance Method = "relevance"
	Gradient  Method = "gradient"
)

func (m Method) checked() (Method, error) {
	if m = cmp.Or(m, Relevance); m != Relevance && m != Gradient {
		return m, fmt.Errorf("unknown method %q; use relevance or gradient", m)
	}
	return m, nil
}

// scoring is what a pass over a suite learns of every node.
type scoring struct {
	Baseline
	scores table
	means  taskMeans
}

// score runs the corrupt prompts, and the clean ones forward and back. Past is what all begin with.
func (s *suite) score(ctx context.Context, method Method, past *yat.Past, steps *counter) (*scoring, error) {
	result := &scoring{scores: table{}, means: s.newMeans()}
	slots := everyLayer(s.model.Config().Layers, yat.Slots)
	var clean, corrupt []float64
	for _, examples := range s.chunks(768) {
		// Both experiments read the logit difference, then each layer's means, and then one more thing of each layer.
		start := func(rows []yat.Row) yat.Experiment {
			metric := differenceOf(s.model, rows, examples)
			metric.Metric = true
			readouts := append([]yat.Readout{metric}, result.means.readouts(rows, slots)...)
			return yat.Experiment{Rows: rows, Readouts: readouts, Relevance: method == Relevance}
		}
		finish := func(e yat.Experiment, differences *[]float64) ([]*yat.Tensor, error) {
			read, err := s.model.Measure(ctx, e)
			if err != nil {
				return nil, err
			}
			*differences = append(*differences, vec.Convert[float64](read[0].Values())...)
			result.means.add(slots, read[1:])
			return read[1+len(slots):], nil
		}

		e := start(corruptRows(examples, past))
		mean, at := s.frame().sums(e.Rows, func(int) float64 { return 1 / float64(len(s.examples)) })
		for _, site := range slots {
			e.Readouts = append(e.Readouts, yat.Readout{Site: site, At: at})
		}
		baselines, err := finish(e, &corrupt)
		if err != nil {
			return nil, err
		}

		e = start(cleanRows(examples, past))
		for i, site := range slots {
			scores := effectsOver(baselines[i], mean)
			e.Readouts = append(e.Readouts, yat.Readout{Site: site, Of: nn.Gradients, At: at, Reduce: scores})
		}
		scores, err := finish(e, &clean)
		if err != nil {
			return nil, err
		}
		result.scores.add(slots, scores)
		steps.add(4 * len(examples))
	}
	var err error
	result.Baseline, err = s.baseline(clean, corrupt)
	return result, err
}

// effectsOver applies a reduction to (activation − baseline) × gradient, with a baseline for each place.
func effectsOver(baselines *yat.Tensor, then *nn.Reduction) *nn.Reduction {
	type effects struct{ then any }
	return &nn.Reduction{
		Key:      effects{then.Key},
		Pool:     then.Pool,
		PerPlace: append(slices.Clone(then.PerPlace), baselines),
		Build: func(r nn.Reading) *graph.Node {
			r.Vectors = graph.Mul(graph.Sub(r.Activations, r.PerPlace[len(then.PerPlace)]), r.Vectors)
			return then.Build(r)
		},
	}
}

// A ranking keeps the nodes whose scores are largest in size.
type ranking struct {
	size  int
	nodes []Node
	floor float64 // what a node must beat, once the list has been cut
	cut   bool
}

func (r *ranking) offer(n Node) {
	if r.cut && math.Abs(n.Score) <= r.floor {
		return
	}
	if r.nodes = append(r.nodes, n); len(r.nodes) > 2*r.size {
		r.floor, r.cut = math.Abs(r.best()[r.size-1].Score), true
	}
}

func (r *ranking) best() []Node {
	slices.SortStableFunc(r.nodes, func(a, b Node) int { return cmp.Compare(math.Abs(b.Score), math.Abs(a.Score)) })
	r.nodes = r.nodes[:min(r.size, len(r.nodes))]
	return r.nodes
}

// best returns the n nodes that do most for the answer or against it.
func (s *scoring) best(model *yat.Model, n int) []Node {
	top := ranking{size: n}
	for layer := range model.Config().Layers {
		for position := s.means.start; position < s.means.length; position++ {
			for slot, score := range s.scores[yat.Slots.At(layer)].Row(position) {
				top.offer(Node{layer, slot, position, float64(score)})
			}
		}
	}
	return top.best()
}

// randomNodes draws n different nodes of a frame, which has at least so many.
func randomNodes(model *yat.Model, f frame, n int, seed uint64) (nodes []Node) {
	rng, drawn := rand.New(rand.NewPCG(seed, 0)), map[Node]bool{}
	for slots := slotCount(model); len(nodes) < n; {
		node := Node{Slot: rng.IntN(slots), Position: f.start + rng.IntN(f.length-f.start)}
		for ; node.Slot >= model.Slots(node.Layer); node.Layer++ {
			node.Slot -= model.Slots(node.Layer)
		}
		if !drawn[node] {
			drawn[node], nodes = true, append(nodes, node)
		}
	}
	return nodes
}

func slotCount(model *yat.Model) (count int) {
	for layer := range model.Config().Layers {
		count += model.Slots(layer)
	}
	return count
}
