package nn

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/vec"
)

// Config is the shape of a transformer. The fields from Tied on say how it differs
// from the post's, so their zero values are the post's.
type Config struct {
	Layers  int `json:"layers"`
	Width   int `json:"width"`
	Heads   int `json:"heads"`
	Context int `json:"context"` // the most tokens that one run sees
	// FFN and Slots describe each layer's own memory.
	FFN         Kind    `json:"ffn"`
	Slots       int     `json:"slots"`
	NormEpsilon float64 `json:"norm_epsilon"`

	// Tied says that the token embedding is also the unembedding.
	Tied bool `json:"tied,omitzero"`
	// Vocabulary is the number of embeddings, where that is not the tokenizer's size.
	Vocabulary int `json:"vocabulary,omitzero"`
	// RMSNorm takes the place of LayerNorm: it neither centres nor has a bias.
	RMSNorm bool `json:"rms_norm,omitzero"`
	// Rotary takes the place of learned positions.
	Rotary Rotary `json:"rotary,omitzero"`
	// Groups is the number of heads of keys and values, where heads share them.
	Groups int `json:"groups,omitzero"`
	// HeadSize is the width of a head, where that is not Width/Heads.
	HeadSize int `json:"head_size,omitzero"`
	// HeadNorms normalises each head's queries and keys.
	HeadNorms bool `json:"head_norms,omitzero"`
	// WholeNorms normalises the queries of all heads as one vector, and likewise the keys.
	WholeNorms bool `json:"whole_norms,omitzero"`
	// GatedAttention multiplies each head's output by a sigmoid of the layer's input, entry by entry.
	GatedAttention bool `json:"gated_attention,omitzero"`
	// Parallel has the FFN read the layer's input, beside attention and not after it.
	Parallel  bool `json:"parallel,omitzero"`
	NoQKVBias bool `json:"no_qkv_bias,omitzero"`
	NoMixBias bool `json:"no_mix_bias,omitzero"`
	NoFFNBias bool `json:"no_ffn_bias,omitzero"`
	// OutputNorms normalises what attention and the FFN make, before it is added to the stream.
	OutputNorms bool `json:"output_norms,omitzero"`
	// NoInputNorms has attention and the FFN read the stream as it is.
	NoInputNorms bool `json:"no_input_norms,omitzero"`
	// EmbeddingScale multiplies the tokens' embeddings, and ScoreScale attention's scores in place of 1/√E.
	EmbeddingScale float64 `json:"embedding_scale,omitzero"`
	ScoreScale     float64 `json:"score_scale,omitzero"`
	// WriteScale multiplies what attention and the FFN add to the stream, and LogitScale multiplies the logits.
	WriteScale float64 `json:"write_scale,omitzero"`
	LogitScale float64 `json:"logit_scale,omitzero"`
	// ScoreCap and LogitCap, if set, bend attention's scores and the logits by a tanh, so that they stay below it.
	ScoreCap float64 `json:"score_cap,omitzero"`
	LogitCap float64 `json:"logit_cap,omitzero"`
	// Routing divides each FFN's Slots among experts.
	Routing Routing `json:"routing,omitzero"`
	// LayerKinds, if set, has a letter for each layer: f for full attention, s for the Sliding kind, n for full
	// attention with no positions, and d for a Delta layer.
	LayerKinds string        `json:"layer_kinds,omitzero"`
	Sliding    AttentionSpec `json:"sliding,omitzero"`
	Delta      Delta         `json:"delta,omitzero"`
	// Family is the model_type for an export, where the other fields would fit another too.
	Family string `json:"family,omitzero"`
}

// Attention returns the spec of a layer.
func (c Config) Attention(layer int) AttentionSpec {
	if layer >= 0 && layer < len(c.LayerKinds) {
		switch c.LayerKinds[layer] {
		case 's':
			return c.Sliding
		case 'n':
			return AttentionSpec{}
		case 'd':
			return AttentionSpec{Delta: c.Delta}
		}
	}
	return AttentionSpec{Rotary: c.Rotary}
}

// Limits on a model's dimensions.
const (
	MaxLayers     = 128
	MaxWidth      = 8192
	MaxContext    = 1 << 20
	MaxSlots      = 1 << 18 // in one memory
	MaxMemories   = 256     // in one layer
	MaxVocabulary = 1 << 19
	MaxParameters = 256_000_000_000
)

// HeadWidth is the width of one attention head.
func (c Config) HeadWidth() int { return cmp.Or(c.HeadSize, c.Width/c.Heads) }

// HeadsOf is the layout of the site [Heads] in a layer of some spec.
func (c Config) HeadsOf(spec AttentionSpec) Axes {
	if spec.Recurrent() {
		return Axes{"head", spec.Delta.Heads, spec.Delta.ValueWidth}
	}
	return Axes{"head", c.Heads, c.HeadWidth()}
}

// HeadsIn is the number of heads in a layer.
func (c Config) HeadsIn(layer int) int { return c.HeadsOf(c.Attention(layer)).Units }

// MostHeads is the number of heads in the layer that has the most.
func (c Config) MostHeads() (most int) {
	for layer := range c.Layers {
		most = max(most, c.HeadsIn(layer))
	}
	return most
}

// Recurrent reports whether any layer is a delta layer.
func (c Config) Recurrent() bool { return strings.Contains(c.LayerKinds, "d") }

// KVHeads is the number of heads of keys and values.
func (c Config) KVHeads() int { return cmp.Or(c.Groups, c.Heads) }

// ownStore is a layer's FFN, with no tensors.
func (c Config) ownStore() Store {
	return Store{Kind: c.FFN, Unbiased: c.NoFFNBias, Routing: c.Routing}
}

// WithFFN returns c with another kind of FFN, and as many slots as keep the
// count of parameters closest to what it was.
func (c Config) WithFFN(kind Kind) Config {
	size := func(kind Kind, slots int) int {
		return sizeOf((&Store{Kind: kind, Unbiased: c.NoFFNBias}).fields(c.Width, slots))
	}
	fixed := size(kind, 0)
	c.Slots = int(math.Round(float64(size(c.FFN, c.Slots)-fixed) / float64(size(kind, 1)-fixed)))
	c.FFN = kind
	return c
}

// Size is the number of parameters, with a tokenizer of so many tokens.
func (c Config) Size(tokens int) int {
	return sizeOf(Blank(c).Fields(cmp.Or(c.Vocabulary, tokens)))
}

func sizeOf(fields []Field) (size int) {
	for _, field := range fields {
		size += vec.Size(field.Shape)
	}
	return size
}

// Check returns an error if no model has this shape and a tokenizer of so many tokens.
func (c Config) Check(tokens int) error {
	if c.FFN != ExactGELU && c.FFN != GeGLU && !slices.Contains(FFNKinds(), c.FFN) {
		return fmt.Errorf("unknown FFN kind %q; use one of %v", c.FFN, FFNKinds())
	}
	err := cmp.Or(
		bounds.Check("the number of layers", c.Layers, 1, MaxLayers),
		bounds.Check("the width", c.Width, 2, MaxWidth),
		bounds.Check("the number of heads", c.Heads, 1, c.Width),
		bounds.Check("the number of heads of keys and values", c.KVHeads(), 1, c.Heads),
		bounds.Check("the width of a head", c.HeadSize, 0, MaxWidth),
		bounds.Check("the context", c.Context, 1, MaxContext),
		bounds.Check("the sliding window", c.Sliding.Window, 0, MaxContext),
		bounds.Check("the number of slots", c.Slots, 1, MaxSlots),
		bounds.Check("the size of the vocabulary", cmp.Or(c.Vocabulary, tokens), max(tokens, 2), MaxVocabulary))
	switch {
	case err != nil:
		return err
	case c.HeadSize == 0 && c.Width%c.Heads != 0:
		return fmt.Errorf("%d heads don't divide the width %d", c.Heads, c.Width)
	case c.Heads%c.KVHeads() != 0:
		return fmt.Errorf("%d heads of keys and values don't divide the %d heads", c.KVHeads(), c.Heads)
	case !(c.NormEpsilon > 0 && c.NormEpsilon < 1):
		return fmt.Errorf("the norm's epsilon is %g; it must lie between 0 and 1", c.NormEpsilon)
	case !(min(c.WriteScale, c.LogitScale, c.ScoreCap, c.LogitCap) >= 0):
		return errors.New("no scale or cap of writes, scores or logits can be negative")
	case strings.Trim(c.LayerKinds, "fsnd") != "":
		return fmt.Errorf("the kinds of layer are %.40q; each must be f, s, n or d", c.LayerKinds)
	}
	if err := c.Delta.check(); err != nil && c.Recurrent() {
		return err
	}
	if err := c.Routing.check(c.FFN, c.Slots, c.NoFFNBias); err != nil {
		return err
	}
	return cmp.Or(
		c.Rotary.check(c.HeadWidth()),
		c.Sliding.Rotary.check(c.HeadWidth()),
		bounds.Check("the number of parameters", c.Size(tokens), 1, MaxParameters))
}
