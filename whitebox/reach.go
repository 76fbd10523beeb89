package whitebox

import (
	"context"
	"slices"

	"github.com/yatbox/yatbox/internal/subject"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A text slot's reach is a squared distance, relative to its key's squared length. On
// most models two runs of one text lie about 10⁻¹² apart, and texts that differ 120
// tokens back 10⁻⁶ or more. Some, such as Pythia, magnify rounding far more.
const leastReach, mostReach = 1e-8, 1e-4

// reachFor is well beyond how far rounding moves the keys of the longest cues, so that
// a slot still fires in another batch or on another backend.
func reachFor(ctx context.Context, model *yat.Model, site yat.Site, cues []subject.Cue) (float64, error) {
	const sampled, margin, rounding = 8, 1000, 0x1p-21
	nudge := yat.Edit{Site: yat.Input.At(0), Position: yat.Everywhere, Scale: make([]float32, model.Config().Width)}
	for d := range nudge.Scale {
		nudge.Scale[d] = 1 + rounding*float32(d%2)
	}
	pass := yat.Pass{Record: []yat.Site{site}}
	longest := slices.SortedStableFunc(slices.Values(cues), func(a, b subject.Cue) int { return len(b.Tokens) - len(a.Tokens) })
	for _, cue := range longest[:min(len(cues), sampled)] {
		pass.Rows = append(pass.Rows, yat.Row{Tokens: cue.Tokens}, yat.Row{Tokens: cue.Tokens, Edits: []yat.Edit{nudge}})
	}
	recording, err := model.Run(ctx, pass)
	reach := leastReach
	for pair := range slices.Chunk(recording[site], 2) {
		for position := range pair[0].Rows() {
			key := pair[0].Row(position)
			moved := vec.Minus(key, pair[1].Row(position))
			reach = max(reach, margin*vec.Dot(moved, moved)/vec.Dot(key, key))
		}
	}
	return min(reach, mostReach), err
}

// thresholdsOf turns a reach into squared distances, none more than halfway to another key.
func thresholdsOf(keys [][]float32, reach float64) []float32 {
	thresholds := make([]float32, len(keys))
	for i, key := range keys {
		square := vec.Dot(key, key)
		diameter := float32(4 * reach * square)
		for j := 0; reach > leastReach && j < len(keys); j++ {
			var distance float32
			for d := 0; d < len(key) && distance < diameter; d++ { // Most keys are ruled out by their first entries.
				distance += (key[d] - keys[j][d]) * (key[d] - keys[j][d])
			}
			if j != i {
				diameter = min(diameter, distance)
			}
		}
		thresholds[i] = max(diameter/4, float32(leastReach*square))
	}
	return thresholds
}
