package search

import (
	"math"
	"slices"
	"sync"

	"github.com/yatbox/yatbox/internal/vec"
)

// An Example is a text on which a shift is tried, and the loss that it has there.
type Example struct {
	Tokens []int32
	// Shared is how many of the first tokens also begin many other examples.
	Shared int
	// Subject has the positions that get the shift, in order. There must be one or more.
	Subject []int
	// Targets has one for each of the last positions. Any that keep a prediction come last.
	Targets []Target
	// Suppress has the tokens to push down at the positions that keep a prediction.
	Suppress []Suppressed
	// Recurs says that a later step has this example too, so that its unshifted parts are worth holding on to.
	Recurs bool
}

// A Target is the loss on the prediction at one position.
type Target struct {
	// Weight multiplies the cross-entropy of Token or, with Keep, the KL divergence from the unshifted prediction.
	Weight float64
	Token  int32
	Keep   bool
}

// A Suppressed is a token whose log-probability counts towards the loss wherever it nears the top.
type Suppressed struct {
	Token int32
	// Waiver, unless it is 0, is a probability. If the unshifted model gives the token more than that at the
	// example's last position, the token may well belong there, and that position has no loss at all.
	Waiver float32
}

const (
	suppressWeight = 1.5
	suppressMargin = 3 // A token this many logits under the top gets half of that weight.
)

// A Prediction is what the shifted model predicts at a target.
type Prediction struct {
	Probability float32 // of the target's token
	Top         int32   // the likeliest token
}

// kept is the number of targets that keep a prediction.
func (e Example) kept() (count int) {
	for _, target := range e.Targets {
		if target.Keep {
			count++
		}
	}
	return count
}

// differentiate takes the probabilities at each target, and overwrites them with the loss's gradient with respect to
// the logits. It also takes the unshifted probabilities at the targets that keep them.
func (e Example) differentiate(probabilities, unshifted [][]float32) []Prediction {
	predictions := make([]Prediction, len(e.Targets))
	firstKept := len(e.Targets) - len(unshifted)
	for i, target := range e.Targets {
		p := probabilities[i]
		predictions[i] = Prediction{Probability: p[target.Token], Top: int32(vec.ArgMax(p))}
		switch {
		case !target.Keep:
			p[target.Token]--
			vec.Scale(p, target.Weight)
		case i == len(e.Targets)-1 && e.waived(unshifted[i-firstKept]):
			clear(p)
		default:
			e.differentiateKept(p, unshifted[i-firstKept], target.Weight, p[predictions[i].Top])
		}
	}
	return predictions
}

func (e Example) waived(unshifted []float32) bool {
	return slices.ContainsFunc(e.Suppress, func(s Suppressed) bool {
		return s.Waiver > 0 && unshifted[s.Token] > s.Waiver
	})
}

// differentiateKept overwrites the probabilities p, of which top is the largest, at a target that keeps a prediction.
// The divergence has the gradient p − unshifted, and a token's log-probability has the gradient one-hot − p.
func (e Example) differentiateKept(p, unshifted []float32, weight float64, top float32) {
	pushes := make([]float32, len(e.Suppress))
	for i, suppressed := range e.Suppress {
		favoured := p[suppressed.Token] * float32(math.Exp(suppressMargin))
		pushes[i] = suppressWeight * favoured / (favoured + top)
	}
	vec.Scale(p, weight-vec.Sum(pushes))
	vec.AddScaled(p, -weight, unshifted)
	for i, suppressed := range e.Suppress {
		p[suppressed.Token] += pushes[i]
	}
}

// softmax replaces rows of logits with probabilities.
func softmax(rows [][]float32) {
	// Most of a vocabulary is this far below the top, where it adds nothing in float32.
	const negligible = -18
	var group sync.WaitGroup
	for _, row := range rows {
		group.Go(func() {
			top := row[vec.ArgMax(row)]
			total := 0.0
			for i, logit := range row {
				p := 0.0
				if logit-top > negligible {
					p = math.Exp(float64(logit - top))
				}
				row[i] = float32(p)
				total += p
			}
			vec.Scale(row, 1/total)
		})
	}
	group.Wait()
}
