package engine

import "github.com/yatbox/yatbox/yat/nn"

// Recalled is how many tokens of a row a decoder would find in the runtime's kept caches. It uses that cache up.
func (m Model) Recalled(row nn.Row) int {
	c := (&Decoder{Model: m, rows: []nn.Row{row}}).recallCache()
	defer c.release()
	return c.used
}
