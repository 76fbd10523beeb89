package engine

import "github.com/yatbox/yatbox/yat/nn"

// Recalled is how many tokens of a row the runtime's kept pasts would spare.
func (m Model) Recalled(row nn.Row) int {
	row.Past = m.recall(row)
	return row.First()
}
