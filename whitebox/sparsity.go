package whitebox

import (
	"context"
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// ActiveSlots is how many of a layer's slots are at work on the mean token of a text. With
// s the length of what each slot writes it is (Σs)² / Σs², which is n if n slots share the
// work equally. It needs no threshold, so kinds of FFN compare.
func ActiveSlots(ctx context.Context, model *yat.Model, layer int, text string) (float64, error) {
	if err := model.CheckLayer(layer); err != nil {
		return 0, err
	}
	block, lengths := model.Weights().Blocks[layer], make([]float64, model.Slots(layer))
	for slot := range lengths {
		lengths[slot] = vec.Norm(block.Direction(slot))
	}
	var active, tokens float64
	err := eachVector(ctx, model, yat.Slots.At(layer), text, func(activations []float32) {
		var sum, squares float64
		for slot, activation := range activations {
			written := math.Abs(float64(activation)) * lengths[slot]
			sum, squares = sum+written, squares+written*written
		}
		if tokens++; squares > 0 {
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
	return model.Stream(ctx, site, slices.Chunk(tokens[len(model.Start()):], model.TextWindow()), func(_ []int32, vectors *yat.Tensor) {
		for position := range vectors.Rows() {
			visit(vectors.Row(position))
		}
	})
}
