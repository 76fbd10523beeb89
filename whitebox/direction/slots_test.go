package direction_test

import (
	"math"
	"slices"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/direction"
	"github.com/yatbox/yatbox/yat"
)

func TestRankedSlotsTellNewExamplesApartAsPromised(t *testing.T) {
	model, fresh := Must(yat.Shakespeare()), vowels(2, 150)
	request := direction.Request{Examples: vowels(1, 300), Slots: 8, ProbeOnly: true}
	found := Must(direction.Find(t.Context(), model, request))
	Near(t, "the control", found.SlotControl, 0.5, 0.2)
	if len(found.Slots) != 8 {
		t.Fatalf("the slots are %v", found.Slots)
	}
	pass := yat.Pass{Record: yat.Sites(vec.Range(3), yat.Slots)}
	for _, e := range fresh {
		pass.Rows = append(pass.Rows, yat.Row{Tokens: Must(model.Encode(e.Text))})
	}
	recording := Must(model.Run(t.Context(), pass))
	for _, slot := range found.Slots {
		activations, ordered := recording.Last(yat.Slots.At(slot.Layer)).Column(slot.Slot), 0.0
		for a := range fresh {
			for b := range fresh {
				if a%3 == 0 && b%3 != 0 && float64(activations[a]-activations[b])*slot.Separation > 0 {
					ordered++
				}
			}
		}
		Near(t, slot.String(), slot.AUROC, ordered/(50*100), 0.15) // Its standard error is about 0.05.
		if slot.AUROC < 0.6 {
			t.Errorf("%v hardly tells vowels from consonants", slot)
		}
	}
}

func TestAThresholdKeepsToItsShareOfFalseAlarms(t *testing.T) {
	model := Tiny(yat.GELU, 1)
	r := direction.Request{Examples: vowels(1, 600), Test: vowels(2, 900), Layer: new(1)}
	for _, share := range []float64{0.02, 0.3} {
		r.FalseAlarms = share
		found := Must(direction.Find(t.Context(), model, r))
		alarms := 0.0
		for i, score := range found.Scores {
			if i%3 != 0 && score > 0 {
				alarms += 1.0 / 600
			}
		}
		Near(t, "the share on new texts", alarms, share, 3*math.Sqrt(share*(1-share)*(1.0/400+1.0/600)))
		Near(t, "the share that is reported", found.Alarms.False, share, 0.006)
		score := Must(found.Direction.Probe.Score(t.Context(), model, yat.Text{Prompt: r.Test[0].Text}))
		Near(t, "the saved probe's score", score, found.Scores[0], 1e-3)
	}
	r.FalseAlarms = 0.001
	Fails(t, Err(direction.Find(t.Context(), model, r)), "needs 999 negative examples")
}

func TestEachTokensScoreIsThatOfTheTextSoFar(t *testing.T) {
	model, probe, text := Tiny(yat.GELU, 1), random(1, "d", 0, 1).Probe, "To be, or"
	var want []float64
	for length := 1; length <= len(text); length++ {
		want = append(want, vec.Dot(lastStream(model, 1, text[:length]), probe.Key))
	}
	AllNear(t, "the scores", Must(probe.ScoreTokens(t.Context(), model, yat.Text{Prompt: text})).Scores, want, 1e-3)
	probe.Key = slices.Repeat([]float32{0}, 16)
	Fails(t, Err(probe.ScoreTokens(t.Context(), model, yat.Text{Prompt: text})), "no probe")
}
