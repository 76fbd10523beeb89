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
	const mostRemoved = 20
	helping := slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.Score < 0 })
	best := helping[:min(mostRemoved, len(helping))]
	measured, err := r.measure(ctx, []yat.Row{
		r.holding(best),
		r.holding(r.othersLike(best)),
		r.holdingAllBut(append(slices.Clip(nodes), r.target)),
	})
	if err != nil {
		return Check{}, err
	}
	c := Check{Before: r.value, Removed: len(best)}
	if r.answer != nil {
		c.Before = r.answer.Probability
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

// heldAt returns the edit that sets some slots to their means, which are on the device already.
func (r *promptRun) heldAt(layer, position int, slots []int) yat.Edit {
	means := &yat.Source{Vectors: r.means[layer]}
	return yat.Edit{Site: yat.Slots.At(layer), Position: position, Only: slots, Copy: means}
}

// holding returns the prompt with some nodes held.
func (r *promptRun) holding(nodes []Node) yat.Row {
	var edits []yat.Edit
	for _, n := range nodes {
		edits = append(edits, r.heldAt(n.Layer, n.Position, []int{n.Slot}))
	}
	return r.row(edits...)
}

// holdingAllBut returns the prompt with every slot held, but for some nodes and what a transcoder stands in for.
func (r *promptRun) holdingAllBut(nodes []Node) yat.Row {
	var edits []yat.Edit
	free := selectionOf(nodes)
	for layer := range r.layers() {
		all := vec.Range(r.model.Slots(layer))[r.replacedSlots(layer):]
		for position := r.start; position < len(r.tokens); position++ {
			held := all
			if own := free[yat.Slots.At(layer)][position]; own != nil {
				held = slices.DeleteFunc(slices.Clone(all), func(slot int) bool { return slices.Contains(own, slot) })
			}
			edits = append(edits, r.heldAt(layer, position, held))
		}
	}
	return r.row(edits...)
}
