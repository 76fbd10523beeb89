package nn

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
)

// MeanJacobian is [Forward.Block] for a block with no added memories. It also returns the block's mean Jacobian
// [D, D], and its mean output [D]. Both means are over the positions past those that are skipped.
//
// Adding v to the site from, which is [Input] or [Middle], at all those positions adds about v·jacobian to the mean
// output. Each sublayer gives the mean of its own Jacobians, with those of its norms. The mixer's pattern, the
// divisors of a delta layer's heads and each token's choice of experts stay as they are.
func (f *Forward) MeanJacobian(b Block, x *Node, from SiteKind, skipped int) (output, jacobian, mean *Node) {
	g, rows, length := x.Graph(), x.Shape().Dim(0), x.Shape().Dim(1)
	positions := Iota(g, shapes.Make(dtypes.Int32, rows, length, 1), 1)
	counted := ConvertDType(GreaterOrEqual(positions, Scalar(g, dtypes.Int32, skipped)), x.DType())
	f.CosSin = b.Rotary.wholeRows(x, length)
	f.ShowPattern = !b.Recurrent()
	s := &jacobianSteps{Forward: f, block: b, from: from, share: DivScalar(counted, rows*(length-skipped))}
	out := Wire(b, s, differentiated{h: x, jacobian: ZerosLike(s.identity())})
	return out.h, out.jacobian, ReduceSum(Mul(out.h, s.share), 0, 1)
}

// A differentiated is a site, with its mean Jacobian. After the norm before a sublayer, that is still the Jacobian
// of the norm's input, since the divisor and the sublayer's own Jacobian vary together from token to token.
type differentiated struct {
	h, jacobian *Node
	// If h is such a norm's output, these are the norm, its input, its output before the gain, and 1 over its divisor.
	norm               Norm
	input, unit, scale *Node
}

func (x differentiated) normed() bool { return x.input != nil }

type jacobianSteps struct {
	forwardSteps
	from     SiteKind
	share    *Node          // [B, T, 1]; each token's share of a mean
	ffnInput differentiated // is set once the FFN has run
}

func (s *jacobianSteps) identity() *Node {
	return DiagonalWithValue(Scalar(s.share.Graph(), s.share.DType(), 1), s.Width)
}

func (s *jacobianSteps) Site(kind SiteKind, x differentiated) differentiated {
	if kind == s.from {
		x.jacobian = s.identity()
	}
	return x
}

func (s *jacobianSteps) Add(a, b differentiated) differentiated {
	return differentiated{h: Add(a.h, b.h), jacobian: Add(a.jacobian, b.jacobian)}
}

func (s *jacobianSteps) Replace(Located, differentiated, differentiated) differentiated {
	panic("an added memory has no mean Jacobian")
}

func (s *jacobianSteps) Norm(n Norm, site SiteKind, x differentiated) differentiated {
	h := s.Forward.Norm(n, x.h)
	if n.Gain == nil {
		return differentiated{h: h, jacobian: n.scaled(x.jacobian)}
	}
	visible, scale := n.standard(x.h)
	unit := Mul(visible, scale)
	// A sublayer has divided its Jacobian by its output's divisor already, token by token. That leaves what the
	// divisor takes back.
	var takenBack *Node
	switch site {
	case RawAttention: // It mixes tokens, so this is a product of means.
		takenBack = MatMul(x.jacobian, summedOver(Mul(unit, s.share), unit))
	case RawFFN:
		input := s.ffnInput.h
		if s.ffnInput.normed() {
			input = s.ffnInput.input
		}
		alongUnit := ReduceAllSum(Mul(x.h, StopGradient(Mul(unit, Mul(scale, s.share)))))
		takenBack = MatMul(s.ffnInput.jacobian, summedOver(autodiff.Gradient(alongUnit, input)[0], unit))
	default:
		return differentiated{h, x.jacobian, n, x.h, unit, scale}
	}
	if !n.RMS {
		x.jacobian = centred(x.jacobian)
	}
	jacobian := Mul(Sub(x.jacobian, DivScalar(takenBack, s.Width)), s.along(n.Gain, takenBack))
	return differentiated{h: h, jacobian: n.scaled(jacobian)}
}

// shareOf is each token's share of the mean of a sublayer's output, after any norm's divisor.
func (s *jacobianSteps) shareOf(site SiteKind, output *Node) *Node {
	n := s.block.NormAfter(site)
	if n.Gain == nil {
		return s.share
	}
	_, scale := n.standard(output)
	return StopGradient(Mul(s.share, scale))
}

func (s *jacobianSteps) Attention(x differentiated) differentiated {
	if s.block.Recurrent() {
		return s.recurrence(x)
	}
	seen := map[SiteKind]*Node{}
	s.Visit = func(kind SiteKind, h *Node, _ int) *Node {
		seen[kind] = h
		return h
	}
	output := s.forwardSteps.Attention(x.h)
	share := s.shareOf(RawAttention, output)

	var all []terms
	counts := BroadcastToShape(share, seen[Heads].Shape()) // how much each entry of the heads counts, before any gate
	if qkv := s.block.QKV; s.GatedAttention {
		gates := read{matrix: s.gateColumns(s.node(qkv.Weight)), product: s.gateColumns(s.Linear(qkv, x.h))}
		if qkv.Bias != nil {
			gates.bias = s.gateColumns(s.node(qkv.Bias))
		}
		opened := Sigmoid(gates.product)
		gates.weights = Mul(Mul(seen[Heads], OneMinus(opened)), share)
		all = append(all, s.termsOf(x, gates))
		counts = Mul(counts, opened)
	}

	// A position's values count for each head as much as the head attends to it, if it is changed at all.
	received := Einsum("bths,bthe->bhse", apart(seen[Pattern], s.Heads), apart(counts, s.Heads))
	weights := Mul(sideBySide(Transpose(received, 1, 2)), Sign(s.share))

	values := read{
		matrix:  s.valueColumns(s.block.QKV.Weight),
		bias:    s.valueColumns(s.block.QKV.Bias),
		product: ReshapeWithShape(s.forEachHead(seen[Values]), weights.Shape()),
		weights: weights,
	}
	jacobian := s.throughNorm(x, append(all, s.termsOf(x, values))...)
	return differentiated{h: output, jacobian: s.onward(x, jacobian, s.block.Mix.Weight)}
}

// recurrence is for a delta layer. An entry of its heads depends on one channel of the values, and on its own gate.
func (s *jacobianSteps) recurrence(x differentiated) differentiated {
	m := s.block.Mixer
	p := s.recur(m, x.h)
	output := s.Linear(m.Mix, s.deltaHeads(p))
	mean := ReduceAllSum(Mul(Mul(p.mixed, silu(p.gate)), StopGradient(Mul(p.gains, s.shareOf(RawAttention, output)))))
	gradients := autodiff.Gradient(mean, p.projected, p.gate)
	values := read{
		matrix:  m.Delta.valuesOf(s.node(m.QKV.Weight)),
		product: m.Delta.valuesOf(p.projected),
		weights: Mul(m.Delta.valuesOf(gradients[0]), Sign(s.share)),
	}
	gates := read{matrix: s.node(m.Gate.Weight), product: p.gate, weights: gradients[1]}
	jacobian := s.throughNorm(x, s.termsOf(x, values), s.termsOf(x, gates))
	return differentiated{h: output, jacobian: s.onward(x, jacobian, m.Mix.Weight)}
}

// valueColumns returns the part of QKV's weight or bias that gives each head's values, or nil for no tensor.
func (s *jacobianSteps) valueColumns(t *Tensor) *Node {
	if t == nil {
		return nil
	}
	from, to := s.ValueColumns()
	return s.forEachHead(SliceAxis(s.node(t), -1, AxisRange(from, to)))
}

// forEachHead repeats values [..., G·E] for the heads that share them, as [n, H·E].
func (s *jacobianSteps) forEachHead(values *Node) *Node {
	values = Reshape(values, -1, s.KVHeads(), 1, s.HeadWidth())
	values = BroadcastToDims(values, values.Shape().Dim(0), s.KVHeads(), s.Heads/s.KVHeads(), s.HeadWidth())
	return Reshape(values, -1, s.Heads*s.HeadWidth())
}

func (s *jacobianSteps) Memory(m Located, x differentiated) differentiated {
	var products []*Node
	s.ffnInput = x
	s.Product = func(product *Node) *Node {
		products = append(products, product)
		return product
	}
	slots := s.Activate(m.Store, x.h, 0)
	s.Product = nil
	output := s.Linear(Linear{m.Values, m.Bias}, slots)
	share := s.shareOf(RawFFN, output)
	if m.Kind == Yat {
		return differentiated{h: output, jacobian: s.onward(x, s.yatJacobian(m.Store, x, slots, share), m.Values)}
	}

	// Any other kind of slot depends on its own entry of one product or two.
	reads := []read{{matrix: s.node(m.Keys), bias: s.node(m.KeyBias)}}
	if m.Gates != nil {
		reads = append([]read{{matrix: s.node(m.Gates)}}, reads...)
	}
	var all []terms
	for i, weights := range autodiff.Gradient(ReduceAllSum(Mul(slots, share)), products[:len(reads)]...) {
		reads[i].product = products[i]
		reads[i].weights = weights
		all = append(all, s.termsOf(x, reads[i]))
	}
	if m.Routing.Routed() {
		all = append(all, s.routerTerms(m.Store, x, products[len(reads)], Mul(slots, share)))
	}
	return differentiated{h: output, jacobian: s.onward(x, s.throughNorm(x, all...), m.Values)}
}

// yatJacobian has two parts, as the kernel depends on the input's product with the key, and on its length.
func (s *jacobianSteps) yatJacobian(m Store, x differentiated, slots, share *Node) *Node {
	b := Softplus(s.node(m.Offset))
	score, distance := kernelParts(x.h, s.Inputs[m.Keys], b, Softplus(s.node(m.Epsilon)))
	each := Div(MulScalar(share, 2), distance)
	lengthening := x.h
	if x.normed() {
		gained := Mul(x.h, s.along(x.norm.Gain, x.h))
		lengthening = Mul(Sub(gained, Mul(x.unit, ReduceAndKeep(Mul(x.unit, gained), ReduceMean, -1))), x.scale)
	}
	keys := read{matrix: s.node(m.Keys), product: Sub(score, b), weights: Mul(Add(score, slots), each)}
	return Sub(s.throughNorm(x, s.termsOf(x, keys)), summedOver(lengthening, Mul(slots, each)))
}

// A read is a product [B, T, K] of a sublayer's input with a matrix, plus any bias. Weights says how much each
// entry of it counts.
type read struct{ matrix, bias, product, weights *Node }

// terms make up the Jacobian [D, K] of some weighted entries, summed over tokens. Frozen is that sum with the norm's
// divisor held still, before the gain. Along [B, T, K] is how the entries change as each token's input is lengthened.
type terms struct{ frozen, along *Node }

func (s *jacobianSteps) termsOf(x differentiated, r read) terms {
	weights := s.divided(x, r.weights)
	return terms{Mul(r.matrix, InsertAxes(ReduceSum(weights, 0, 1), 0)), Mul(weights, s.unbiased(x, r))}
}

// routerTerms covers the weights of the chosen experts. Those are a softmax, so a slot grows with its own expert's
// score, and shrinks with each expert's score by that expert's share.
func (s *jacobianSteps) routerTerms(m Store, x differentiated, scores, weightedSlots *Node) terms {
	shares := Softmax(scores, -1)
	if !m.Routing.OverAll {
		shares = s.expertWeights(m.Routing, scores)
	}
	router, weights := s.node(m.Router), s.divided(x, weightedSlots)
	scores = s.unbiased(x, read{matrix: router, product: scores})
	own := Mul(s.forEachSlot(m, router), InsertAxes(ReduceSum(weights, 0, 1), 0))
	lead := Sub(scores, ReduceAndKeep(Mul(shares, scores), ReduceSum, -1))
	return terms{Sub(own, MatMul(router, summedOver(shares, weights))), Mul(weights, s.forEachSlot(m, lead))}
}

// divided returns weights over each token's divisor.
func (s *jacobianSteps) divided(x differentiated, weights *Node) *Node {
	if !x.normed() {
		return weights
	}
	return Mul(weights, x.scale)
}

// unbiased returns a product without its own bias, and without what the norm's bias adds to it.
func (s *jacobianSteps) unbiased(x differentiated, r read) *Node {
	product := r.product
	if x.norm.Bias != nil {
		product = Sub(product, ops.Product(s.along(x.norm.Bias, product), r.matrix))
	}
	if r.bias != nil {
		product = Sub(product, Reshape(r.bias, 1, 1, -1))
	}
	return product
}

// throughNorm sums some terms into a Jacobian [D, K] with respect to the norm's input. The divisor takes back one outer
// product for each token.
func (s *jacobianSteps) throughNorm(x differentiated, all ...terms) *Node {
	var sum terms
	for _, t := range all {
		sum = terms{ops.Sum(sum.frozen, t.frozen), ops.Sum(sum.along, t.along)}
	}
	if !x.normed() {
		return sum.frozen
	}
	gained := Mul(sum.frozen, InsertAxes(s.node(x.norm.Gain), -1))
	return Sub(gained, DivScalar(summedOver(x.unit, sum.along), s.Width))
}

// onward takes a sublayer's Jacobian from its norm's input on through its output matrix, and back to the start.
func (s *jacobianSteps) onward(x differentiated, jacobian *Node, matrix *Tensor) *Node {
	if x.normed() && !x.norm.RMS {
		jacobian = Sub(jacobian, ReduceAndKeep(jacobian, ReduceMean, 0))
	}
	return MatMul(x.jacobian, s.Inputs[matrix].Affine(jacobian, nil))
}

// summedOver is the sum over tokens of the outer products of a [B, T, D] and b [B, T, K].
func summedOver(a, b *Node) *Node {
	return MatMul(Transpose(Reshape(a, -1, a.Shape().Dim(-1)), 0, 1), Reshape(b, -1, b.Shape().Dim(-1)))
}
