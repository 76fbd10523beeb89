package index

import (
	"cmp"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

func TestEstimatesFollowRemoval(t *testing.T) {
	model, done, total := Must(yat.Shakespeare()), 0, 0
	windows := slices.Collect(slices.Chunk(Must(model.Encode(data.Soliloquy[:512])), 64))
	request := AblateRequest{Layer: 1, Slots: vec.Range(48), Windows: windows}
	exact := Must(Ablate(t.Context(), model, request))
	ctx := yat.WithProgress(t.Context(), func(_ string, d, t int) { done, total = d, t })
	var ratios, rises, estimates []float64
	most := slices.MaxFunc(exact, func(a, b Effect) int { return cmp.Compare(a.Divergence, b.Divergence) })
	for slot, effect := range Must(ablateLeaders(ctx, model, request)) {
		want := exact[slot]
		if !effect.Estimated {
			Near(t, "a leader's divergence", effect.Divergence/want.Divergence, 1, 1e-3)
			continue
		}
		ratios = append(ratios, effect.Divergence/want.Divergence)
		rises = append(rises, want.LossRise)
		estimates = append(estimates, effect.LossRise)
		if want == most {
			t.Errorf("slot %d matters most, and was only estimated", slot)
		}
	}
	t.Logf("estimated divergences are %.2f ± %.2f times the real ones; the losses correlate at %.3f",
		stat.Mean(ratios, nil), stat.StdDev(ratios, nil), stat.Correlation(rises, estimates, nil))
	Near(t, "mean ratio of divergences", stat.Mean(ratios, nil), 1, 0.25)
	Near(t, "correlation of losses", stat.Correlation(rises, estimates, nil), 1, 0.05)
	if len(ratios) != 48-leaders || done != total {
		t.Errorf("%d were estimated; progress ends at %d of %d", len(ratios), done, total)
	}
}
