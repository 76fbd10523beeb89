package circuit

import (
	"cmp"
	"context"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat"
)

// A trial runs a suite's clean prompts with nodes held at their means.
//
// When all but a few are held, an FFN adds a constant for each position, and what
// those few add to it. So those runs use a slim model, whose FFNs have only the
// slots that may be kept, and one slot for each position's constant.
type trial struct {
	*suite
	means taskMeans
	past  *yat.Past
	steps *counter
	slim  *yat.Model
	kept  [][]int // for each layer, the original number of each of slim's first slots
}

func newTrial(
	ctx context.Context, s *suite, means taskMeans, past *yat.Past, keepable []Node, steps *counter,
) (*trial, error) {
	config := s.model.Config()
	most := 0
	t := &trial{suite: s, means: means, past: past, steps: steps, kept: make([][]int, config.Layers)}
	for _, n := range keepable {
		if n.Slot < config.Slots && !slices.Contains(t.kept[n.Layer], n.Slot) {
			t.kept[n.Layer] = append(t.kept[n.Layer], n.Slot)
			most = max(most, len(t.kept[n.Layer]))
		}
	}
	padded := make([][]int, config.Layers)
	for layer, kept := range t.kept {
		padded[layer] = append(slices.Clone(kept), make([]int, most+means.length-len(kept))...)
	}
	slim, err := s.model.Subset(padded)
	if err != nil {
		return nil, err
	}
	weights := slim.Weights()
	for layer, block := range s.model.Weights().Blocks {
		held := means.table[yat.Slots.At(layer)].AllRows()
		for i := range held {
			held[i] = held[i][:config.Slots]
		}
		constants, err := yat.ApplyOne(s.model, outputsProgram{}, block.Memories[0].Values, yat.Matrix(held...))
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		ffn := &weights.Blocks[layer].Memories[0]
		ffn.Values = yat.Matrix(append(ffn.Values.AllRows()[:most], constants.AllRows()...)...)
	}
	t.slim, err = slim.WithWeights(weights)
	return t, err
}

// An outputsProgram takes an FFN's values and rows of activations, and gives what each row writes.
type outputsProgram struct{}

func (outputsProgram) Build(in *ops.Inputs) []*graph.Node {
	return []*graph.Node{in.Operand().Affine(in.Next(), nil)}
}

// run measures each example with the edits for its length.
func (t *trial) run(ctx context.Context, model *yat.Model, editsOf func(row yat.Row) []yat.Edit) ([]float64, error) {
	rows := cleanRows(t.examples, t.past)
	edits := map[int][]yat.Edit{}
	for i, row := range rows {
		if _, made := edits[len(row.Tokens)]; !made {
			edits[len(row.Tokens)] = editsOf(row)
		}
		rows[i].Edits = edits[len(row.Tokens)]
	}
	defer t.steps.add(len(rows))
	return differences(ctx, model, rows, t.examples)
}

// without holds the given nodes.
func (t *trial) without(ctx context.Context, nodes []Node) ([]float64, error) {
	held := selectionOf(nodes)
	return t.run(ctx, t.model, func(row yat.Row) []yat.Edit {
		return held.replaced(t.means.frame, row, func(site yat.Site, position int) []float32 {
			return t.means.at(site, len(row.Tokens), position)
		})
	})
}

// only holds all but the given nodes.
func (t *trial) only(ctx context.Context, nodes []Node) ([]float64, error) {
	free := selectionOf(nodes)
	own, slim := t.model.Config().Slots, t.slim.Config().Slots
	return t.run(ctx, t.slim, func(row yat.Row) (edits []yat.Edit) {
		for layer, kept := range t.kept {
			for position := row.First(); position < len(row.Tokens); position++ {
				site := yat.Slots.At(layer)
				at := t.means.of(len(row.Tokens), position)
				mean := t.means.table[site].Row(at)
				// The slim model keeps all the slots that were added to the layer. They follow the layer's own.
				scale := make([]float32, t.slim.Slots(layer))
				shift := append(make([]float32, slim), mean[own:]...)
				shift[slim-t.means.length+at] = 1
				for _, slot := range free[site][at] {
					switch {
					case t.means.in(len(row.Tokens), at) != position: // It lies before the frame.
					case slot < own:
						index := slices.Index(kept, slot)
						scale[index] = 1
						shift[index] = -mean[slot] // The constant already includes this slot's mean.
					default:
						scale[slot-own+slim] = 1
						shift[slot-own+slim] = 0
					}
				}
				edits = append(edits, yat.Edit{Site: site, Position: position, Scale: scale, Shift: shift})
			}
		}
		return edits
	})
}
