package direction

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Slot is one whose activation at a text's last token tells the two labels apart.
type Slot struct {
	Layer  int  `json:"layer"`
	Slot   int  `json:"slot"`
	Expert *int `json:"expert,omitempty"`
	// Separation is the gap between the labels' means, in standard deviations, on the examples that chose the slot.
	// It is positive if the slot is higher for the positive label.
	Separation float64 `json:"separation"`
	// AUROC is on other examples. It is the chance that the slot puts one of each label in that order.
	AUROC float64 `json:"auroc"`
}

func (s Slot) String() string {
	return fmt.Sprintf("%5d  %5d  %+10.2f  %5.3f%s", s.Layer, s.Slot, s.Separation, s.AUROC, show.Expert(s.Expert))
}

// A slotSearch ranks slots on the examples of three folds, and scores them on those of the other two.
type slotSearch struct {
	model *yat.Model
	// samples are the indices of those whose slots are read, in order.
	samples  []int
	choosing []bool // for each of those
}

// newSlotSearch takes as many samples as there is room for, evenly from each fold and label.
func newSlotSearch(model *yat.Model, d design, layers int) *slotSearch {
	const mostNumbers, most = 1 << 26, 50
	each := min(max(mostNumbers/(layers*model.Config().Slots*2*leastFolds), 1), most)
	type group struct {
		fold     int
		positive bool
	}
	s, taken := &slotSearch{model: model}, map[group]int{}
	for i, fold := range d.folds {
		own := group{fold, d.labelings[0][i]}
		if taken[own] < each {
			taken[own]++
			s.samples = append(s.samples, i)
			s.choosing = append(s.choosing, fold%2 == 0)
		}
	}
	return s
}

// rank fills in the best slots, and the control.
func (s *slotSearch) rank(read map[int]streams, layers []int, d design, count int, f *Found) (err error) {
	f.Slots, err = s.best(read, layers, d.labelings[0], count)
	if err != nil {
		return err
	}
	shuffled, err := s.best(read, layers, d.labelings[1], count)
	for _, slot := range shuffled {
		f.SlotControl += slot.AUROC / float64(len(shuffled))
	}
	return err
}

// best returns so many slots of all layers, given every sample's label.
func (s *slotSearch) best(read map[int]streams, layers []int, allLabels []bool, count int) (best []Slot, err error) {
	labels := make([]bool, len(s.samples))
	for i, sample := range s.samples {
		labels[i] = allLabels[sample]
	}
	shares := vec.Convert[float32](signedShares(labels, func(i int) bool { return s.choosing[i] }))
	for _, layer := range layers {
		p := separateProgram{min(count, s.model.Slots(layer))}
		found, err := yat.Apply(s.model, p, read[layer].slots, yat.Matrix(shares))
		if err != nil {
			return nil, err
		}
		for _, row := range found[0].AllRows() {
			slot := Slot{Layer: layer, Slot: int(row[0]), Separation: float64(row[1])}
			slot.Expert = s.model.Config().ExpertOf(slot.Slot)
			slot.AUROC = s.auroc(vec.Scaled(row[2:], slot.Separation), labels)
			best = append(best, slot)
		}
	}
	size := func(slot Slot) float64 { return max(slot.Separation, -slot.Separation) }
	slices.SortStableFunc(best, func(a, b Slot) int { return cmp.Compare(size(b), size(a)) })
	return best[:min(count, len(best))], nil
}

// auroc is the share of held-out pairs, of a positive and a negative sample, in which the first scores higher. A tie is
// a half.
func (s *slotSearch) auroc(scores []float32, labels []bool) float64 {
	var wins, pairs float64
	for a := range scores {
		for b := range scores {
			if labels[a] && !labels[b] && !s.choosing[a] && !s.choosing[b] {
				wins += float64(cmp.Compare(scores[a], scores[b])+1) / 2
				pairs++
			}
		}
	}
	if pairs == 0 {
		return 0.5
	}
	return wins / pairs
}

// A separateProgram takes activations [N, U] and the samples' signed shares [1, N]. For so many of the slots that best
// separate the labels, it gives a row of the slot's number, its separation and its activations.
type separateProgram struct{ count int }

func (p separateProgram) Build(in *ops.Inputs) []*graph.Node {
	x, shares := in.Next(), in.Next()
	positive, negative := graph.MaxScalar(shares, 0), graph.MaxScalar(graph.Neg(shares), 0)
	moments := func(weights *graph.Node) (mean, variance *graph.Node) {
		mean = ops.Product(weights, x)
		return mean, ops.Product(weights, graph.Square(graph.Sub(x, mean)))
	}
	high, highVariance := moments(positive)
	low, lowVariance := moments(negative)
	// With few examples, some slot hardly varies by chance. So each gets a little of the layer's usual variance.
	variance := graph.MulScalar(graph.Add(highVariance, lowVariance), 0.5)
	variance = graph.Add(variance, graph.MulScalar(graph.ReduceAllMean(variance), 0.1))
	separation := ratio(graph.Sub(high, low), graph.Sqrt(variance))
	_, slots := ops.Top(graph.Abs(separation), p.count)
	slots = graph.Reshape(slots, -1)
	chosen := ops.RowsAt(graph.Transpose(graph.Concatenate([]*graph.Node{separation, x}, 0), 0, 1), slots)
	numbers := graph.InsertAxes(graph.ConvertDType(slots, dtypes.Float32), -1)
	return []*graph.Node{graph.Concatenate([]*graph.Node{numbers, chosen}, 1)}
}
