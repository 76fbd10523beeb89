package circuit

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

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
	f, slots := s.frame(), everyLayer(s.model.Config().Layers, yat.Slots)
	record := append(slices.Clip(slots), s.model.Output())
	var cleanDifferences, corruptDifferences []float64
	for _, examples := range s.chunks(384) {
		rows, corrupted := cleanRows(examples, past), corruptRows(examples, past)
		corrupt, err := s.model.Run(ctx, yat.Pass{Rows: corrupted, Record: record})
		if err != nil {
			return nil, err
		}
		clean, err := yat.Gradients(ctx, s.model, s.backward(examples, yat.Pass{Rows: rows, Record: record}, method))
		if err != nil {
			return nil, err
		}
		for _, site := range slots {
			for i, row := range rows {
				for position := max(row.First(), f.start); position < len(row.Tokens); position++ {
					at := position - row.First()
					fired, baseline, gradient := clean.Values[site][i].Row(at), corrupt[site][i].Row(at), clean.Gradients[site][i].Row(at)
					scores, share := result.scores.row(f, site, f.of(len(row.Tokens), position), len(fired)), 1/float32(len(s.examples))
					for slot := range scores {
						scores[slot] += share * (fired[slot] - baseline[slot]) * gradient[slot]
					}
				}
			}
		}
		result.means.add(rows, clean.Values, slots)
		result.means.add(corrupted, corrupt, slots)
		cleanDifferences = append(cleanDifferences, differencesIn(s.model, clean.Values, examples)...)
		corruptDifferences = append(corruptDifferences, differencesIn(s.model, corrupt, examples)...)
		steps.add(4 * len(examples))
	}
	var err error
	result.Baseline, err = s.baseline(cleanDifferences, corruptDifferences)
	return result, err
}

// backward asks for the gradient of each example's logit difference.
func (s *suite) backward(examples []example, pass yat.Pass, method Method) nn.Backward {
	back, weights := nn.Backward{Pass: pass, At: s.model.Output(), Relevance: method == Relevance}, s.model.Weights()
	for i, e := range examples {
		back.Places = append(back.Places, nn.Place{Row: i, Position: len(e.clean) - 1})
	}
	back.Metric = func(streams *yat.Tensor) *yat.Tensor {
		gradients := make([][]float32, len(examples))
		for i, e := range examples {
			_, direction := e.difference(weights, streams.Row(i))
			gradients[i] = weights.FinalNorm.Gradient(direction, streams.Row(i), back.Relevance)
		}
		return yat.Matrix(gradients...)
	}
	return back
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
