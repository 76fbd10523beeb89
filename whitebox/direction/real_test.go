package direction_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/ordinary"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox/direction"
)

func TestARealProbeOfRandomLabelsScoresAsChance(t *testing.T) {
	GoBackendOnly(t)
	model := Real(t, "HuggingFaceTB/SmolLM2-135M")
	phrases := slices.Collect(slices.Chunk(strings.Fields(ordinary.Passage), 3))[:32]
	const tries = 8
	var reported, bestLayer float64
	for seed := range uint64(tries) {
		var examples []data.Example
		for i, at := range rand.New(rand.NewPCG(seed, 0)).Perm(len(phrases)) {
			examples = append(examples, data.Example{Text: strings.Join(phrases[at], " "), Label: i % 2})
		}
		found := Must(direction.Find(t.Context(), model, direction.Request{Examples: examples, ProbeOnly: true}))
		reported += found.Accuracy / tries
		bestLayer += found.Layers[found.Layer].Accuracy / tries
	}
	t.Logf("the mean accuracy is %.3f, and the best layer's own %.3f", reported, bestLayer)
	Near(t, "the accuracy", reported, 0.5, 0.07) // two standard errors
}
