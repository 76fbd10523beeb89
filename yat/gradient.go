package yat

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/vec"
)

// A Place is a position in a row of a pass.
type Place struct{ Row, Position int }

// ShiftGradients differentiates a loss with respect to the Shift of every edit,
// and returns a vector for each edit of each row. The rows run from the given
// layer. The loss is the caller's: given the logits [N, V] at places, slope
// returns the loss's gradient with respect to them.
func (m *Model) ShiftGradients(ctx context.Context, rows []Row, from int, places []Place, slope func(logits *Tensor) *Tensor) (_ [][][]float32, err error) {
	defer device.Catch(&err)
	pass := Pass{Rows: rows, From: from, Record: []Site{m.Output()}}
	for layer := max(from, 0); layer < m.config.Layers; layer++ {
		pass.Record = append(pass.Record, Residual.At(layer))
	}
	recording := device.Must(m.Run(ctx, pass))
	outputSlopes := m.headSlopes(ctx, recording[m.Output()], places, slope)

	gradients := make([][][]float32, len(rows))
	for i, row := range rows {
		gradients[i] = make([][]float32, len(row.Edits))
	}
	// Each layer is run again from its recorded input as the slope passes back
	// through it, so one small program serves any depth.
	m.eachBatch(ctx, rows, func(b *batch) {
		slope := b.gather(outputSlopes)
		defer func() { device.Free(slope) }()
		for layer := m.LastLayer(); layer >= from; layer-- {
			var x device.Value
			if layer == from {
				x = b.embed()
			} else {
				x = b.gather(recording[Residual.At(layer-1)])
			}
			earlier := b.backward(layer, x, slope, gradients)
			device.Free(x, slope)
			slope = earlier
		}
	})
	return gradients, nil
}

// headSlopes returns the loss's gradient with respect to each row's output, [T, D].
func (m *Model) headSlopes(ctx context.Context, outputs []*Tensor, places []Place, slope func(*Tensor) *Tensor) []*Tensor {
	device.Check(checkRange("the number of places", len(places), 1, math.MaxInt32))
	vectors := make([][]float32, len(places))
	for i, place := range places {
		device.Check(checkRange("a place's row", place.Row, 0, len(outputs)-1))
		device.Check(checkRange("a place's position", place.Position, 0, outputs[place.Row].Rows()-1))
		vectors[i] = outputs[place.Row].Row(place.Position)
	}
	residuals, vocabulary := Matrix(vectors...), m.tokenizer.Size()
	logitSlopes := slope(device.Must(m.Logits(ctx, residuals)))
	if want := []int{len(places), vocabulary}; !slices.Equal(logitSlopes.shape, want) {
		panic(fmt.Errorf("the slope has shape %v; it must be %v", logitSlopes.shape, want))
	}
	placeSlopes := Filled(0, residuals.shape...)
	m.eachHead(ctx, "head slope", residuals, func(h headProgram) {
		given := h.floats(padTo(logitSlopes.Slice(h.from, h.to).values, h.height*vocabulary), h.height, vocabulary)
		part := h.take(func(f *forward) []*Node {
			return autodiff.Gradient(ReduceAllSum(Mul(f.logits(m.weights, h.x()), given())), h.x())
		})[0]
		copy(placeSlopes.Slice(h.from, h.to).values, part.values)
	})
	slopes := make([]*Tensor, len(outputs))
	for i, output := range outputs {
		slopes[i] = Filled(0, output.shape...)
	}
	for i, place := range places {
		vec.AddScaled(slopes[place.Row].Row(place.Position), 1, placeSlopes.Row(i))
	}
	return slopes
}

// gather uploads the batch's share of one matrix [T, D] per row of the pass.
func (b *batch) gather(matrices []*Tensor) device.Value {
	given := *b
	given.rows = nil
	for _, i := range b.index {
		given.rows = append(given.rows, Row{Input: matrices[i]})
	}
	return given.embed()
}

// backward takes the slope at a layer's output to its input, and stores the
// gradients of the layer's edits on the way.
func (b *batch) backward(layer int, x, slope device.Value, gradients [][][]float32) device.Value {
	l := b.layerProgram("backward", layerStep{layer: layer}, x, nil)
	given := l.borrow(slope)
	var rounds []editRound
	for _, kind := range siteKinds {
		rounds = append(rounds, l.edits[kind]...)
	}
	outputs := l.call(func(f *forward) []*Node {
		wanted := []*Node{l.x()}
		for _, round := range rounds {
			wanted = append(wanted, round.shift())
		}
		return autodiff.Gradient(ReduceAllSum(Mul(l.build(f), given())), wanted...)
	})
	defer device.Free(outputs[1:]...)
	for r, round := range rounds {
		values := device.Read(outputs[1+r])
		byRow := NewTensor(values, b.height, len(values)/b.height)
		for i, edit := range round.edit {
			if edit >= 0 {
				gradients[b.index[i]][edit] = byRow.Row(i)
			}
		}
	}
	return outputs[0]
}
