package sae

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Report is how well an SAE does on held-out text.
type Report struct {
	// ExplainedVariance is 1 − squared error / variance about the mean.
	ExplainedVariance float64 `json:"explained_variance"`
	// LossRecovered is 1 if the model's loss with the reconstruction is its own,
	// and 0 if it is the loss with the site zeroed.
	LossRecovered float64 `json:"loss_recovered"`
	// Dead is the share of latents that never fired.
	Dead float64 `json:"dead"`
	// L0 is how many latents fire on a token, on average.
	L0     float64 `json:"l0"`
	Tokens int     `json:"tokens"`
}

func (r Report) String() string {
	return fmt.Sprintf("explained variance %.4f, loss recovered %.4f, %.1f%% dead, L0 %.1f, on %d held-out tokens",
		r.ExplainedVariance, r.LossRecovered, 100*r.Dead, r.L0, r.Tokens)
}

// Evaluate measures an SAE on windows such as [data.Corpus.ValidationWindows] gives.
func Evaluate(ctx context.Context, model *yat.Model, s *SAE, windows [][]int32) (Report, error) {
	return evaluate(ctx, model, s, windows, progress.Of(ctx, "measuring"))
}

func evaluate(
	ctx context.Context, model *yat.Model, s *SAE, windows [][]int32, tell func(done, total int),
) (Report, error) {
	total := 0
	for _, window := range windows {
		total += len(window) - 1
	}
	substituted, err := Substitute(model, s)
	if err != nil {
		return Report{}, err
	}
	first := model.Slots(s.Site.Layer)
	zero := yat.Edit{Site: s.Site, Position: yat.Everywhere, Scale: make([]float32, model.Config().Width)}
	zeroed, err := model.Loss(ctx, windows, zero)
	if err != nil {
		return Report{}, err
	}

	rebuilt, stop := iter.Pull2(substituted.Scan(ctx, windows, []yat.Site{s.Site, yat.Slots.At(s.Site.Layer)}))
	defer stop()
	var report Report
	var fit vec.Misfit
	var cleanLoss, rebuiltLoss float64
	fired := make([]bool, s.Memory.Slots())
	for clean, err := range model.Scan(ctx, windows, []yat.Site{s.Site}) {
		window, rebuiltErr, _ := rebuilt()
		if err := cmp.Or(err, rebuiltErr); err != nil {
			return Report{}, err
		}
		cleanLoss += vec.Sum(clean.Loss)
		rebuiltLoss += vec.Sum(window.Loss)
		for position := range clean.Tokens {
			fit.Add(clean.Sites[0].Row(position), window.Sites[0].Row(position))
			for latent, activation := range window.Sites[1].Row(position)[first:] {
				if activation != 0 {
					fired[latent] = true
					report.L0++
				}
			}
		}
		tell(fit.Count, total)
	}
	tokens := float64(fit.Count)
	report.Tokens = fit.Count
	report.L0 /= tokens
	report.ExplainedVariance = 1 - fit.Unexplained()
	if gap := zeroed - cleanLoss/tokens; gap != 0 {
		report.LossRecovered = (zeroed - rebuiltLoss/tokens) / gap
	}
	report.Dead = vec.Share(false, fired)
	return report, nil
}
