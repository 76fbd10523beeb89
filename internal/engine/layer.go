package engine

import (
	"maps"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// An embedProgram gives the stream that enters layer 0. Its inputs are the table of tokens, any table of positions,
// each row's first position, and the tokens.
type embedProgram struct{ nn.Config }

func (p embedProgram) Build(in *ops.Inputs) []*Node {
	embed := p.bind(in)
	first, tokens := in.Next(), in.Next()
	return []*Node{embed(tokens, positionsFrom(first, tokens))}
}

func (p embedProgram) bind(in *ops.Inputs) func(tokens, positions *Node) *Node {
	var tokenTable, positionTable *nn.Tensor
	fields := []nn.Field{{Tensor: &tokenTable}}
	if p.Rotary == (nn.Rotary{}) {
		fields = append(fields, nn.Field{Tensor: &positionTable})
	}
	f := nn.Forward{Config: p.Config, Inputs: nn.Bind(fields, in)}
	return func(tokens, positions *Node) *Node { return f.Embed(tokenTable, positionTable, tokens, positions) }
}

func (m Model) addEmbeddings(c *call) {
	c.tensors(m.Tokens)
	if m.Positions != nil {
		c.tensors(m.Positions)
	}
}

// positionsFrom returns the positions [B or 1, T] of x [B, T, ...], given each row's first, [B or 1, 1].
func positionsFrom(first, x *Node) *Node {
	return Add(first, Iota(x.Graph(), shapes.Make(dtypes.Int32, 1, x.Shape().Dim(1)), 1))
}

// A layerProgram is one layer with its edits. Weights are inputs, so it serves every layer.
//
// Its inputs are the weights, the edits, any state of the mixer, each row's first position and last index, and the
// stream. Its outputs are the stream, the tapped sites, and any taped products.
type layerProgram struct {
	nn.Layout
	edits  ops.List[editLayout]
	tapped ops.List[nn.SiteKind]
	// resumed says that the mixer is given a state.
	resumed bool
	// narrow says that from the pattern on, only each row's last position is computed.
	narrow bool
	// taped says that the matrix products are kept for a backward pass.
	taped bool
	// rough allows attention in bfloat16.
	rough bool
}

// A boundLayer is a layer in a graph, with its weights, its edits and its state.
type boundLayer struct {
	*nn.Forward
	block nn.Block
	sites map[nn.SiteKind]map[int]*Node // the parts of each site, by their first entries
}

func (p layerProgram) bind(in *ops.Inputs) *boundLayer {
	l := &boundLayer{sites: map[nn.SiteKind]map[int]*Node{}}
	l.block, l.Forward = p.Bind(in)
	edits := map[nn.SiteKind]func(*Node, int) *Node{}
	for layout := range p.edits.All() {
		edits[layout.kind] = layout.bind(in)
	}
	if p.resumed {
		l.State = in.Nodes(len(l.block.RunningSites()))
	}
	shows := func(kind nn.SiteKind) bool { return edits[kind] != nil || p.tapped.Has(kind) }
	l.ShowPattern = shows(nn.Pattern)
	l.ShowSlots = shows(nn.Preactivation) || shows(nn.Slots)
	l.Visit = func(kind nn.SiteKind, h *Node, first int) *Node {
		if edit := edits[kind]; edit != nil {
			h = edit(h, first)
		}
		if p.tapped.Has(kind) { // It gets a node of its own, so that its gradient counts no other use of h.
			h = IdentityWithCustomGradient(h, func(_, gradient *Node) *Node { return gradient })
		}
		if l.sites[kind] == nil {
			l.sites[kind] = map[int]*Node{}
		}
		l.sites[kind][first] = h
		return h
	}
	return l
}

// apply takes the stream through the layer.
func (l *boundLayer) apply(x, positions *Node) *Node {
	l.Positions = positions
	l.CosSin = l.block.Rotary.CosSin(positions)
	return l.Block(l.block, x)
}

// parts returns a site memory by memory.
func (l *boundLayer) parts(kind nn.SiteKind) (parts []*Node) {
	for _, first := range slices.Sorted(maps.Keys(l.sites[kind])) {
		parts = append(parts, l.sites[kind][first])
	}
	return parts
}

func (p layerProgram) Build(in *ops.Inputs) []*Node {
	l := p.bind(in)
	first, last, x := in.Next(), in.Next(), in.Next()
	l.ForwardOnly = true
	l.Rough = p.rough
	if p.narrow {
		l.Last = last
	}
	if p.tapped.Has(nn.Summary) {
		l.Lengths = OnePlus(last)
	}
	var products []*Node
	if p.taped {
		l.Product = func(product *Node) *Node {
			products = append(products, product)
			return product
		}
	}
	outputs := []*Node{l.apply(x, positionsFrom(first, x))}
	for kind := range p.tapped.All() {
		outputs = append(outputs, Concatenate(l.parts(kind), -1))
	}
	return append(outputs, products...)
}

// A backwardProgram runs a layer again, and takes a gradient at one of its sites back to the tapped sites and, if it
// goes onward, to the layer's input. After the layer's own inputs it takes that gradient, and then any taped
// products, which it does not compute again.
type backwardProgram struct {
	layerProgram
	from           nn.SiteKind
	frozen, onward bool
}

func (p backwardProgram) Build(in *ops.Inputs) (outputs []*Node) {
	l := p.bind(in)
	first, _, x, seed := in.Next(), in.Next(), in.Next(), in.Next()
	l.Frozen = p.frozen
	if p.taped {
		l.Known = in.Next
	}
	l.apply(x, positionsFrom(first, x))

	var wanted []*Node
	for kind := range p.tapped.All() {
		wanted = append(wanted, l.parts(kind)...)
	}
	if p.onward {
		wanted = append(wanted, x)
	}
	gradients := autodiff.Gradient(ReduceAllSum(Mul(Concatenate(l.parts(p.from), -1), seed)), wanted...)
	for kind := range p.tapped.All() {
		count := len(l.sites[kind])
		outputs = append(outputs, Concatenate(gradients[:count], -1))
		gradients = gradients[count:]
	}
	return append(outputs, gradients...)
}
