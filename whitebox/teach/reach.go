package teach

import (
	"context"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A text slot's reach is a squared distance, relative to its key's squared length. On
// most models two runs of one text lie about 10⁻¹² apart, and texts that differ 120
// tokens back 10⁻⁶ or more. Some, such as Pythia, magnify rounding far more.
const leastReach, mostReach = 1e-8, 1e-4

// reachFor is well beyond how far rounding moves the keys that a pass recorded at a site, so that
// a slot still fires in another batch or on another backend.
func reachFor(ctx context.Context, model *yat.Model, pass yat.Pass, site yat.Site, keys []*yat.Tensor) (float64, error) {
	const margin, rounding = 1000, 0x1p-21
	nudge := yat.Edit{Site: yat.Input.At(0), Position: yat.Everywhere, Scale: make([]float32, model.Config().Width)}
	for d := range nudge.Scale {
		nudge.Scale[d] = 1 + rounding*float32(d%2)
	}
	for i, row := range pass.Rows {
		pass.Rows[i].Edits = append([]yat.Edit{nudge}, row.Edits...)
	}
	recording, err := model.Run(ctx, pass)
	reach := leastReach
	for i, nudged := range recording[site] {
		for position, key := range keys[i].AllRows() {
			moved := vec.Minus(key, nudged.Row(position))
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
