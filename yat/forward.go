package yat

import (
	"iter"

	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"

	"github.com/yatbox/yatbox/internal/ops"
)

// forward builds the graph of a forward pass. Training and analysis share it,
// and differ only in the two functions that they give it.
type forward struct {
	Config
	// nodes stands an input of the graph in for each tensor, so that one
	// compiled program serves every layer and every edit of a model.
	nodes map[*Tensor]*Node
	// visit sees each site and returns what the pass goes on with. Slots come
	// memory by memory, and first is the number of the memory's first slot.
	visit func(kind SiteKind, h *Node, first int) *Node
	// attend takes the stream [B, T, D] and its queries, keys and values, each
	// [B, T, H, D/H]. It returns the stream and the heads, perhaps at fewer positions.
	attend func(x, q, k, v *Node) (stream, heads *Node)
}

// block is one pre-LayerNorm transformer layer.
func (f *forward) block(b Block, x *Node) *Node {
	x = f.visit(Input, x, 0) // [B, T, D]

	qkv := Split(f.linear(b.QKV, f.norm(b.AttentionNorm, x)), -1, 3)
	x, heads := f.attend(x, f.byHead(qkv[0]), f.byHead(qkv[1]), f.byHead(qkv[2]))
	heads = f.visit(Heads, ReshapeWithShape(heads, x.Shape()), 0)
	x = Add(x, f.visit(AttentionOutput, f.linear(b.Mix, heads), 0))

	input := f.visit(FFNInput, f.norm(b.FFNNorm, x), 0)
	var output *Node
	for first, memory := range b.Reading(FFNInput) {
		slots := f.visit(Slots, f.activate(memory, input), first) // [B, T, U]
		output = ops.Sum(output, f.linear(Linear{memory.Values, memory.Bias}, slots))
	}
	x = Add(x, f.rebuilt(b, FFNOutput, output))
	return f.rebuilt(b, Residual, x)
}

// rebuilt passes h through any autoencoders that read its site, and visits it.
func (f *forward) rebuilt(b Block, site SiteKind, h *Node) *Node {
	for first, memory := range b.Reading(site) {
		latents := f.activate(memory, h)
		rebuilt := f.linear(Linear{memory.Values, memory.Bias}, f.visit(Slots, latents, first))
		if memory.Decoder != nil {
			rebuilt = Add(h, Sub(rebuilt, f.linear(Linear{memory.Decoder, memory.Bias}, latents)))
		}
		h = rebuilt
	}
	return f.visit(site, h, 0)
}

// Reading yields the memories that read a site, each with the number of its first slot.
func (b Block) Reading(site SiteKind) iter.Seq2[int, Memory] {
	return func(yield func(int, Memory) bool) {
		first := 0
		for _, memory := range b.Memories {
			if memory.Reads == site && !yield(first, memory) {
				return
			}
			first += memory.Slots()
		}
	}
}

// logits reads the stream [..., D] out as a score for each token, [..., V].
func (f *forward) logits(w Weights, x *Node) *Node {
	return DotGeneral(f.norm(w.FinalNorm, x), []int{x.Rank() - 1}, nil, f.nodes[w.Unembedding], []int{1}, nil)
}

func (f *forward) norm(n Norm, x *Node) *Node {
	return nn.LayerNorm(x, []int{x.Rank() - 1}, f.NormEpsilon, f.nodes[n.Gain], f.nodes[n.Bias], nil)
}

func (f *forward) linear(l Linear, x *Node) *Node {
	return ops.Affine(x, f.nodes[l.Weight], f.nodes[l.Bias])
}

func (f *forward) byHead(x *Node) *Node {
	return Reshape(x, x.Shape().Dim(0), x.Shape().Dim(1), f.Heads, f.Width/f.Heads)
}

// Graph builds the whole model into a GoMLX graph, as training does, and returns
// the logits [B, T, V] of int32 tokens [B, T]. The parameters stand in for
// [Model.Parameters], in order. Each site passes through visit, which may be nil.
// As a graph-building function it panics on shapes that don't fit.
func (m *Model) Graph(parameters []*Node, tokens *Node, visit func(Site, *Node) *Node) *Node {
	f := &forward{Config: m.config, nodes: map[*Tensor]*Node{}}
	for i, parameter := range m.Parameters() {
		f.nodes[parameter.Tensor] = parameters[i]
	}
	f.attend = func(x, q, k, v *Node) (*Node, *Node) { return x, ops.CausalAttention(q, k, v) }

	positions := Slice(f.nodes[m.weights.Positions], AxisRange(0, tokens.Shape().Dim(1)))
	x := Add(Gather(f.nodes[m.weights.Tokens], InsertAxes(tokens, -1)), InsertAxes(positions, 0))
	for layer, block := range m.weights.Blocks {
		f.visit = func(kind SiteKind, h *Node, _ int) *Node {
			if visit == nil {
				return h
			}
			return visit(kind.At(layer), h)
		}
		x = f.block(block, x)
	}
	return f.logits(m.weights, x)
}
