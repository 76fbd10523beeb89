package yat

import (
	"fmt"
	"slices"
	"strconv"
)

// A Linear maps x to x·Weight + Bias.
type Linear struct{ Weight, Bias *Tensor }

// A Block is the weights of one layer.
type Block struct {
	AttentionNorm Norm
	QKV           Linear // [D, 3D]: queries, keys and values, each head by head
	Mix           Linear // [D, D]: from the heads to the residual stream
	FFNNorm       Norm
	// Memories starts with the layer's own FFN. Slots are numbered straight through the list.
	Memories []Memory
}

// Weights is everything that a model has learned.
type Weights struct {
	Tokens      *Tensor // [V, D]
	Positions   *Tensor // [context, D]
	Blocks      []Block
	FinalNorm   Norm
	Unembedding *Tensor // [V, D]; Tokens itself in a tied model
}

// A weight is a named field and the shape that its tensor must have. The lists
// below are the one description that saving, checking and compiling all follow.
type weight struct {
	name  string
	field **Tensor
	shape []int
}

func within(prefix string, weights ...weight) []weight {
	for i := range weights {
		weights[i].name = prefix + "." + weights[i].name
	}
	return weights
}

func (n *Norm) weights(name string, width int) []weight {
	return within(name, weight{"gain", &n.Gain, []int{width}}, weight{"bias", &n.Bias, []int{width}})
}

func (l *Linear) weights(name string, in, out int) []weight {
	return within(name, weight{"weight", &l.Weight, []int{in, out}}, weight{"bias", &l.Bias, []int{out}})
}

func (b *Block) weights(c Config) []weight {
	all := slices.Concat(
		b.AttentionNorm.weights("attention_norm", c.Width),
		b.QKV.weights("qkv", c.Width, 3*c.Width),
		b.Mix.weights("mix", c.Width, c.Width),
		b.FFNNorm.weights("ffn_norm", c.Width))
	for i := range b.Memories {
		memory, slots := &b.Memories[i], c.Slots
		if i > 0 && memory.Values != nil {
			slots = memory.Slots()
		}
		all = append(all, within("memories."+strconv.Itoa(i), memory.weights(c.Width, slots)...)...)
	}
	return all
}

func (w *Weights) list(c Config, vocabulary int) []weight {
	all := []weight{
		{"tokens", &w.Tokens, []int{vocabulary, c.Width}},
		{"positions", &w.Positions, []int{c.Context, c.Width}},
	}
	for i := range w.Blocks {
		all = append(all, within("layers."+strconv.Itoa(i), w.Blocks[i].weights(c)...)...)
	}
	all = append(all, w.FinalNorm.weights("final_norm", c.Width)...)
	if !c.Tied {
		all = append(all, weight{"unembedding", &w.Unembedding, []int{vocabulary, c.Width}})
	}
	return all
}

func (w Weights) clone() Weights {
	w.Blocks = slices.Clone(w.Blocks)
	for i := range w.Blocks {
		w.Blocks[i].Memories = slices.Clone(w.Blocks[i].Memories)
	}
	return w
}

// emptyWeights has the structure of a model with no tensors in it yet.
func emptyWeights(c Config) Weights {
	w := Weights{Blocks: make([]Block, c.Layers)}
	for i := range w.Blocks {
		w.Blocks[i].Memories = []Memory{{Kind: c.FFN, Reads: FFNInput}}
	}
	return w
}

func (w *Weights) validate(c Config, vocabulary int) error {
	if len(w.Blocks) != c.Layers {
		return fmt.Errorf("there are weights for %d layers, not %d", len(w.Blocks), c.Layers)
	}
	for layer, block := range w.Blocks {
		if err := block.validate(c); err != nil {
			return fmt.Errorf("layer %d: %w", layer, err)
		}
	}
	for _, weight := range w.list(c, vocabulary) {
		if *weight.field == nil {
			return fmt.Errorf("tensor %q is missing", weight.name)
		}
		if shape := (*weight.field).shape; !slices.Equal(shape, weight.shape) {
			return fmt.Errorf("tensor %q has shape %v, but the model needs %v", weight.name, shape, weight.shape)
		}
	}
	return nil
}

func (b Block) validate(c Config) error {
	if err := checkRange("the number of memories", len(b.Memories), 1, MaxMemories); err != nil {
		return err
	}
	if own := b.Memories[0]; own.Kind != c.FFN || own.Autoencoder() {
		return fmt.Errorf("the first memory must be the model's own %s FFN", c.FFN)
	}
	for _, memory := range b.Memories {
		if err := memory.validate(); err != nil {
			return err
		}
	}
	return nil
}
