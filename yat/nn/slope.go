package nn

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
)

// Slope is [Forward.Block] for a block with no added memories, and its mean slope [D, D]: adding v to the site
// from, [Input] or [Middle], at every position past those skipped adds about v·slope to the mean output there.
// Each sublayer gives the mean of its Jacobians, with its norm's, and attention's pattern stays as it is.
// It also returns that mean output, [D].
func (f *Forward) Slope(b Block, x *Node, from SiteKind, skipped int) (output, slope, mean *Node) {
	g, rows, length := x.Graph(), x.Shape().Dim(0), x.Shape().Dim(1)
	counted := GreaterOrEqual(Iota(g, shapes.Make(dtypes.Int32, rows, length, 1), 1), Scalar(g, dtypes.Int32, skipped))
	f.CosSin, f.ShowPattern = b.Rotary.fromStart(x), true
	s := &slopeSteps{forwardSteps{Forward: f, block: b}, from, DivScalar(ConvertDType(counted, x.DType()), rows*(length-skipped))}
	out := Wire(b, s, sloped{h: x, slope: ZerosLike(s.identity())})
	return out.h, out.slope, ReduceSum(Mul(out.h, s.share), 0, 1)
}

// A sloped is a site, with its mean slope. After a sublayer's norm that is still the slope of the norm's
// input, since the divisor and the sublayer's own slopes vary together from token to token.
type sloped struct {
	h, slope    *Node
	norm        Norm
	unit, scale *Node // the normed input before the gain, and 1 over the divisor
}

type slopeSteps struct {
	forwardSteps
	from  SiteKind
	share *Node // [B, T, 1]; each token's share of a mean
}

func (s *slopeSteps) identity() *Node {
	return DiagonalWithValue(Scalar(s.share.Graph(), s.share.DType(), 1), s.Width)
}

func (s *slopeSteps) Site(kind SiteKind, x sloped) sloped {
	if kind == s.from {
		x.slope = s.identity()
	}
	return x
}

func (s *slopeSteps) Add(a, b sloped) sloped {
	return sloped{h: Add(a.h, b.h), slope: Add(a.slope, b.slope)}
}

func (s *slopeSteps) Replace(Located, sloped, sloped) sloped {
	panic("an added memory has no mean slope")
}

func (s *slopeSteps) Norm(n Norm, site SiteKind, x sloped) sloped {
	normed := sloped{h: s.Forward.Norm(n, x.h), slope: x.slope, norm: n}
	normed.unit, normed.scale = n.standard(x.h)
	normed.unit = Mul(normed.unit, normed.scale)
	if site != RawAttention && site != RawFFN {
		return normed
	}
	return sloped{h: normed.h, slope: s.onward(normed, s.read(normed, Linear{}, normed.h, s.share), s.identity())}
}

func (s *slopeSteps) Attention(x sloped) sloped {
	seen := map[SiteKind]*Node{}
	s.Visit = func(kind SiteKind, h *Node, _ int) *Node { seen[kind] = h; return h }
	output := s.forwardSteps.Attention(x.h)
	rows, length := x.h.Shape().Dim(0), x.h.Shape().Dim(1)
	// A position's values count for each head as much as the head attends to it, if it is changed at all.
	received := Transpose(ReduceSum(Reshape(Mul(seen[Pattern], s.share), rows, length, s.Heads, length), 1), 1, 2) // [B, T, H]
	received = Mul(received, Sign(s.share))
	forHeads := func(values *Node) *Node { // [..., G·E] to [n, H·E]
		values = Reshape(values, -1, s.KVHeads(), 1, s.HeadWidth())
		return Reshape(BroadcastToDims(values, values.Shape().Dim(0), s.KVHeads(), s.Heads/s.KVHeads(), s.HeadWidth()), -1, s.Heads*s.HeadWidth())
	}
	from, to := s.ValueColumns()
	var values Linear
	for own, whole := range map[**Tensor]*Tensor{&values.Weight: s.block.QKV.Weight, &values.Bias: s.block.QKV.Bias} {
		if whole != nil {
			*own = new(Tensor)
			s.Nodes[*own] = forHeads(SliceAxis(s.Nodes[whole], -1, AxisRange(from, to)))
		}
	}
	weights := sideBySide(BroadcastToDims(InsertAxes(received, -1), rows, length, s.Heads, s.HeadWidth()))
	slope := s.read(x, values, ReshapeWithShape(forHeads(seen[Values]), weights.Shape()), weights)
	return sloped{h: output, slope: s.onward(x, slope, s.Nodes[s.block.Mix.Weight])}
}

func (s *slopeSteps) Memory(m Located, x sloped) sloped {
	var slots, slope *Node
	if m.Kind == Yat { // It depends on the input's product with the key, and on its length.
		score, distance := kernelParts(x.h, s.Nodes[m.Keys], Softplus(s.Nodes[m.Offset]), Softplus(s.Nodes[m.Epsilon]))
		slots = Div(Square(score), distance)
		each := Div(MulScalar(s.share, 2), distance)
		slope = s.read(x, Linear{Weight: m.Keys}, Sub(score, Softplus(s.Nodes[m.Offset])), Mul(Add(score, slots), each))
		pulled := Mul(x.h, s.along(x.norm.Gain, x.h))
		pulled = Sub(pulled, Mul(x.unit, ReduceAndKeep(Mul(x.unit, pulled), ReduceMean, -1)))
		slope = Sub(slope, summedOver(Mul(pulled, x.scale), Mul(slots, each)))
	} else { // Each slot depends on its own entry of one product or two.
		var products []*Node
		s.Product = func(product *Node) *Node { products = append(products, product); return product }
		slots, s.Product = s.Activate(m.Store, x.h, 0), nil
		reads := []Linear{{Weight: m.Gates}, {m.Keys, m.KeyBias}}[2-len(products):]
		var radial *Node
		for i, weights := range autodiff.Gradient(ReduceAllSum(Mul(slots, s.share)), products...) {
			frozen, rest := s.readParts(x, reads[i], products[i], weights)
			slope, radial = ops.Sum(slope, frozen), ops.Sum(radial, rest)
		}
		slope = s.divided(x, slope, radial)
	}
	return sloped{h: s.Linear(Linear{m.Values, m.Bias}, slots), slope: s.onward(x, slope, s.Nodes[m.Values])}
}

// read sums, over tokens, the Jacobians [D, K] of weights ⊙ product with respect to the norm's input.
// The product [B, T, K] is l of the normed x, or with the zero Linear, x itself.
func (s *slopeSteps) read(x sloped, l Linear, product, weights *Node) *Node {
	frozen, radial := s.readParts(x, l, product, weights)
	return s.divided(x, frozen, radial)
}

// readParts returns that sum with the divisor frozen, and what each token's divisor scales, [B, T, K].
func (s *slopeSteps) readParts(x sloped, l Linear, product, weights *Node) (frozen, radial *Node) {
	matrix := s.Nodes[l.Weight]
	if matrix == nil {
		matrix = s.identity()
	}
	if x.norm.Bias != nil {
		product = Sub(product, ops.Product(s.along(x.norm.Bias, product), matrix))
	}
	if l.Bias != nil {
		product = Sub(product, Reshape(s.Nodes[l.Bias], 1, 1, -1))
	}
	weights = Mul(weights, x.scale)
	return Mul(Mul(matrix, InsertAxes(s.Nodes[x.norm.Gain], -1)), InsertAxes(ReduceSum(weights, 0, 1), 0)), Mul(weights, product)
}

func (s *slopeSteps) divided(x sloped, frozen, radial *Node) *Node {
	return Sub(frozen, DivScalar(summedOver(x.unit, radial), s.Width))
}

// onward takes a sublayer's slope from its norm's input on through its output matrix, and back to the start.
func (s *slopeSteps) onward(x sloped, slope, matrix *Node) *Node {
	if !x.norm.RMS {
		slope = Sub(slope, ReduceAndKeep(slope, ReduceMean, 0))
	}
	return MatMul(x.slope, MatMul(slope, matrix))
}

// summedOver is the sum over tokens of the outer products of a [B, T, D] and b [B, T, K].
func summedOver(a, b *Node) *Node {
	return MatMul(Transpose(Reshape(a, -1, a.Shape().Dim(-1)), 0, 1), Reshape(b, -1, b.Shape().Dim(-1)))
}
