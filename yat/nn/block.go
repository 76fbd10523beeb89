package nn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/yatbox/yatbox/internal/bounds"
)

// A Block is one layer: a mixer, which moves information between tokens, and then memories, which work on each token.
type Block struct {
	Parallel bool // as in [Config]

	AttentionNorm Norm
	Mixer
	FFNNorm Norm
	// Memories starts with the layer's own FFN. Slots are numbered straight through the list.
	Memories []Memory

	AttentionOutputNorm, FFNOutputNorm Norm

	// Twin is set only inside a blend of two models.
	Twin Twin
}

// Steps are what a block is made of, for one way of holding the vectors of a site.
// The forward pass holds them as nodes of a graph, and attribution as sums of parts.
type Steps[S any] interface {
	// Norm is given the site that x is.
	Norm(n Norm, site SiteKind, x S) S
	Attention(x S) S
	// Memory is what m makes of x.
	Memory(m Located, x S) S
	// Replace is the same for a memory whose output takes the place of h.
	Replace(m Located, x, h S) S
	Add(a, b S) S
	// Site is where h can be recorded and edited.
	Site(kind SiteKind, h S) S
}

// Wire takes the stream through a block. It alone knows what reads and writes what.
func Wire[S any](b Block, s Steps[S], x S) S {
	sites, memories := map[SiteKind]S{}, b.Located()
	at := func(kind SiteKind, h S) {
		sites[kind] = h
		for _, replacing := range []bool{false, true} { // So a replacement covers all that was added.
			for _, m := range memories[1:] {
				switch {
				case m.Writes != kind || m.Replaces != replacing:
				case replacing:
					sites[kind] = s.Replace(m, sites[m.Reads], sites[kind])
				default:
					sites[kind] = s.Add(sites[kind], s.Memory(m, sites[m.Reads]))
				}
			}
		}
		sites[kind] = s.Site(kind, sites[kind])
	}
	normed := func(n Norm, kind SiteKind) S {
		if n.Idle() {
			return sites[kind]
		}
		return s.Norm(n, kind, sites[kind])
	}

	at(Input, x)
	at(RawAttention, s.Attention(normed(b.AttentionNorm, Input)))
	at(AttentionOutput, normed(b.AttentionOutputNorm, RawAttention))
	at(Middle, s.Add(sites[Input], sites[AttentionOutput]))
	if b.Parallel {
		at(FFNInput, normed(b.FFNNorm, Input))
	} else {
		at(FFNInput, normed(b.FFNNorm, Middle))
	}
	at(RawFFN, s.Memory(memories[0], sites[FFNInput]))
	at(FFNOutput, normed(b.FFNOutputNorm, RawFFN))
	at(Residual, s.Add(sites[Middle], sites[FFNOutput]))
	return sites[Residual]
}

// Plain reports whether the heads and slots write straight to the stream, and nothing there reads them.
func (b Block) Plain() bool {
	return b.AttentionOutputNorm.Idle() && b.FFNOutputNorm.Idle() &&
		!slices.ContainsFunc(b.Memories, func(m Memory) bool { return m.Reads != FFNInput || m.Replaces })
}

// NormAfter returns the norm between a site and the stream. In most models it is idle.
func (b Block) NormAfter(kind SiteKind) Norm {
	switch kind {
	case RawAttention:
		return b.AttentionOutputNorm
	case RawFFN:
		return b.FFNOutputNorm
	}
	return Norm{OnlyScales: true}
}

// A Located is a memory with its index in its block, and the number of its first slot.
type Located struct {
	Memory
	Index, First int
}

// Located lists the block's memories.
func (b Block) Located() []Located {
	all := make([]Located, len(b.Memories))
	first := 0
	for i, m := range b.Memories {
		all[i] = Located{m, i, first}
		first += m.Slots()
	}
	return all
}

// Locate returns the memory that holds a slot, which must exist, and the slot's index in it.
func (b Block) Locate(slot int) (m Located, index int) {
	m.Memory = b.Memories[0]
	for slot >= m.First+m.Slots() {
		m = Located{b.Memories[m.Index+1], m.Index + 1, m.First + m.Slots()}
	}
	return m, slot - m.First
}

// Direction is what a slot adds to the stream when it fires, up to a positive factor.
func (b Block) Direction(slot int) []float32 {
	m, index := b.Locate(slot)
	return b.NormAfter(m.Writes).Linear(m.Values.Row(index))
}

// Slots is the number of slots in all the block's memories.
func (b Block) Slots() (count int) {
	for _, memory := range b.Memories {
		count += memory.Slots()
	}
	return count
}

func (c Config) block(spec AttentionSpec, memories ...Memory) Block {
	n, onInput, onOutput := c.norm(), c.norm(), c.norm()
	onInput.OnlyScales = c.NoInputNorms
	onOutput.OnlyScales = !c.OutputNorms
	onOutput.Scale = c.WriteScale
	return Block{
		Mixer:    Mixer{AttentionSpec: spec, QueryNorm: n, KeyNorm: n, HeadNorm: Norm{RMS: true, Epsilon: n.Epsilon}},
		Parallel: c.Parallel, Memories: memories,
		AttentionNorm: onInput, FFNNorm: onInput, AttentionOutputNorm: onOutput, FFNOutputNorm: onOutput,
	}
}

// Fields lists the tensors of a block.
func (b *Block) Fields(c Config) []Field {
	all := slices.Concat(
		b.AttentionNorm.fields("attention_norm", c.Width),
		b.fields(c),
		b.FFNNorm.fields("ffn_norm", c.Width),
		b.normFields(c))
	all = append(all, b.AttentionOutputNorm.fields("attention_output_norm", c.Width)...)
	all = append(all, b.FFNOutputNorm.fields("ffn_output_norm", c.Width)...)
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
	return append(all, b.Twin.fields(c)...)
}

func (b Block) check(c Config) error {
	if b.Twin != (Twin{}) {
		return errors.New("only a blend's layers have twins")
	}
	if err := bounds.Check("the number of memories", len(b.Memories), 1, MaxMemories); err != nil {
		return err
	}
	if own := b.Memories[0]; own.Kind != c.FFN || own.Routing != c.Routing || own.Splice != ownFFN {
		return fmt.Errorf("the first memory must be the model's own %s FFN", c.FFN)
	}
	for i, memory := range b.Memories {
		if err := cmp.Or(memory.check(i == 0), memory.checkTrigger(c)); err != nil {
			return err
		}
	}
	return nil
}
