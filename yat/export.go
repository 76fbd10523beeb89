package yat

import (
	"context"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/internal/hf"
)

// An Exported tells of a folder that [Model.Export] wrote.
type Exported = hf.Exported

// Export writes the model, with its edited weights, as a folder for Hugging Face's transformers, with its
// tokenizer and chat template. No number is rounded: a matrix keeps its half precision unless it was edited,
// and edited or quantized ones are written in float32. Memories, directions and autoencoders have no
// place there, and are refused. It replaces only an earlier export. An empty dir checks, and writes nothing.
func (m *Model) Export(ctx context.Context, dir string) (Exported, error) {
	var added []string
	for layer, block := range m.weights.Blocks {
		if own := block.Memories[0].Slots(); own != m.config.Slots {
			return Exported{}, fmt.Errorf("layer %d has %d of its %d slots, which Hugging Face's format can't hold; export the whole model", layer, own, m.config.Slots)
		} else if last := block.Slots() - 1; last == own {
			added = append(added, fmt.Sprintf("%d:%d", layer, own))
		} else if last > own {
			added = append(added, fmt.Sprintf("%d:%d to %d:%d", layer, own, layer, last))
		}
	}
	if added != nil {
		return Exported{}, fmt.Errorf("Hugging Face's format can't hold the added slots %s; forget the memories, leave out --steer and --sae, "+ //nolint:staticcheck // It is a name.
			"and change facts with edit --method rome or memit, or else reach this model through serve", strings.Join(added, ", "))
	}
	return hf.Export(ctx, hf.Model{Name: m.name, Weights: m.weights, Tokenizer: m.tokenizer}, dir)
}
