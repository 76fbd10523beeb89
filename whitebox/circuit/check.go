package circuit

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Check is a graph's target in real runs, with slots held at their means. Each
// figure is the answer's probability, or else the slot's activation.
type Check struct {
	Before float64 `json:"before"` // with none held
	// Removed is how many nodes are held for After: the 20 that do most for the target.
	Removed int     `json:"removed"`
	After   float64 `json:"after"`
	// Random holds as many other slots, of the same layers and positions.
	Random float64 `json:"random"`
	// Kept holds every slot that is not in the graph.
	Kept float64 `json:"kept"`
}

func (r *promptRun) check(ctx context.Context, nodes []Node) (Check, error) {
	var c Check
	if r.answer != nil {
		c.Before = r.answer.Probability
	} else {
		c.Before = r.activation(r.target)
	}
	helping := slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.Score < 0 })
	best := helping[:min(20, len(helping))]
	c.Removed = len(best)

	rows := yat.Rows(r.tokens, r.tokens, r.tokens)
	rows[0].Edits, rows[1].Edits = r.holding(best), r.holding(r.othersLike(best))
	rows[2].Edits = r.holdingAllBut(append(slices.Clip(nodes), r.target))
	measured, err := r.measure(ctx, rows)
	if err != nil {
		return c, err
	}
	c.After, c.Random, c.Kept = measured[0].reported, measured[1].reported, measured[2].reported
	return c, nil
}

// othersLike draws another slot of the same layer and position for each node, while there are any.
func (r *promptRun) othersLike(nodes []Node) (others []Node) {
	rng, taken := rand.New(rand.NewPCG(0, 0)), selectionOf(append(slices.Clip(nodes), r.target))
	for _, n := range nodes {
		site := yat.Slots.At(n.Layer)
		if len(taken[site][n.Position]) == r.model.Slots(n.Layer) {
			continue
		}
		for slices.Contains(taken[site][n.Position], n.Slot) {
			n.Slot = rng.IntN(r.model.Slots(n.Layer))
		}
		taken.add(site, n.Position, n.Slot)
		others = append(others, n)
	}
	return others
}

func (r *promptRun) holding(nodes []Node) []yat.Edit {
	means := func(site yat.Site, _ int) []float32 { return r.means[site.Layer] }
	return selectionOf(nodes).replaced(frame{r.start, len(r.tokens)}, yat.Row{Tokens: r.tokens}, means)
}

func (r *promptRun) holdingAllBut(nodes []Node) (edits []yat.Edit) {
	free := selectionOf(nodes)
	for layer := range r.layers() {
		for position := r.start; position < len(r.tokens); position++ {
			edit := yat.Replace(yat.Slots.At(layer), position, slices.Clone(r.means[layer]))
			for _, slot := range append(vec.Range(r.replacedSlots(layer)), free[edit.Site][position]...) {
				edit.Scale[slot], edit.Shift[slot] = 1, 0
			}
			edits = append(edits, edit)
		}
	}
	return edits
}

// An outcome is what one real run gives.
type outcome struct {
	// target is in the units of the nodes' scores: the logit, or the slot's activation on the side that it fires on.
	target float64
	// reported is the answer's probability, or the slot's activation.
	reported float64
	// probabilities are every token's, if the target is a logit.
	probabilities []float64
}

// measure runs each row.
func (r *promptRun) measure(ctx context.Context, rows []yat.Row) (outcomes []outcome, err error) {
	site := r.targetSite()
	recording, err := r.model.Run(ctx, yat.Pass{Rows: rows, Record: []yat.Site{site}})
	if err != nil {
		return nil, err
	}
	last := recording.Last(site)
	if r.answer == nil {
		for _, activation := range vec.Convert[float64](last.Column(r.target.Slot)) {
			outcomes = append(outcomes, outcome{target: r.targetSign() * activation, reported: activation})
		}
		return outcomes, nil
	}
	logits, err := r.model.Logits(ctx, last)
	if err != nil {
		return nil, err
	}
	for _, row := range logits.AllRows() {
		probabilities := vec.Softmax(row, 1)
		outcomes = append(outcomes, outcome{r.answer.lead(row), probabilities[r.answer.TokenID], probabilities})
	}
	return outcomes, nil
}
