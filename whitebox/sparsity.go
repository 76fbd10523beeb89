package whitebox

import (
	"context"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// ActiveSlots returns the effective number of a layer's slots that are active, as a mean over a text's tokens.
// If s is the length of what each slot writes, the number is (Σs)² / Σs², which is n when n slots write equally.
// It needs no threshold, so it can compare different kinds of FFN.
func ActiveSlots(ctx context.Context, model *yat.Model, layer int, text string) (float64, error) {
	if err := model.CheckLayer(layer); err != nil {
		return 0, err
	}
	block := model.Weights().Blocks[layer]
	lengths := make([]float64, model.Slots(layer))
	for slot := range lengths {
		lengths[slot] = vec.Norm(block.Direction(slot))
	}
	var active, tokens float64
	err := eachVector(ctx, model, yat.Slots.At(layer), text, func(activations []float32) {
		var sum, squares float64
		for slot, activation := range activations {
			written := math.Abs(float64(activation)) * lengths[slot]
			sum += written
			squares += written * written
		}
		tokens++
		if squares > 0 {
			active += sum * sum / squares
		}
	})
	return active / max(tokens, 1), err
}

// eachVector visits a site's vector at every token of a text.
func eachVector(ctx context.Context, model *yat.Model, site yat.Site, text string, visit func([]float32)) error {
	tokens, err := model.Encode(text)
	if err != nil {
		return err
	}
	windows := slices.Chunk(tokens[len(model.Start()):], model.TextWindow())
	return model.Stream(ctx, site, windows, func(_ []int32, vectors *yat.Tensor) {
		for position := range vectors.Rows() {
			visit(vectors.Row(position))
		}
	})
}
