package yat

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// Config is the shape of a transformer.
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
	Tied bool `json:"tied,omitempty"`
}

// Limits on a model's dimensions. GPT-2 XL is well inside each.
const (
	MaxLayers     = 128
	MaxWidth      = 8192
	MaxContext    = 8192
	MaxSlots      = 1 << 18 // in one memory
	MaxMemories   = 256     // in one layer
	MaxVocabulary = 1 << 18
	MaxParameters = 4_000_000_000
)

// PostConfig is the architecture of the post: 3 layers of width 128 with 256 Yat slots each.
func PostConfig() Config {
	return Config{Layers: 3, Width: 128, Heads: 4, Context: 128, FFN: Yat, Slots: 256, NormEpsilon: 1e-6}
}

// HeadWidth is the width of one attention head.
func (c Config) HeadWidth() int { return c.Width / c.Heads }

// KVHeads is the number of heads of keys and values.
func (c Config) KVHeads() int { return c.Heads }

// WithFFN returns c with another kind of FFN, and as many slots as keep the
// count of parameters closest to what it was.
func (c Config) WithFFN(kind Kind) Config {
	budget := c.FFN.parameters(c.Width, c.Slots)
	fixed := kind.parameters(c.Width, 0)
	perSlot := kind.parameters(c.Width, 1) - fixed
	c.FFN, c.Slots = kind, int(math.Round(float64(budget-fixed)/float64(perSlot)))
	return c
}

func (c Config) validate(vocabulary int) error {
	if !slices.Contains(FFNKinds(), c.FFN) {
		return fmt.Errorf("unknown FFN kind %q; use one of %v", c.FFN, FFNKinds())
	}
	err := cmp.Or(
		checkRange("the number of layers", c.Layers, 1, MaxLayers),
		checkRange("the width", c.Width, 2, MaxWidth),
		checkRange("the number of heads", c.Heads, 1, c.Width),
		checkRange("the context", c.Context, 1, MaxContext),
		checkRange("the number of slots", c.Slots, 1, MaxSlots),
		checkRange("the size of the vocabulary", vocabulary, 2, MaxVocabulary))
	switch {
	case err != nil:
		return err
	case c.Width%c.Heads != 0:
		return fmt.Errorf("%d heads don't divide the width %d", c.Heads, c.Width)
	case !(c.NormEpsilon > 0 && c.NormEpsilon < 1):
		return fmt.Errorf("LayerNorm's epsilon is %g; it must lie between 0 and 1", c.NormEpsilon)
	}
	perLayer := 4*c.Width*c.Width + c.FFN.parameters(c.Width, c.Slots)
	return checkRange("the number of parameters", c.Layers*perLayer+(2*vocabulary+c.Context)*c.Width, 1, MaxParameters)
}

func checkRange(what string, value, lowest, highest int) error {
	if value < lowest || value > highest {
		return fmt.Errorf("%s is %d; it must be from %d to %d", what, value, lowest, highest)
	}
	return nil
}
