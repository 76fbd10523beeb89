package teach

import (
	"context"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// shiftsAtOnce bounds the logits that are held at once.
const shiftsAtOnce = 256

// shiftsToTargets returns, for each slot, a small shift of the final stream that makes its target token likely.
//
// The final norm sees only the stream's direction, so the search stays on a sphere. It takes Newton steps on the
// target's log-odds until they reach a goal. Some rare tokens can't get there in any direction, and keep the best
// point that was found.
func shiftsToTargets(ctx context.Context, model *yat.Model, slots []textSlot) ([][]float32, error) {
	const rounds = 40
	weights := model.Weights()
	all := make([]*ascent, len(slots))
	for i, slot := range slots {
		start := weights.FinalNorm.Visible(slot.output)
		all[i] = &ascent{target: slot.target, start: start, at: slices.Clone(start), odds: math.Inf(-1), stride: 0.3}
	}
	active := slices.Clone(all)
	for round := 0; round < rounds && len(active) > 0; round++ {
		points := make([][]float32, len(active))
		for i, a := range active {
			points[i] = a.at
		}
		logits, err := model.Logits(ctx, yat.Matrix(points...))
		if err != nil {
			return nil, err
		}
		for i, a := range active {
			a.step(weights, slices.Clone(logits.Row(i)))
		}
		active = slices.DeleteFunc(active, func(a *ascent) bool { return a.odds >= a.goal })
	}
	shifts := make([][]float32, len(all))
	for i, a := range all {
		shifts[i] = vec.Minus(a.best, a.start)
	}
	return shifts, nil
}

// An ascent raises the log-odds of one token.
type ascent struct {
	target          int32
	start, at, best []float32
	odds, goal      float64 // the best log-odds so far, and those wanted
	stride          float64 // the longest step, as a share of the sphere's radius
}

// step takes the logits at the present point, which it overwrites, and moves on from there.
func (a *ascent) step(weights yat.Weights, logits []float32) {
	own := float64(logits[a.target])
	logits[a.target] = float32(math.Inf(-1))
	rivals := vec.Softmax(logits, 1)
	strongest := vec.ArgMax(logits)
	odds := own - float64(logits[strongest]) + math.Log(rivals[strongest])
	if a.best == nil {
		// The goal is a probability of 0.95, and more than at the start, so that every slot writes its token.
		a.goal = max(math.Log(0.95/0.05), odds+0.5)
	}
	if odds > a.odds {
		a.odds = odds
		a.best = slices.Clone(a.at)
	} else {
		a.stride /= 2
	}
	gradient := slices.Clone(weights.Unembedding.Row(int(a.target)))
	for rival, share := range rivals {
		if share > 1e-4 {
			vec.AddScaled(gradient, -share, weights.Unembedding.Row(rival))
		}
	}
	gradient = weights.FinalNorm.Transposed(gradient)
	radius := vec.Norm(a.start)
	vec.AddScaled(gradient, -vec.Dot(gradient, a.at)/(radius*radius), a.at) // Only its part along the sphere counts.
	if steepness := vec.Norm(gradient); steepness > 0 {
		const overshoot = 0.2 // The log-odds are concave, so exact steps would never arrive.
		length := min((a.goal+overshoot-odds)*weights.FinalNorm.Divisor(a.at)/steepness, a.stride*radius)
		vec.AddScaled(a.at, length/steepness, gradient)
		vec.Scale(a.at, radius/vec.Norm(a.at))
	}
}
