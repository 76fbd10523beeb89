package yat

import (
	"fmt"
	"maps"
	"slices"

	"github.com/yatbox/yatbox/data"
)

// A Model is a transformer with its tokenizer. It never changes, and is safe
// for concurrent use. The With methods return new models.
type Model struct {
	config      Config
	tokenizer   data.Tokenizer
	weights     Weights
	start       []int32 // put before every prompt
	attachments map[string]Attachment
	runtime     *Runtime // nil means the default
}

// New returns a model whose tensors come from initial, which is given each
// tensor's name and shape as docs/formats.md lists them.
func New(config Config, tokenizer data.Tokenizer, initial func(name string, shape []int) (*Tensor, error)) (*Model, error) {
	if err := config.validate(tokenizer.Size()); err != nil {
		return nil, err
	}
	return assemble(config, tokenizer, emptyWeights(config), initial)
}

func assemble(config Config, tokenizer data.Tokenizer, weights Weights, source func(string, []int) (*Tensor, error)) (_ *Model, err error) {
	for _, weight := range weights.list(config, tokenizer.Size()) {
		if *weight.field, err = source(weight.name, weight.shape); err != nil {
			return nil, err
		}
	}
	m := &Model{config: config, tokenizer: tokenizer}
	return m.WithStartToken(true).WithWeights(weights)
}

// Config is the model's shape.
func (m *Model) Config() Config { return m.config }

// Vocabulary is the number of logits.
func (m *Model) Vocabulary() int { return m.weights.Tokens.Rows() }

// Tokenizer maps between the model's tokens and text.
func (m *Model) Tokenizer() data.Tokenizer { return m.tokenizer }

// Weights returns a copy of the structure that holds the model's tensors. To
// edit the model, set its fields and pass it to [Model.WithWeights].
func (m *Model) Weights() Weights { return m.weights.clone() }

// WithWeights returns the model with other weights, after checking their shapes.
func (m *Model) WithWeights(weights Weights) (*Model, error) {
	edited := *m
	edited.weights = weights.clone()
	edited.weights.FinalNorm.Epsilon = m.config.NormEpsilon
	if m.config.Tied {
		edited.weights.Unembedding = weights.Tokens
	}
	if err := edited.weights.validate(m.config, m.tokenizer.Size()); err != nil {
		return nil, err
	}
	edited.attachments = maps.Clone(m.attachments)
	maps.DeleteFunc(edited.attachments, func(_ string, a Attachment) bool { return a.UntilEdit })
	return &edited, nil
}

// WithMemory returns the model with one more memory in a layer.
func (m *Model) WithMemory(layer int, memory Memory) (*Model, error) {
	if err := m.CheckLayer(layer); err != nil {
		return nil, err
	}
	weights := m.Weights()
	weights.Blocks[layer].Memories = append(weights.Blocks[layer].Memories, memory)
	return m.WithWeights(weights)
}

// A NamedTensor is one of a model's tensors, with its name in the model file.
type NamedTensor struct {
	Name string
	*Tensor
}

// Parameters lists the model's tensors, always in the same order.
func (m *Model) Parameters() []NamedTensor {
	var all []NamedTensor
	for _, weight := range m.weights.list(m.config, m.tokenizer.Size()) {
		all = append(all, NamedTensor{weight.name, *weight.field})
	}
	return all
}

// WithParameters returns the model with the named tensors replaced.
func (m *Model) WithParameters(replacements ...NamedTensor) (*Model, error) {
	weights := m.Weights()
	list := weights.list(m.config, m.tokenizer.Size())
	for _, replacement := range replacements {
		i := slices.IndexFunc(list, func(w weight) bool { return w.name == replacement.Name })
		if i < 0 {
			return nil, fmt.Errorf("the model has no tensor %q", replacement.Name)
		}
		*list[i].field = replacement.Tensor
	}
	return m.WithWeights(weights)
}

// Size is the number of parameters.
func (m *Model) Size() int {
	size := 0
	for _, parameter := range m.Parameters() {
		size += len(parameter.values)
	}
	return size
}

// String describes the model in a line.
func (m *Model) String() string {
	c := m.config
	return fmt.Sprintf("%d layers of width %d, %d heads, %d %s slots a layer, context %d, %d tokens, %d parameters",
		c.Layers, c.Width, c.Heads, c.Slots, c.FFN, c.Context, m.tokenizer.Size(), m.Size())
}

// LastLayer is the index of the last layer.
func (m *Model) LastLayer() int { return m.config.Layers - 1 }

// Slots is the number of slots in all the memories of a layer, which must exist.
func (m *Model) Slots(layer int) int {
	count := 0
	for _, memory := range m.weights.Blocks[layer].Memories {
		count += memory.Slots()
	}
	return count
}

// Locate returns which of a layer's memories holds a slot, and the slot's index in it.
func (m *Model) Locate(layer, slot int) (memory, index int, err error) {
	if err := m.CheckSlot(layer, slot); err != nil {
		return 0, 0, err
	}
	for memories := m.weights.Blocks[layer].Memories; slot >= memories[memory].Slots(); memory++ {
		slot -= memories[memory].Slots()
	}
	return memory, slot, nil
}

// CheckLayer returns an error, with the valid range, if m has no such layer.
func (m *Model) CheckLayer(layer int) error { return checkRange("the layer", layer, 0, m.LastLayer()) }

// CheckSlot returns an error, with the valid range, if m has no such slot.
func (m *Model) CheckSlot(layer, slot int) error {
	if err := m.CheckLayer(layer); err != nil {
		return err
	}
	return checkRange("the slot", slot, 0, m.Slots(layer)-1)
}
