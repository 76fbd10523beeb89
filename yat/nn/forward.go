package nn

import (
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
)

// Forward builds the graph of a forward pass.
type Forward struct {
	Config
	// Nodes stands an input of the graph in for each tensor, so that one compiled
	// program serves every layer and every edit of a model; see [Bind].
	Nodes map[*Tensor]*Node
	// Visit sees each site as [B, T, width], and returns what the pass goes on with.
	// Slots come memory by memory, and first is the number of the memory's first slot.
	Visit func(kind SiteKind, h *Node, first int) *Node
	// Product, if set, does the same for the result of each [Forward.Linear].
	Product func(*Node) *Node
	// Frozen leaves the output as it is, but takes gradients through a copy of the
	// model that is linear at this input. They are then called relevance.
	Frozen bool
	// Turns is the [Rotary.Turns] of each position, [B or 1, T, rotary width].
	Turns *Node
	Sight
}

// Model returns the logits [B, T, V] of int32 tokens [B, T]. Each site but the
// pattern passes through visit.
func (f *Forward) Model(w *Weights, tokens *Node, visit func(Site, *Node) *Node) *Node {
	x := f.embed(w, tokens)
	for layer, block := range w.Blocks {
		f.Visit = func(kind SiteKind, h *Node, _ int) *Node { return visit(kind.At(layer), h) }
		x = f.Block(block, x)
	}
	return f.Logits(w.FinalNorm, w.Unembedding, x)
}

// Block is one layer. It takes the stream x [B, T, D], and adds to it.
func (f *Forward) Block(b Block, x *Node) *Node {
	x = f.Visit(Input, x, 0)
	attended := f.attention(b, f.Norm(b.AttentionNorm, x))
	x = f.queried(x)
	middle := f.Visit(Middle, Add(x, attended), 0)
	if !f.Parallel {
		x = middle
	}
	return f.rebuilt(b, Residual, Add(middle, f.ffn(b, f.Norm(b.FFNNorm, x))))
}

func (f *Forward) attention(b Block, x *Node) *Node {
	q, k, v := f.byHead(f.Linear(b.QKV, x)) // [B, T, H or G, E]
	if f.HeadNorms {
		q, k = f.Norm(b.QueryNorm, q), f.Norm(b.KeyNorm, k)
	}
	q, k, v = f.visitHeads(Queries, f.turned(q)), f.visitHeads(Keys, f.turned(k)), f.visitHeads(Values, v)
	heads := f.Visit(Heads, sideBySide(f.attend(f.queried(q), k, v)), 0) // [B, T, H·E]
	return f.Visit(AttentionOutput, f.Linear(b.Mix, heads), 0)
}

func (f *Forward) ffn(b Block, x *Node) (output *Node) {
	x = f.Visit(FFNInput, x, 0)
	for first, memory := range b.Reading(FFNInput) {
		slots := f.Visit(Slots, f.Activate(memory.Store, x, first), first) // [B, T, U]
		output = ops.Sum(output, f.Linear(Linear{memory.Values, memory.Bias}, slots))
	}
	return f.rebuilt(b, FFNOutput, output)
}

// rebuilt passes h through any autoencoders that read its site, and visits it.
func (f *Forward) rebuilt(b Block, site SiteKind, h *Node) *Node {
	for first, memory := range b.Reading(site) {
		x, restore := f.standardised(memory, h)
		latents := f.Activate(memory.Store, x, first)
		rebuilt := restore(f.Linear(Linear{memory.Values, memory.Bias}, f.Visit(Slots, latents, first)))
		if memory.Decoder != nil {
			rebuilt = Add(h, Sub(rebuilt, restore(f.Linear(Linear{memory.Decoder, memory.Bias}, latents))))
		}
		h = rebuilt
	}
	return f.Visit(site, h, 0)
}

// Logits reads the stream [..., D] out as a score for each token, [..., V].
func (f *Forward) Logits(final Norm, unembedding *Tensor, x *Node) *Node {
	return DotGeneral(f.Norm(final, x), []int{x.Rank() - 1}, nil, f.Nodes[unembedding], []int{1}, nil)
}

// Linear applies l to the last axis of x.
func (f *Forward) Linear(l Linear, x *Node) *Node {
	y := ops.Affine(x, f.Nodes[l.Weight], f.Nodes[l.Bias])
	if f.Product != nil {
		return f.Product(y)
	}
	return y
}

// freeze marks a factor that is a constant in the model's linear copy.
func (f *Forward) freeze(x *Node) *Node {
	if f.Frozen {
		return StopGradient(x)
	}
	return x
}

// along lays a vector along the last axis of x.
func (f *Forward) along(vector *Tensor, x *Node) *Node {
	return ExpandLeftToRank(f.Nodes[vector], x.Rank())
}

func (f *Forward) plus(x *Node, bias *Tensor) *Node {
	if bias == nil {
		return x
	}
	return Add(x, f.along(bias, x))
}
