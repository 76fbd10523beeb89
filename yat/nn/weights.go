package nn

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/yatbox/yatbox/internal/bounds"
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

// A Block is the weights of one layer.
type Block struct {
	AttentionNorm      Norm
	QKV                Linear // [D, (H + 2G)·E]: queries, keys and values, each head by head
	QueryNorm, KeyNorm Norm   // [E]; only with [Config].HeadNorms
	Mix                Linear // [H·E, D]: from the heads to the residual stream
	FFNNorm            Norm
	// Memories starts with the layer's own FFN. Slots are numbered straight through the list.
	Memories []Memory
}

// A Linear maps x to x·Weight + Bias. Bias may be nil.
type Linear struct{ Weight, Bias *Tensor }

// Blank returns the structure of a model, with no tensors in it yet.
func Blank(c Config) *Weights {
	w := &Weights{Config: c, Blocks: make([]Block, c.Layers), FinalNorm: c.norm()}
	for i := range w.Blocks {
		w.Blocks[i] = c.block(Memory{Store: Store{Kind: c.FFN, Unbiased: c.NoFFNBias}, Reads: FFNInput})
	}
	return w
}

func (c Config) block(memories ...Memory) Block {
	return Block{AttentionNorm: c.norm(), QueryNorm: c.norm(), KeyNorm: c.norm(), FFNNorm: c.norm(), Memories: memories}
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

// Fields lists the tensors of a block.
func (b *Block) Fields(c Config) []Field {
	all := slices.Concat(
		b.AttentionNorm.fields("attention_norm", c.Width),
		b.QKV.fields("qkv", QKVMatrix, c.Width, (c.Heads+2*c.KVHeads())*c.HeadWidth(), !c.NoQKVBias),
		b.Mix.fields("mix", MixMatrix, c.Heads*c.HeadWidth(), c.Width, !c.NoMixBias),
		b.FFNNorm.fields("ffn_norm", c.Width))
	if c.HeadNorms {
		all = slices.Concat(all, b.QueryNorm.fields("query_norm", c.HeadWidth()), b.KeyNorm.fields("key_norm", c.HeadWidth()))
	}
	for i := range b.Memories {
		memory, slots := &b.Memories[i], c.Slots
		if i > 0 && memory.Values != nil {
			slots = memory.Slots()
		}
		for _, field := range memory.fields(c.Width, slots) {
			field.Local = "memories." + strconv.Itoa(i) + "." + field.Local
			all = append(all, field)
		}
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
	if err := cmp.Or(c.Check(tokens), bounds.Check("the number of layers with weights", len(w.Blocks), c.Layers, c.Layers)); err != nil {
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

func (b Block) check(c Config) error {
	if err := bounds.Check("the number of memories", len(b.Memories), 1, MaxMemories); err != nil {
		return err
	}
	if own := b.Memories[0]; own.Kind != c.FFN || own.Autoencoder() {
		return fmt.Errorf("the first memory must be the model's own %s FFN", c.FFN)
	}
	for _, memory := range b.Memories {
		if err := memory.check(); err != nil {
			return err
		}
	}
	return nil
}
