package yat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/hf"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// An Exported describes what an export wrote.
type Exported = hf.Exported

// Export writes the model, with its edited weights, as a folder for Hugging Face's transformers. The folder has the
// chat template and the sampling settings, and its tokenizer adds the start token if this model does.
//
// No number is rounded: a matrix keeps its half precision unless it was edited, and edited or quantized ones are
// written in float32. A direction with no gate goes into its FFN's bias, if there is one. Other directions, memories
// and autoencoders have no place there, and are refused.
// Export replaces only an earlier export. With an empty dir it checks, and writes nothing.
func (m *Model) Export(ctx context.Context, dir string) (Exported, error) {
	checkpoint, err := m.checkpoint()
	if err != nil {
		return Exported{}, err
	}
	return hf.Export(ctx, checkpoint, len(m.start) > 0, dir)
}

// ExportGGUF is [Model.Export] as one file for llama.cpp, with the matrices in BF16, Q8_0 or F32. With no type, a model
// that was opened from a GGUF file keeps every tensor that has not changed as it is there, and any other is in BF16.
func (m *Model) ExportGGUF(ctx context.Context, path, tensorType string) (Exported, error) {
	checkpoint, err := m.checkpoint()
	if err != nil {
		return Exported{}, err
	}
	return hf.ExportGGUF(ctx, checkpoint, len(m.start) > 0, tensorType, path)
}

// ExportAdapter is [Model.Export] as a LoRA adapter for PEFT. It holds how the model has changed since it was opened,
// which must be by a low rank in each matrix.
func (m *Model) ExportAdapter(ctx context.Context, dir string) (Exported, error) {
	checkpoint, err := m.checkpoint()
	if err != nil {
		return Exported{}, err
	}
	return hf.ExportAdapter(ctx, checkpoint, len(m.start) > 0, dir)
}

// ControlVector returns all the model's directions, at their strengths, as a GGUF file for llama.cpp's
// --control-vector. It also returns the model without them.
func (m *Model) ControlVector() (file []byte, unsteered *Model, err error) {
	vectors, names, err := m.steering()
	if err != nil {
		return nil, nil, err
	}
	if len(vectors) == 0 {
		return nil, nil, errors.New("nothing steers the model, so there is no control vector; give --steer")
	}
	file, err = hf.ControlVector(names, vectors)
	return file, m.without(steers), err
}

func steers(memory Memory) bool { return memory.Steering != nil }

// steering returns what the model's directions add to the stream after each layer, and their names.
func (m *Model) steering() (vectors map[int][]float32, names string, err error) {
	vectors = map[int][]float32{}
	var all []string
	for _, placed := range m.Written().Memories {
		if !steers(placed.Memory) || placed.Strength.Values()[0] == 0 {
			continue
		}
		if placed.Gated() {
			return nil, "", fmt.Errorf("the direction %s has a gate, which neither a weight nor a control vector can "+
				"hold; find it again without one, or reach this model through serve", placed.Steering.Name)
		}
		if vectors[placed.Layer] == nil {
			vectors[placed.Layer] = make([]float32, m.config.Width)
		}
		vec.AddScaled(vectors[placed.Layer], float64(placed.Strength.Values()[0]), placed.Values.Row(0))
		all = append(all, placed.Steering.Name)
	}
	return vectors, strings.Join(all, ", "), nil
}

// checkpoint returns the model as nothing but its architecture's own weights.
func (m *Model) checkpoint() (hf.Model, error) {
	vectors, names, err := m.steering()
	if err != nil {
		return hf.Model{}, err
	}
	weights := m.without(steers).weights
	if err := checkOwnSlots(weights); err != nil {
		return hf.Model{}, err
	}
	for layer, vector := range vectors {
		block := &weights.Blocks[layer]
		ffn := &block.Memories[0]
		if ffn.Bias == nil || !block.FFNOutputNorm.Idle() {
			return hf.Model{}, fmt.Errorf("this architecture has no bias to hold the steering of %s; "+
				"add --control-vector FILE, which saves it apart for llama.cpp", names)
		}
		ffn.Bias = nn.NewTensor(vec.Plus(ffn.Bias.Values(), vector), len(vector))
	}
	return hf.Model{
		Name: m.name, Weights: weights, Tokenizer: m.tokenizer, Generation: m.generationSettings(), Origin: m.origin,
	}, nil
}

// checkOwnSlots returns an error unless each layer has all its own slots, and no others.
func checkOwnSlots(w *Weights) error {
	var added []Memory
	var places []string
	for layer, block := range w.Blocks {
		own := block.Memories[0].Slots()
		last := block.Slots() - 1
		switch {
		case own != w.Config.Slots:
			return fmt.Errorf("layer %d has %d of its %d slots, which no other format can hold; "+
				"export the whole model", layer, own, w.Config.Slots)
		case last == own:
			places = append(places, fmt.Sprintf("%d:%d", layer, own))
		case last > own:
			places = append(places, fmt.Sprintf("%d:%d to %d:%d", layer, own, layer, last))
		}
		added = append(added, block.Memories[1:]...)
	}
	slots := strings.Join(places, ", ")
	switch {
	case added == nil:
		return nil
	case slices.ContainsFunc(added, isProjector):
		return errors.New("no matrix can hold a removed direction where a norm follows attention and the FFN, " +
			"as in gemma2, gemma3 and olmo2; reach this model through serve")
	case slices.ContainsFunc(added, func(m Memory) bool { return m.Names != nil || m.Kind == nn.Nearest }):
		return fmt.Errorf("the added slots %s hold facts, and only weights can be exported; write the same facts "+
			"into the weights with edit --method memit, or else reach this model through serve", slots)
	}
	return fmt.Errorf("the added slots %s are no weights, so they can't be exported; forget the memories, leave out "+
		"--sae, and change facts with edit --method rome or memit, or else reach this model through serve", slots)
}
