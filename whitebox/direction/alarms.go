package direction

import (
	"fmt"
	"math"
	"slices"
)

// Alarms says how a probe does with a threshold that was set from a share of false alarms. Both shares are of
// held-out examples.
type Alarms struct {
	// False is the share of the negative examples that pass, and Hits that of the positive ones.
	False float64 `json:"false"`
	Hits  float64 `json:"hits"`
}

// checkAlarms returns an error unless so many negative examples can show a share of false alarms.
func checkAlarms(share float64, negatives int) error {
	if !(share > 0 && share < 1) {
		return fmt.Errorf("the share of false alarms is %g; it must lie between 0 and 1", share)
	}
	if alarmsAllowed(share, negatives) < 0 {
		return fmt.Errorf("a share of %g false alarms needs %.0f negative examples or more, and there are %d",
			share, math.Ceil(1/share-1), negatives)
	}
	return nil
}

// alarmsAllowed is how many of the negative examples may pass, if a new one is to pass with at most some chance.
// It is as likely to fall in any gap between theirs, and there is one gap more than there are examples.
func alarmsAllowed(share float64, negatives int) int { return int(share*float64(negatives+1)+1e-9) - 1 }

// cutFor returns the score that a new negative text exceeds with at most some chance, given held-out scores.
func cutFor(share float64, scores []float32, labels []bool) (cut float32, a *Alarms) {
	var negatives []float32
	for i, score := range scores {
		if !labels[i] {
			negatives = append(negatives, score)
		}
	}
	slices.Sort(negatives)
	cut = negatives[len(negatives)-1-alarmsAllowed(share, len(negatives))]
	a = &Alarms{}
	for i, score := range scores {
		switch {
		case score <= cut:
		case labels[i]:
			a.Hits += 1 / float64(len(scores)-len(negatives))
		default:
			a.False += 1 / float64(len(negatives))
		}
	}
	return cut, a
}
