package yat

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/hf"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Model is a transformer with its tokenizer. It never changes, and is safe
// for concurrent use. The With methods return new models.
type Model struct {
	name         string
	source       string     // the file or folder that it was opened from, without its parents
	origin       *hf.Origin // a pretrained model as it was opened
	config       Config
	tokenizer    data.Tokenizer
	weights      *Weights
	start        []int32 // put before every prompt
	attachments  map[string]Attachment
	runtime      *Runtime // nil means the default
	gainsAsEdits func() (*Model, []Edit)
	meanToken    func() *Tensor
	padded       func() []nn.Block
	triggers     func() *triggers
	memos        memos
}

// PostConfig is the architecture of the post: 3 layers of width 128 with 256 Yat slots each.
func PostConfig() Config {
	return Config{Layers: 3, Width: 128, Heads: 4, Context: 128, FFN: Yat, Slots: 256, NormEpsilon: 1e-6}
}

// New returns a model whose tensors come from initial, which is given each
// parameter, still without its tensor, and its shape.
func New(
	config Config, tokenizer data.Tokenizer, initial func(p Parameter, shape []int) (*Tensor, error),
) (*Model, error) {
	if err := config.Check(tokenizer.Size()); err != nil {
		return nil, err
	}
	return assemble(nn.Blank(config), tokenizer, initial)
}

func assemble(
	weights *Weights, tokenizer data.Tokenizer, source func(Parameter, []int) (*Tensor, error),
) (_ *Model, err error) {
	for _, field := range weights.Fields(cmp.Or(weights.Config.Vocabulary, tokenizer.Size())) {
		if *field.Tensor, err = source(parameterOf(field), field.Shape); err != nil {
			return nil, err
		}
	}
	return modelOf(weights, tokenizer)
}

func modelOf(weights *Weights, tokenizer data.Tokenizer) (*Model, error) {
	m := &Model{config: weights.Config, tokenizer: tokenizer}
	return m.WithStartToken(true).WithWeights(*weights)
}

// Name is a pretrained model's on the Hub, if that is known. Edits keep it.
func (m *Model) Name() string { return m.name }

// Config is the model's shape.
func (m *Model) Config() Config { return m.config }

// Vocabulary is the number of logits.
func (m *Model) Vocabulary() int { return m.weights.Tokens.Rows() }

// Spelt counts the tokens that have both a logit and a spelling. Any later rows only pad the vocabulary.
func (m *Model) Spelt() int { return min(m.tokenizer.Size(), m.Vocabulary()) }

// MeanToken is the mean row of the unembedding, [1, D]. Softmax ignores what a vector adds along it.
func (m *Model) MeanToken() *Tensor { return m.meanToken() }

// Tokenizer maps between the model's tokens and text.
func (m *Model) Tokenizer() data.Tokenizer { return m.tokenizer }

// Weights returns a copy of the structure that holds the model's tensors. To
// edit the model, set its fields and pass it to [Model.WithWeights].
func (m *Model) Weights() Weights { return *m.weights.Clone() }

// WithWeights returns the model with other weights, after checking their shapes.
func (m *Model) WithWeights(weights Weights) (*Model, error) {
	weights.Config = m.config
	edited := m.holding(weights.Clone())
	if err := edited.weights.Check(m.tokenizer.Size()); err != nil {
		return nil, err
	}
	edited.attachments = m.attachmentsFor(edited.weights)
	return edited, nil
}

// attachmentsFor returns the attachments that still hold with other weights.
func (m *Model) attachmentsFor(weights *Weights) map[string]Attachment {
	kept := maps.Clone(m.attachments)
	maps.DeleteFunc(kept, func(_ string, a Attachment) bool {
		return a.UntilEdit && !slices.Equal(ownTensors(m.weights), ownTensors(weights))
	})
	return kept
}

// holding returns the model with other weights, which it neither copies nor checks.
func (m *Model) holding(weights *Weights) *Model {
	edited := *m
	edited.weights = weights
	edited.memos = m.memosFor(weights)
	edited.padded = sync.OnceValue(weights.Padded)
	edited.meanToken = sync.OnceValue(func() *Tensor { return Matrix(weights.Unembedding.MeanRow()) })
	edited.gainsAsEdits = sync.OnceValues(func() (*Model, []Edit) {
		ungained, edits := weights.GainsAsEdits()
		if edits == nil {
			return &edited, nil
		}
		return edited.holding(ungained), edits
	})
	edited.triggers = sync.OnceValue(func() *triggers { return newTriggers(&edited) })
	return &edited
}

// Uncapped returns the model without the soft cap on its logits, which are then linear in the final norm's output.
// It is the model itself if there is no cap.
func Uncapped(m *Model) *Model {
	if m.config.LogitCap == 0 {
		return m
	}
	weights := m.weights.Clone()
	weights.Config.LogitCap = 0
	uncapped := m.holding(weights)
	uncapped.config = weights.Config
	return uncapped
}

// ownTensors lists some weights' tensors, without those of the memories that were added.
func ownTensors(weights *Weights) []*Tensor {
	bare := weights.Clone()
	for i := range bare.Blocks {
		bare.Blocks[i].Memories = bare.Blocks[i].Memories[:min(len(bare.Blocks[i].Memories), 1)]
	}
	return nn.Tensors(bare.Fields(0))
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

// A Parameter is one of a model's tensors.
type Parameter struct {
	Name  string // as in the model file; see docs/formats.md
	Layer int    // −1 outside the layers
	Role  nn.Role
	*Tensor
}

func parameterOf(f nn.Field) Parameter { return Parameter{f.Name(), f.Layer, f.Role, *f.Tensor} }

// Parameters lists the model's tensors, always in the same order.
func (m *Model) Parameters() (all []Parameter) {
	for _, field := range m.weights.Fields(m.Vocabulary()) {
		all = append(all, parameterOf(field))
	}
	return all
}

// WithParameters returns the model with the named tensors replaced.
func (m *Model) WithParameters(replacements ...Parameter) (*Model, error) {
	weights, places := m.Weights(), map[string]**Tensor{}
	for _, field := range weights.Fields(m.Vocabulary()) {
		places[field.Name()] = field.Tensor
	}
	for _, replacement := range replacements {
		if places[replacement.Name] == nil {
			return nil, fmt.Errorf("the model has no tensor %q", replacement.Name)
		}
		*places[replacement.Name] = replacement.Tensor
	}
	return m.WithWeights(weights)
}

// Size is the number of parameters.
func (m *Model) Size() int {
	size := 0
	for _, parameter := range m.Parameters() {
		size += parameter.Size()
	}
	return size
}

// String describes the model in a line.
func (m *Model) String() string {
	c := m.config
	text := fmt.Sprintf("%s of width %d, %s, %s a layer, context %d, %d tokens, %d parameters",
		counted(c.Layers, "layer"), c.Width, counted(c.Heads, "head"), counted(c.Slots, string(c.FFN)+" slot"),
		c.Context, m.Vocabulary(), m.Size())
	return strings.TrimSuffix(text+"; "+Unfinished(m), "; ")
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// LastLayer is the index of the last layer.
func (m *Model) LastLayer() int { return m.config.Layers - 1 }

// Slots is the number of slots in all the memories of a layer, which must exist.
func (m *Model) Slots(layer int) int { return m.weights.Blocks[layer].Slots() }

// CheckLayer returns an error, with the valid range, if m has no such layer.
func (m *Model) CheckLayer(layer int) error {
	return bounds.Check("the layer", layer, 0, m.LastLayer())
}

// CheckSlot returns an error, with the valid range, if m has no such slot.
func (m *Model) CheckSlot(layer, slot int) error {
	if err := m.CheckLayer(layer); err != nil {
		return err
	}
	return bounds.Check("the slot", slot, 0, m.Slots(layer)-1)
}

// SlotsOrAll checks a list of slots. An empty one stands for the whole layer.
func SlotsOrAll(m *Model, layer int, slots []int) ([]int, error) {
	err := m.CheckLayer(layer)
	for _, slot := range slots {
		err = cmp.Or(err, m.CheckSlot(layer, slot))
	}
	if err == nil && len(slots) == 0 {
		return vec.Range(m.Slots(layer)), nil
	}
	return slots, err
}
