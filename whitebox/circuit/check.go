package circuit

import (
	"context"
	"math"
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
	c, sign := Check{}, 1.0
	if r.answer != nil {
		c.Before = r.answer.Probability
	} else {
		c.Before = r.activation(r.target)
		sign = math.Copysign(1, c.Before-float64(r.means[r.target.Layer][r.target.Slot]))
	}
	helping := slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return sign*n.Score < 0 })
	best := helping[:min(20, len(helping))]
	c.Removed = len(best)

	rows := yat.Rows(r.tokens, r.tokens, r.tokens)
	rows[0].Edits, rows[1].Edits = r.holding(best), r.holding(r.othersLike(best))
	rows[2].Edits = r.holdingAllBut(append(slices.Clip(nodes), r.target))
	measured, err := r.measure(ctx, rows)
	if err != nil {
		return c, err
	}
	c.After, c.Random, c.Kept = measured[0], measured[1], measured[2]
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
	return selectionOf(nodes).replaced(frame{r.start, len(r.tokens)}, yat.Row{Tokens: r.tokens}, func(site yat.Site, _ int) []float32 {
		return r.means[site.Layer]
	})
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

// measure returns the answer's probability after each row, or the target slot's activation.
func (r *promptRun) measure(ctx context.Context, rows []yat.Row) (measured []float64, err error) {
	site := r.targetSite()
	recording, err := r.model.Run(ctx, yat.Pass{Rows: rows, Record: []yat.Site{site}})
	if err != nil {
		return nil, err
	}
	last := recording.Last(site)
	if r.answer == nil {
		return vec.Convert[float64](last.Column(r.target.Slot)), nil
	}
	logits, err := r.model.Logits(ctx, last)
	if err != nil {
		return nil, err
	}
	for i := range rows {
		measured = append(measured, vec.Softmax(logits.Row(i), 1)[r.answer.TokenID])
	}
	return measured, nil
}
