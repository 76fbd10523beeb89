package subject

import (
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
)

// Softmax replaces logits with probabilities.
func Softmax(logits []float32) {
	// Most of a vocabulary is this far below the top, where it adds nothing in float32.
	const negligible = -25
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

// tiny stands in for a probability that was rounded to zero.
const tiny = 1e-12

// encourage replaces the logits at each token of an answer with the gradient of its
// cross-entropy or, with odds, of its negative log-odds, which does not fade as the
// answer grows likely. It returns the least of the tokens' probabilities.
func encourage(logits [][]float32, answer []int32, odds bool) (least float32) {
	least, logLikelihood := 1, 0.0
	for i, p := range logits {
		Softmax(p)
		least, p[answer[i]] = min(least, p[answer[i]]), 0
		rest := min(vec.Sum(p), 1) // exact where 1 − p would round to 0
		p[answer[i]], logLikelihood = float32(-rest), logLikelihood+math.Log1p(-rest)
	}
	if odds {
		for _, gradient := range logits {
			vec.Scale(gradient, 1/max(-math.Expm1(logLikelihood), tiny))
		}
	}
	return least
}

// discourage replaces logits with the gradient of each token's log-odds, weighted by a
// sigmoid of its lead over the best other token. So a token far from the top is left alone.
func discourage(logits []float32, tokens []int32, weight, margin float64) {
	Softmax(logits)
	p := slices.Clone(logits)
	clear(logits)
	for _, token := range tokens {
		own := p[token]
		p[token] = 0
		favoured := float64(own) * math.Exp(margin)
		push := weight * favoured / (favoured + float64(slices.Max(p)))
		vec.AddScaled(logits, -push/max(vec.Sum(p), tiny), p)
		logits[token], p[token] = logits[token]+float32(push), own
	}
}
