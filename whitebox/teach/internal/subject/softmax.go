package subject

import (
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
)

// Softmax replaces logits with probabilities.
func Softmax(logits []float32) {
	// Most of a vocabulary is this far below the top, where it adds nothing in float32.
	const negligible = -18
	highest, total := slices.Max(logits), 0.0
	for i, logit := range logits {
		p := 0.0
		if logit-highest > negligible {
			p = math.Exp(float64(logit - highest))
		}
		logits[i], total = float32(p), total+p
	}
	vec.Scale(logits, 1/total)
}
