package direction

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

const (
	leastFolds = 5
	shuffles   = 2
)

// A design lists the probes to fit in each layer. For the true labels and then each shuffle of them, there is one
// without each fold. If a layer is to be chosen, there is one without each pair of folds. The last is on everything.
type design struct {
	folds     []int       // by sample
	labelings [][]bool    // the first is the truth
	targets   *yat.Tensor // [samples, probes]: ±1, weighted so that both labels count alike; 0 if held out
	// judges has a row for each sample, of the probes whose scores of it are needed. Those are the one without its fold
	// in each labeling and then, if a layer is to be chosen, the one without its fold and each other fold.
	judges *yat.Tensor
}

func (s samples) design(seed uint64, choosing bool) design {
	rng := rand.New(rand.NewPCG(seed, 0))
	d := design{folds: s.folds(rng), labelings: [][]bool{s.truth()}}
	for range shuffles {
		d.labelings = append(d.labelings, s.shuffled(d.folds, rng))
	}
	var columns [][]float32
	add := func(labels []bool, heldOut ...int) {
		shares := signedShares(labels, func(i int) bool { return !slices.Contains(heldOut, d.folds[i]) })
		columns = append(columns, vec.Scaled(vec.Convert[float32](shares), float64(len(s))/2))
	}
	for _, labels := range d.labelings {
		for fold := range leastFolds {
			add(labels, fold)
		}
	}
	pairs := map[[2]int]int{} // the probe without two folds, by those folds in either order
	for a := 0; choosing && a < leastFolds; a++ {
		for b := range a {
			pairs[[2]int{a, b}] = len(columns)
			pairs[[2]int{b, a}] = len(columns)
			add(d.labelings[0], a, b)
		}
	}
	add(d.labelings[0])
	d.targets = yat.Matrix(columns...).Transposed()
	judges := make([][]float32, len(s))
	for i, fold := range d.folds {
		for l := range d.labelings {
			judges[i] = append(judges[i], float32(l*leastFolds+fold))
		}
		for other := 0; choosing && other < leastFolds; other++ {
			judges[i] = append(judges[i], float32(pairs[[2]int{other, fold}]))
		}
	}
	d.judges = yat.Matrix(judges...)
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
					inner = append(inner, float64(scores.Row(i)[len(d.labelings)+outer]))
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
				heldOut[i] = float64(byLayer[best.Layer].Row(i)[0])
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

// fit returns a layer's probes, and how they do on what they have not seen.
func (d design) fit(ctx context.Context, model *yat.Model, last *yat.Tensor, layer int) (*fitted, Reading, error) {
	f, err := solve(ctx, model, last, d.targets, d.judges)
	if err != nil {
		return nil, Reading{}, err
	}
	reading := Reading{Layer: layer}
	for l, labels := range d.labelings {
		accuracy, squaredError := judge(vec.Convert[float64](f.scores.Column(l)), labels)
		if l == 0 {
			reading.Accuracy = accuracy
			reading.error = squaredError
		} else {
			reading.Control += accuracy / shuffles
		}
	}
	return f, reading, nil
}

// judge returns the share of scores with the right sign, and their squared distance from ±1. Both labels count alike.
func judge(scores []float64, labels []bool) (accuracy, squaredError float64) {
	var total float64
	for i, share := range signedShares(labels, func(int) bool { return true }) {
		weight := math.Abs(share)
		if scores[i] > 0 == labels[i] {
			accuracy += weight
		}
		total += weight
		squaredError += weight * math.Pow(scores[i]-math.Copysign(1, share), 2)
	}
	return math.Round(1e9*accuracy/total) / 1e9, squaredError / total // Rounded, so that equal counts tie.
}
