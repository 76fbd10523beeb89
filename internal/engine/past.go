package engine

import (
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// pastLength is the padded length of the rows' pasts, or 0 if they have none.
func (b *batch) pastLength() (length int) {
	for _, row := range b.rows {
		if row.First() > 0 {
			length = max(length, padded(max(row.First(), 16), 1))
		}
	}
	return length
}

// state gathers what a layer's mixer takes of the rows' pasts.
func (b *batch) state(layer int) []device.Array {
	if b.Blocks[layer].Recurrent() {
		return []device.Array{b.summaries(layer)}
	}
	return b.recordings(layer)
}

// recordings gathers each of a layer's [nn.Mixer.StateSites], for the rows whose pasts were recorded token by token.
func (b *batch) recordings(layer int) (arrays []device.Array) {
	for _, kind := range b.Blocks[layer].StateSites() {
		site := kind.At(layer)
		arrays = append(arrays, b.stacked(b.pastLength(), b.Axes(site, 0).Width(), func(row segment) *nn.Tensor {
			if !b.isRecorded(row, layer) {
				return nil
			}
			return row.Past.State[site].Slice(0, row.First())
		}))
	}
	return arrays
}

func (b *batch) isRecorded(row segment, layer int) bool {
	return row.First() > 0 && (!b.Blocks[layer].Recurrent() || row.Past.State[nn.Summary.At(layer)] == nil)
}

// summaries gathers each row's [nn.Summary]. It makes those of the rows that have recordings instead.
func (b *batch) summaries(layer int) device.Array {
	var made *result
	if slices.ContainsFunc(b.rows, func(row segment) bool { return b.isRecorded(row, layer) }) {
		c := b.newCall()
		c.borrow(b.first)
		c.own(b.recordings(layer)...)
		array := c.one(summaryProgram{b.Blocks[layer].Delta})
		c.release()
		if array.Err() != nil {
			return array
		}
		made = b.newResult(array)
		defer made.discard()
	}
	site := nn.Summary.At(layer)
	var placements []placement
	for i, row := range b.rows {
		switch {
		case b.isRecorded(row, layer):
			placements = append(placements, placement{i, made.rows(i, 1)})
		case row.First() > 0:
			placements = append(placements, placement{i, row.Past.State[site].Slice(0, 1)})
		}
	}
	width := b.Axes(site, 0).Width()
	return b.gather(placements, width, b.height, 1, width)
}

// A summaryProgram is [nn.Delta.Summarise]. It takes the length of each row's past, and then the recordings.
type summaryProgram struct{ nn.Delta }

func (p summaryProgram) Build(in *ops.Inputs) []*graph.Node {
	lengths := in.Next()
	return []*graph.Node{p.Summarise(in.Nodes(len(*in)), lengths)}
}
