package subject

import (
	"context"
	"iter"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// heights are the numbers of rows that run at once. Searches finish one by one,
// and every new height would cost a compilation.
var heights = []int{2, 6, 16, 48}

// Short rows run in a taller batch, if they fill it. A product of few tokens spends
// much of its time on fetching the weights.
const tallHeight, shortRow = 96, 8

// alike yields the indices of rows of like length, with the rows themselves, the
// last repeated to fill one of the heights.
func alike(rows []yat.Row) iter.Seq2[[]int, []yat.Row] {
	running := func(i int) int { return len(rows[i].Tokens) - rows[i].First() }
	order := slices.SortedStableFunc(slices.Values(vec.Range(len(rows))), func(a, b int) int { return running(b) - running(a) })
	return func(yield func([]int, []yat.Row) bool) {
		for rest := order; len(rest) > 0; {
			// A height may be half empty; one that would be emptier is left for a smaller.
			height := heights[0]
			for _, h := range heights {
				if 2*len(rest) >= h {
					height = h
				}
			}
			if len(rest) >= tallHeight && running(rest[0]) <= shortRow {
				height = tallHeight
			}
			indices, batch := rest[:min(height, len(rest))], make([]yat.Row, height)
			for i := range batch {
				batch[i] = rows[indices[min(i, len(indices)-1)]]
			}
			if rest = rest[len(indices):]; !yield(indices, batch) {
				return
			}
		}
	}
}

// run is [yat.Model.Run] in few shapes.
func run(ctx context.Context, model *yat.Model, pass yat.Pass) (yat.Recording, error) {
	all, rows := yat.Recording{}, pass.Rows
	for _, site := range pass.Record {
		all[site] = make([]*yat.Tensor, len(rows))
	}
	for indices, batch := range alike(rows) {
		pass.Rows = batch
		recording, err := model.Run(ctx, pass)
		if err != nil {
			return nil, err
		}
		for site, recorded := range recording {
			for i, index := range indices {
				all[site][index] = recorded[i]
			}
		}
	}
	return all, nil
}
