package subject

import (
	"math"
	"sync"

	"github.com/yatbox/yatbox/internal/vec"
)

// softmax replaces rows of logits with probabilities.
func softmax(rows [][]float32) {
	// Most of a vocabulary is this far below the top, where it adds nothing in float32.
	const negligible = -18
	var group sync.WaitGroup
	for _, row := range rows {
		group.Go(func() {
			top, total := highest(row), 0.0
			for i, logit := range row {
				p := 0.0
				if logit-top > negligible {
					p = math.Exp(float64(logit - top))
				}
				row[i], total = float32(p), total+p
			}
			vec.Scale(row, 1/total)
		})
	}
	group.Wait()
}

// highest is several times as fast as slices.Max, which looks for NaN.
func highest(row []float32) float32 {
	top := row[0]
	for _, value := range row {
		if value > top {
			top = value
		}
	}
	return top
}
