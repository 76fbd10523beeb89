package subject

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
)

func logOdds(logits []float32, answer []int32) float64 {
	p := 1.0
	for i, row := range slices.Collect(slices.Chunk(logits, len(logits)/len(answer))) {
		p *= vec.Softmax(row, 1)[answer[i]]
	}
	return math.Log(p / (1 - p))
}

func slope(logits []float32, answer []int32, at int) float64 {
	const step = 0.01
	up, down := slices.Clone(logits), slices.Clone(logits)
	up[at], down[at] = up[at]+step, down[at]-step
	return (logOdds(up, answer) - logOdds(down, answer)) / (2 * step)
}

func TestEncouragementIsTheSlopeOfTheLogOdds(t *testing.T) {
	rng, answer := rand.New(rand.NewPCG(1, 2)), []int32{2, 0}
	for _, lead := range []float32{-5, 0, 20} { // At 20 the answer's probability is 1 in float32.
		logits := vec.Normal(rng, 10, 1)
		logits[2], logits[5] = logits[2]+lead, logits[5]+lead
		gradient := slices.Clone(logits)
		encourage([][]float32{gradient[:5], gradient[5:]}, answer, true)
		for i := range logits {
			Near(t, "gradient", float64(gradient[i]), -slope(logits, answer, i), 1e-3)
		}
	}
}

func TestOnlyATokenNearTheTopIsDiscouraged(t *testing.T) {
	for lead, share := range map[float32]float64{-12: 0, 0: 0.5, 12: 1} {
		logits := []float32{1, 3, 3 + lead, -2}
		gradient := slices.Clone(logits)
		discourage(gradient, []int32{2}, 2, 0)
		for i := range logits {
			Near(t, "gradient", float64(gradient[i]), 2*share*slope(logits, []int32{2}, i), 1e-3)
		}
	}
}
