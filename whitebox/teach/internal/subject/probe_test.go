package subject_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach/internal/subject"
	"github.com/yatbox/yatbox/yat"
)

// A prober skips layers and tokens, and pads its batches. Whole runs do none of that.
func TestGradientsMatchDifferencesOfWholeRuns(t *testing.T) {
	model, rng := Tiny(yat.GELU, 1), rand.New(rand.NewPCG(1, 2))
	cues := []subject.Cue{
		Must(subject.Frame{}.Pose(model, "To {}, or not", "be", " to")), Must(subject.Frame{}.Pose(model, "{} or {}", "a", "k")), Must(subject.Frame{}.Pose(model, "the {}", "sea", "s")),
	}
	if !slices.Equal(cues[1].Ends, []int{0, 5}) {
		t.Errorf("the subjects end at %v", cues[1].Ends)
	}
	for _, site := range []yat.Site{yat.FFNOutput.At(0), yat.FFNOutput.At(1), yat.AttentionOutput.At(0)} {
		shift, direction := vec.Normal(rng, 16, 0.3), vec.Normal(rng, 16, 1)
		prober := subject.NewProber(model, site)
		gradient := Must(prober.Gradients(t.Context(), []subject.Trial{{Shift: shift, Probes: Must(prober.Prepare(t.Context(), cues)), Loss: func(probe int, predictions [][]float32) {
			for i, token := range cues[probe].Answer {
				predictions[i][token]--
			}
		}}}))[0]
		loss := func(step float64) (total float64) {
			moved := slices.Clone(shift)
			vec.AddScaled(moved, step, direction)
			for _, cue := range cues {
				row := yat.Row{Tokens: cue.Tokens}
				for _, end := range cue.Ends {
					row.Edits = append(row.Edits, yat.Edit{Site: site, Position: end, Shift: moved})
				}
				total += vec.Sum(AnswerLoss(model, row, cue.Answer))
			}
			return total
		}
		want := (loss(0.01) - loss(-0.01)) / 0.02
		Near(t, string(site.Kind), vec.Dot(gradient, direction), want, 0.01*math.Abs(want))
	}
}
