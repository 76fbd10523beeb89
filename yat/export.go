package yat

import (
	"context"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/internal/hf"
)

// An Exported describes a folder that [Model.Export] wrote.
type Exported = hf.Exported

// Export writes the model, with its edited weights, as a folder for Hugging Face's transformers. The folder has the
// chat template and the sampling settings, and its tokenizer adds the start token if this model does.
//
// No number is rounded: a matrix keeps its half precision unless it was edited, and edited or quantized ones are
// written in float32. Memories, directions and autoencoders have no place there, and are refused.
// Export replaces only an earlier export. With an empty dir it checks, and writes nothing.
func (m *Model) Export(ctx context.Context, dir string) (Exported, error) {
	if err := m.checkExportable(); err != nil {
		return Exported{}, err
	}
	checkpoint := hf.Model{Name: m.name, Weights: m.weights, Tokenizer: m.tokenizer, Generation: m.generationSettings()}
	return hf.Export(ctx, checkpoint, len(m.start) > 0, dir)
}

// checkExportable returns an error unless each layer has all its own slots, and no others.
func (m *Model) checkExportable() error {
	var added []string
	for layer, block := range m.weights.Blocks {
		own := block.Memories[0].Slots()
		last := block.Slots() - 1
		switch {
		case own != m.config.Slots:
			return fmt.Errorf("layer %d has %d of its %d slots, which Hugging Face's format can't hold; "+
				"export the whole model", layer, own, m.config.Slots)
		case last == own:
			added = append(added, fmt.Sprintf("%d:%d", layer, own))
		case last > own:
			added = append(added, fmt.Sprintf("%d:%d to %d:%d", layer, own, layer, last))
		}
	}
	if added == nil {
		return nil
	}
	return fmt.Errorf("the added slots %s have no place in Hugging Face's format; forget the memories, leave out "+
		"--steer and --sae, and change facts with edit --method rome or memit, or else reach this model through serve",
		strings.Join(added, ", "))
}
