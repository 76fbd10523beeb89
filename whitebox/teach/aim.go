package teach

import (
	"context"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// aimedTogether bounds the logits that are held at once.
const aimedTogether = 256

// aim returns, for each final stream, a small shift that makes its target token likely.
//
// The final norm sees only the stream's direction, so this is a climb on a
// sphere: Newton steps on the target's log-odds until they reach the goal. Some
// rare tokens can't get there at any direction, and keep the best one found.
func aim(ctx context.Context, model *yat.Model, streams [][]float32, targets []int32) ([][]float32, error) {
	const rounds = 40
	weights := model.Weights()
	all := make([]*climb, len(streams))
	for i, stream := range streams {
		start := weights.FinalNorm.Visible(stream)
		all[i] = &climb{target: targets[i], start: start, at: slices.Clone(start), odds: math.Inf(-1), stride: 0.3}
	}
	active := slices.Clone(all)
	for round := 0; round < rounds && len(active) > 0; round++ {
		positions := make([][]float32, len(active))
		for i, c := range active {
			positions[i] = c.at
		}
		logits, err := model.Logits(ctx, yat.Matrix(positions...))
		if err != nil {
			return nil, err
		}
		for i, c := range active {
			c.step(weights, slices.Clone(logits.Row(i)))
		}
		active = slices.DeleteFunc(active, func(c *climb) bool { return c.odds >= c.goal })
	}
	shifts := make([][]float32, len(all))
	for i, c := range all {
		shifts[i] = vec.Minus(c.best, c.start)
	}
	return shifts, nil
}

type climb struct {
	target          int32
	start, at, best []float32
	odds, goal      float64 // the best log-odds so far, and those wanted
	stride          float64 // the longest step, as a share of the radius
}

func (c *climb) step(out yat.Weights, logits []float32) {
	own := float64(logits[c.target])
	logits[c.target] = float32(math.Inf(-1))
	rivals := vec.Softmax(logits, 1)
	strongest := vec.ArgMax(logits)
	odds := own - float64(logits[strongest]) + math.Log(rivals[strongest])
	if c.best == nil {
		// A probability of 0.95, and more than before, so that every slot writes its token.
		c.goal = max(math.Log(0.95/0.05), odds+0.5)
	}
	if odds > c.odds {
		c.odds, c.best = odds, slices.Clone(c.at)
	} else {
		c.stride /= 2
	}
	uphill := slices.Clone(out.Unembedding.Row(int(c.target)))
	for rival, share := range rivals {
		if share > 1e-4 {
			vec.AddScaled(uphill, -share, out.Unembedding.Row(rival))
		}
	}
	uphill = out.FinalNorm.Transposed(uphill)
	radius := vec.Norm(c.start)
	vec.AddScaled(uphill, -vec.Dot(uphill, c.at)/(radius*radius), c.at)
	if slope := vec.Norm(uphill); slope > 0 {
		const overshoot = 0.2 // The log-odds are concave, so exact steps would never arrive.
		length := min((c.goal+overshoot-odds)*out.FinalNorm.Divisor(c.at)/slope, c.stride*radius)
		vec.AddScaled(c.at, length/slope, uphill)
		vec.Scale(c.at, radius/vec.Norm(c.at))
	}
}
