package engine

import (
	"maps"
	"slices"

	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// A siteSet has a bit for each of [nn.SiteKinds].
type siteSet uint16

func setOf(kind nn.SiteKind) siteSet { return 1 << kind.Order() }

func (s siteSet) has(kind nn.SiteKind) bool { return s&setOf(kind) != 0 }

func (s siteSet) kinds() []nn.SiteKind {
	all := nn.SiteKinds()
	return slices.DeleteFunc(all[:], func(kind nn.SiteKind) bool { return !s.has(kind) })
}

func sitesIn(layer int, sites []nn.Site) (set siteSet) {
	for _, site := range sites {
		if site.Layer == layer {
			set |= setOf(site.Kind)
		}
	}
	return set
}

// A layerProgram is one layer with its edits. Weights are inputs, so it serves every layer.
//
// Its inputs are the weights, a scale and a shift for each edited site, the
// positions and their cosines and sines, each row's last index, any past or
// cache, and the stream. Its outputs are the stream, the tapped sites, and any taped products.
type layerProgram struct {
	nn.Layout
	edited, tapped siteSet
	tapLast        bool // taps give only each row's last position
	narrow         bool // after the keys and values, only that position is computed
	past, cached   bool
	taped          bool // the matrix products are kept for a backward pass
}

// A builtLayer is a layer's graph.
type builtLayer struct {
	input, output, last *Node
	sites               map[nn.SiteKind]map[int]*Node // by first slot
	products, cache     []*Node
}

// site returns a site memory by memory.
func (l *builtLayer) site(kind nn.SiteKind) (parts []*Node) {
	for _, first := range slices.Sorted(maps.Keys(l.sites[kind])) {
		parts = append(parts, l.sites[kind][first])
	}
	return parts
}

func (p layerProgram) Build(inputs []*Node) []*Node {
	l, _ := p.forward(inputs, inputs[len(inputs)-1], nil)
	outputs := []*Node{l.output}
	for _, kind := range p.tapped.kinds() {
		h := Concatenate(l.site(kind), -1)
		if p.tapLast {
			h = ops.PickInRows(h, l.last)
		}
		outputs = append(outputs, h)
	}
	return append(outputs, l.products...)
}

// forward builds the layer, on a stream or, as the first half of a backward program, on the next input.
func (p layerProgram) forward(inputs []*Node, x *Node, back *backwardProgram) (*builtLayer, queue) {
	block, f, rest := p.Bind(inputs)
	in, l := queue(rest), &builtLayer{sites: map[nn.SiteKind]map[int]*Node{}}
	edits := map[nn.SiteKind][2]*Node{}
	for _, kind := range p.edited.kinds() {
		edits[kind] = [2]*Node{in.next(), in.next()}
	}
	f.Visit = func(kind nn.SiteKind, h *Node, first int) *Node {
		if edit, ok := edits[kind]; ok {
			part := AxisRange(first, first+h.Shape().Dim(-1))
			h = Add(Mul(h, SliceAxis(edit[0], -1, part)), SliceAxis(edit[1], -1, part))
		}
		if p.tapped.has(kind) { // A node of its own, so that its gradient counts no other use of h.
			h = IdentityWithCustomGradient(h, func(_, gradient *Node) *Node { return gradient })
		}
		if l.sites[kind] == nil {
			l.sites[kind] = map[int]*Node{}
		}
		l.sites[kind][first] = h
		return h
	}
	f.Frozen, f.ShowPattern, f.Positions = back != nil && back.frozen, (p.edited | p.tapped).has(nn.Pattern), in.next()
	if p.Spec.Rotary.Width > 0 {
		f.CosSin = in.next()
	}
	if l.last = in.next(); p.narrow {
		f.Last = l.last
	}
	f.Recall, f.ForwardOnly = p.recall(&in, l), back == nil
	switch {
	case p.taped && back != nil:
		f.Known = in.next
	case p.taped:
		f.Product = func(product *Node) *Node { l.products = append(l.products, product); return product }
	}
	if l.input = x; back != nil {
		l.input = in.next()
	}
	l.output = f.Block(block, l.input)
	return l, in
}

// recall puts the past before a layer's own keys and values. A cache takes them in, at the place that follows it.
func (p layerProgram) recall(in *queue, l *builtLayer) func(ops.KV) []ops.KV {
	switch {
	case p.past:
		past := in.kv()
		return func(own ops.KV) []ops.KV { return []ops.KV{past, own} }
	case !p.cached:
		return nil
	}
	cache, place := in.kv(), in.next()
	return func(own ops.KV) []ops.KV {
		at := []*Node{ZerosLike(place), ZerosLike(place), place, ZerosLike(place)}
		cache.Keys, cache.Values = DynamicUpdateSlice(cache.Keys, own.Keys, at), DynamicUpdateSlice(cache.Values, own.Values, at)
		l.cache = []*Node{cache.Keys, cache.Values}
		return []ops.KV{cache}
	}
}

// A backwardProgram runs a layer again, and takes a gradient at one of its sites,
// which is its last input, back to the tapped sites and then to the layer's input.
// Any taped products follow the stream, and are not computed again.
type backwardProgram struct {
	layerProgram
	from           nn.SiteKind
	frozen, onward bool
}

func (p backwardProgram) Build(inputs []*Node) (outputs []*Node) {
	l, in := p.forward(inputs, nil, &p)
	var wanted []*Node
	for _, kind := range p.tapped.kinds() {
		wanted = append(wanted, l.site(kind)...)
	}
	if p.onward {
		wanted = append(wanted, l.input)
	}
	gradients := autodiff.Gradient(ReduceAllSum(Mul(Concatenate(l.site(p.from), -1), in.next())), wanted...)
	for _, kind := range p.tapped.kinds() {
		count := len(l.sites[kind])
		outputs, gradients = append(outputs, Concatenate(gradients[:count], -1)), gradients[count:]
	}
	return append(outputs, gradients...)
}

// layerCall begins the call of a layer: its weights, and its edits.
func (b *batch) layerCall(layer int, narrow bool, tapped siteSet, u use) (layerProgram, *call) {
	p := layerProgram{narrow: narrow, past: b.past > 0, cached: b.cached, tapped: tapped}
	for _, row := range b.rows {
		for _, edit := range row.Edits {
			if edit.Site.Layer == layer {
				p.edited |= setOf(edit.Site.Kind)
			}
		}
	}
	block, c := &b.Blocks[layer], &call{runtime: b.Runtime}
	if seen := p.edited | tapped; !seen.has(nn.Slots) && !seen.has(nn.Preactivation) && !b.tape.holds(layer) {
		block = &b.Padded()[layer]
	}
	p.Layout = block.Layout(b.Config)
	c.blockWeights(block, b.Config, u)
	for _, kind := range p.edited.kinds() {
		c.own(b.packEdits(kind.At(layer), narrow && kind.Order() >= nn.Pattern.Order())...)
	}
	return p, c
}
