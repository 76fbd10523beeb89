package whitebox

import (
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/yat"
)

// Forget returns the model without the given remembered slots of its last layer,
// or with none given, without any. Later slots move down. With all of them gone,
// the model gives exactly the logits that it gave before.
func Forget(model *yat.Model, slots ...int) (*yat.Model, error) {
	layer, weights := model.LastLayer(), model.Weights()
	block := &weights.Blocks[layer]
	for _, slot := range slots {
		which, _, err := model.Locate(layer, slot)
		if err != nil {
			return nil, err
		}
		if !block.Memories[which].Written {
			return nil, fmt.Errorf("slot %d was trained, not remembered; amplify it by 0 to silence it", slot)
		}
	}
	if !slices.ContainsFunc(block.Memories, func(m yat.Memory) bool { return m.Written }) {
		return nil, errors.New("the model has no remembered slots to forget")
	}
	var remaining []yat.Memory
	first := 0
	for _, memory := range block.Memories {
		size := memory.Slots()
		if memory.Written {
			var keys, values [][]float32
			for i := range size {
				if len(slots) > 0 && !slices.Contains(slots, first+i) {
					keys, values = append(keys, memory.Keys.Column(i)), append(values, memory.Values.Row(i))
				}
			}
			if keys != nil {
				memory.Keys, memory.Values = yat.Matrix(keys...).Transposed(), yat.Matrix(values...)
				remaining = append(remaining, memory)
			}
		} else {
			remaining = append(remaining, memory)
		}
		first += size
	}
	block.Memories = remaining
	return model.WithWeights(weights)
}
