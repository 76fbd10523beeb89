package subject

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
)

func TestAnOpeningStopsBeforeAnyAnswer(t *testing.T) {
	for _, c := range [][3]string{
		{"What is the capital of {}?", " is Oslo.\n", "The capital of {} is"},
		{"Where was {} born?", " was born in Little Rock.\n\nWho", "{} was born in"},
		{"What does {} play?", " plays the cello.", "{} plays the"},
		{"Where is {}?", "", "{}"},
	} {
		if got := topicOf(c[0]) + upToAnswer(c[1], "Oslo"); got != c[2] {
			t.Errorf("%q gives %q, want %q", c[:2], got, c[2])
		}
	}
}

func TestAGuardsGradientIsThatOfItsLoss(t *testing.T) {
	const answer, step = 2, 0.01
	rng := rand.New(rand.NewPCG(1, 2))
	for lead, push := range map[float32]float64{-20: 0, -spillMargin: spillWeight / 2} {
		was, logits := vec.Normal(rng, 6, 1), vec.Normal(rng, 6, 1)
		logits[answer] = -100
		logits[answer] = slices.Max(logits) + lead
		loss := func(at int, by float32) (total float64) {
			moved := slices.Clone(logits)
			moved[at] += by
			p := vec.Softmax(moved, 1)
			for token, expected := range vec.Softmax(was, 1) {
				total -= keptWeight * expected * math.Log(p[token])
			}
			return total + push*math.Log(p[answer])
		}
		gradient, expected := slices.Clone(logits), slices.Clone(was)
		softmax([][]float32{gradient, expected})
		(&fit{chances: map[int32]float32{answer: 10}}).keep(&drill{expected: [][]float32{expected}}, [][]float32{gradient})
		for i := range logits {
			Near(t, "gradient", float64(gradient[i]), (loss(i, step)-loss(i, -step))/(2*step), 1e-3)
		}
	}
}
