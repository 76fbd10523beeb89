package yat

import (
	"errors"
	"fmt"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/layers/activation"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
)

// A Kind says how a memory compares its input x with its keys.
type Kind string

// The kinds of memory. With s = x·Keys + KeyBias:
const (
	Yat      Kind = "yat"      // [Kernel] of x and each key
	ReLU     Kind = "relu"     // max(s, 0)
	GELU     Kind = "gelu"     // GPT-2's tanh form of GELU(s)
	SwiGLU   Kind = "swiglu"   // SiLU(x·Gates) ⊙ s
	Sparse   Kind = "topk"     // TopK: max(s, 0) for the K largest of s, else 0
	JumpReLU Kind = "jumprelu" // max(s, 0) where s exceeds Threshold, else 0
)

// FFNKinds lists the kinds that a transformer can be trained with.
func FFNKinds() []Kind { return []Kind{Yat, ReLU, GELU, SwiGLU} }

func (k Kind) parameters(width, slots int) int {
	count := 0
	for _, w := range (&Memory{Kind: k}).weights(width, slots) {
		count += vec.Size(w.shape)
	}
	return count
}

// A Memory is a set of slots, each a key and a value. Its output is
// Activate(x)·Values + Bias, and only Activate differs between kinds.
//
// Memories that read a layer's [FFNInput] add up to its [FFNOutput]. One that
// reads the [FFNOutput] or the [Residual] is an autoencoder, and its output
// takes the place of what it read.
type Memory struct {
	Kind  Kind     `json:"kind"`
	Reads SiteKind `json:"reads"`
	// K is how many slots of a Sparse memory fire at once.
	K int `json:"k,omitempty"`
	// Written marks slots that were added to a trained model.
	Written bool `json:"written,omitempty"`

	Keys   *Tensor `json:"-"` // [D, U], a key in each column
	Values *Tensor `json:"-"` // [U, D], a value in each row

	KeyBias *Tensor `json:"-"` // [U]; not for Yat
	Bias    *Tensor `json:"-"` // [D]; not for Yat
	// Offset and Epsilon are the Yat kernel's b and ε before the softplus; see [Unsoftplus].
	Offset    *Tensor `json:"-"` // scalar
	Epsilon   *Tensor `json:"-"` // scalar
	Gates     *Tensor `json:"-"` // [D, U]; SwiGLU's second key
	Threshold *Tensor `json:"-"` // [U]; JumpReLU only

	// Decoder is an autoencoder's Values as they were trained. If it is set, the
	// error of rebuilding with it is added back, so the model computes what it
	// did without the autoencoder until Values or the slots are edited.
	Decoder *Tensor `json:"-"` // [U, D]
}

// Slots is the number of slots.
func (m Memory) Slots() int { return m.Values.Rows() }

// Autoencoder reports whether m rebuilds a site, rather than adding to the FFN.
func (m Memory) Autoencoder() bool { return m.Reads != FFNInput }

func (m *Memory) weights(width, slots int) []weight {
	all := []weight{{"keys", &m.Keys, []int{width, slots}}, {"values", &m.Values, []int{slots, width}}}
	if m.Kind == Yat {
		all = append(all, weight{"offset", &m.Offset, nil}, weight{"epsilon", &m.Epsilon, nil})
	} else {
		all = append(all, weight{"key_bias", &m.KeyBias, []int{slots}}, weight{"bias", &m.Bias, []int{width}})
	}
	if m.Kind == SwiGLU {
		all = append(all, weight{"gates", &m.Gates, []int{width, slots}})
	}
	if m.Kind == JumpReLU {
		all = append(all, weight{"threshold", &m.Threshold, []int{slots}})
	}
	if m.Decoder != nil {
		all = append(all, weight{"decoder", &m.Decoder, []int{slots, width}})
	}
	return all
}

func (m Memory) validate() error {
	switch {
	case !slices.Contains(append(FFNKinds(), Sparse, JumpReLU), m.Kind):
		return fmt.Errorf("unknown kind of memory %q", m.Kind)
	case !slices.Contains([]SiteKind{FFNInput, FFNOutput, Residual}, m.Reads):
		return fmt.Errorf("a memory can't read the site %q; use %s, %s or %s", m.Reads, FFNInput, FFNOutput, Residual)
	case m.Values == nil || len(m.Values.shape) != 2:
		return errors.New("a memory's values must be a matrix")
	case m.Decoder != nil && !m.Autoencoder():
		return errors.New("only an autoencoder has a decoder")
	case m.Kind == Sparse:
		if err := checkRange("k", m.K, 1, m.Slots()); err != nil {
			return err
		}
	}
	return checkRange("the number of slots", m.Slots(), 1, MaxSlots)
}

// activate returns how strongly x [..., D] fires each slot, [..., U].
func (f *forward) activate(m Memory, x *Node) *Node {
	if m.Kind == Yat {
		return Kernel(x, f.nodes[m.Keys], Softplus(f.nodes[m.Offset]), Softplus(f.nodes[m.Epsilon]))
	}
	score := f.linear(Linear{m.Keys, m.KeyBias}, x)
	switch m.Kind {
	case GELU:
		return ops.GELU(score)
	case SwiGLU:
		return Mul(activation.Swish(f.linear(Linear{Weight: m.Gates}, x)), score)
	case Sparse:
		return Where(ops.Largest(score, m.K), activation.Relu(score), ZerosLike(score))
	case JumpReLU:
		threshold := ExpandLeftToRank(f.nodes[m.Threshold], score.Rank())
		return Where(GreaterThan(score, threshold), activation.Relu(score), ZerosLike(score))
	default:
		return activation.Relu(score)
	}
}
