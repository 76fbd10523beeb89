package nn

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/vec"
)

// Weights is everything that a model has learned, and the shape that it has.
type Weights struct {
	Config      Config
	Tokens      *Tensor // [V, D]
	Positions   *Tensor // [context, D]; nil with rotary positions
	Blocks      []Block
	FinalNorm   Norm
	Unembedding *Tensor // [V, D]; Tokens itself in a tied model
}

// A Linear maps x to x·Weight + Bias. Bias may be nil.
type Linear struct{ Weight, Bias *Tensor }

// Blank returns the structure of a model, with no tensors in it yet.
func Blank(c Config) *Weights {
	w := &Weights{Config: c, Blocks: make([]Block, c.Layers), FinalNorm: c.norm()}
	w.FinalNorm.Scale = c.LogitScale
	for i := range w.Blocks {
		w.Blocks[i] = c.block(c.Attention(i), Memory{Store: c.ownStore(), Splice: ownFFN})
	}
	return w
}

// Clone copies the structure, and shares the tensors.
func (w *Weights) Clone() *Weights {
	clone := *w
	clone.Blocks = slices.Clone(w.Blocks)
	for i := range clone.Blocks {
		clone.Blocks[i].Memories = slices.Clone(clone.Blocks[i].Memories)
	}
	if w.Config.Tied {
		clone.Unembedding = w.Tokens
	}
	return &clone
}

// Fields lists the tensors of a model with a vocabulary of the given size. It is the
// one description that saving, checking, training and compiling all follow.
func (w *Weights) Fields(vocabulary int) []Field {
	c := w.Config
	all := []Field{field("tokens", TokenTable, &w.Tokens, vocabulary, c.Width)}
	if c.Rotary == (Rotary{}) {
		all = append(all, field("positions", PositionTable, &w.Positions, c.Context, c.Width))
	}
	for layer := range w.Blocks {
		for _, field := range w.Blocks[layer].Fields(c) {
			field.Layer = layer
			all = append(all, field)
		}
	}
	all = append(all, w.FinalNorm.fields("final_norm", c.Width)...)
	if !c.Tied {
		all = append(all, field("unembedding", UnembeddingTable, &w.Unembedding, vocabulary, c.Width))
	}
	return all
}

func (l *Linear) fields(name string, role Role, in, out int, biased bool) []Field {
	all := []Field{field(name+".weight", role, &l.Weight, in, out)}
	if biased {
		all = append(all, field(name+".bias", Bias, &l.Bias, out))
	}
	return all
}

// Check returns an error unless the weights fit their config, and a tokenizer of so many tokens.
func (w *Weights) Check(tokens int) error {
	c := w.Config
	wrongLayers := bounds.Check("the number of layers with weights", len(w.Blocks), c.Layers, c.Layers)
	if err := cmp.Or(c.Check(tokens), wrongLayers); err != nil {
		return err
	}
	for layer, block := range w.Blocks {
		if err := block.check(c); err != nil {
			return fmt.Errorf("layer %d: %w", layer, err)
		}
	}
	for _, field := range w.Fields(cmp.Or(c.Vocabulary, tokens)) {
		if *field.Tensor == nil {
			return fmt.Errorf("tensor %q is missing", field.Name())
		}
		if shape := (*field.Tensor).shape; !slices.Equal(shape, field.Shape) {
			return fmt.Errorf("tensor %q has shape %v, but the model needs %v", field.Name(), shape, field.Shape)
		}
	}
	return nil
}

// Padded returns the blocks with each small written memory filled up to a round size by slots
// that write nothing. Every size costs a compilation, and every lesson would bring a new one.
func (w *Weights) Padded() []Block {
	const least, most = 256, 4096
	blocks := w.Clone().Blocks
	for _, block := range blocks {
		for i, m := range block.Memories {
			if slots := m.Slots(); (m.Kind == Local || m.Kind == Nearest) && !m.Replaces && slots < most {
				size := max(1<<bits.Len(uint(slots)), least)
				m.Store = m.Subset(append(vec.Range(slots), make([]int, size-slots)...))
				clear(m.Values.Slice(slots, size).Values())
				block.Memories[i] = m
			}
		}
	}
	return blocks
}

// Same reports whether two sets of weights are the very same tensors in the same structure, and so compute alike.
func (w *Weights) Same(other *Weights) bool {
	if w == other {
		return true
	}
	sameLayout := func(a, b Block) bool { return a.Layout(w.Config) == b.Layout(other.Config) }
	return w.Config == other.Config && slices.EqualFunc(w.Blocks, other.Blocks, sameLayout) &&
		slices.Equal(Tensors(w.Fields(0)), Tensors(other.Fields(0)))
}
