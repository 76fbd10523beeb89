package nn

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
)

// MeanJacobian is [Forward.Block] for a block with no added memories, and its mean slope [D, D]: adding v to the site
// from, [Input] or [Middle], at every position past those skipped adds about v·slope to the mean output there.
// Each sublayer gives the mean of its Jacobians, with its norm's, and attention's pattern stays as it is.
// It also returns that mean output, [D].
func (f *Forward) MeanJacobian(b Block, x *Node, from SiteKind, skipped int) (output, slope, mean *Node) {
	g, rows, length := x.Graph(), x.Shape().Dim(0), x.Shape().Dim(1)
	counted := GreaterOrEqual(Iota(g, shapes.Make(dtypes.Int32, rows, length, 1), 1), Scalar(g, dtypes.Int32, skipped))
	f.CosSin = b.Rotary.CosSin(countTo(x, length))
	f.ShowPattern = true
	s := &slopeSteps{Forward: f, block: b, from: from, share: DivScalar(ConvertDType(counted, x.DType()), rows*(length-skipped))}
	out := Wire(b, s, sloped{h: x, slope: ZerosLike(s.identity())})
	return out.h, out.slope, ReduceSum(Mul(out.h, s.share), 0, 1)
}

// A sloped is a site, with its mean slope. After a sublayer's norm that is still the slope of the norm's
// input, since the divisor and the sublayer's own slopes vary together from token to token.
type sloped struct {
	h, slope           *Node
	norm               Norm
	input, unit, scale *Node // the norm's input, its output before the gain, and 1 over its divisor
}

type slopeSteps struct {
	forwardSteps
	from     SiteKind
	share    *Node  // [B, T, 1]; each token's share of a mean
	entering sloped // the FFN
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
	normed := sloped{h: s.Forward.Norm(n, x.h), slope: x.slope, norm: n, input: x.h}
	normed.unit, normed.scale = n.standard(x.h)
	normed.unit = Mul(normed.unit, normed.scale)
	// A sublayer has divided its slope by its output's norm already, token by token. That leaves what the divisor takes back.
	var along *Node
	switch site {
	case RawAttention: // It mixes tokens, so this is a product of means.
		along = MatMul(x.slope, summedOver(Mul(normed.unit, s.share), normed.unit))
	case RawFFN:
		each := autodiff.Gradient(ReduceAllSum(Mul(x.h, StopGradient(Mul(normed.unit, Mul(normed.scale, s.share))))), s.entering.input)[0]
		along = MatMul(s.entering.slope, summedOver(each, normed.unit))
	default:
		return normed
	}
	if !n.RMS {
		x.slope = centred(x.slope)
	}
	return sloped{h: normed.h, slope: Mul(Sub(x.slope, DivScalar(along, s.Width)), s.along(n.Gain, along))}
}

// shareOf is each token's share of the mean of a sublayer's output, after any norm's divisor.
func (s *slopeSteps) shareOf(site SiteKind, output *Node) *Node {
	n := s.block.NormAfter(site)
	if n.Gain == nil {
		return s.share
	}
	_, scale := n.standard(output)
	return StopGradient(Mul(s.share, scale))
}

func (s *slopeSteps) Attention(x sloped) sloped {
	seen := map[SiteKind]*Node{}
	s.Visit = func(kind SiteKind, h *Node, _ int) *Node { seen[kind] = h; return h }
	output := s.forwardSteps.Attention(x.h)
	rows, length := x.h.Shape().Dim(0), x.h.Shape().Dim(1)
	// A position's values count for each head as much as the head attends to it, if it is changed at all.
	received := Transpose(ReduceSum(Reshape(Mul(seen[Pattern], s.shareOf(RawAttention, output)), rows, length, s.Heads, length), 1), 1, 2) // [B, T, H]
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
			s.Inputs[*own] = ops.Plain(forHeads(SliceAxis(s.node(whole), -1, AxisRange(from, to))))
		}
	}
	weights := sideBySide(BroadcastToDims(InsertAxes(received, -1), rows, length, s.Heads, s.HeadWidth()))
	slope := s.through(x, read{values, ReshapeWithShape(forHeads(seen[Values]), weights.Shape()), weights})
	return sloped{h: output, slope: s.onward(x, slope, s.block.Mix.Weight)}
}

func (s *slopeSteps) Memory(m Located, x sloped) sloped {
	var products []*Node
	s.entering, s.Product = x, func(product *Node) *Node { products = append(products, product); return product }
	slots := s.Activate(m.Store, x.h, 0)
	s.Product = nil
	output := s.Linear(Linear{m.Values, m.Bias}, slots)
	share := s.shareOf(RawFFN, output)
	if m.Kind == Yat {
		return sloped{h: output, slope: s.onward(x, s.yatSlope(m.Store, x, slots, share), m.Values)}
	}
	// Any other kind of slot depends on its own entry of one product or two.
	reads := []read{{Linear: Linear{Weight: m.Gates}}, {Linear: Linear{m.Keys, m.KeyBias}}}[2-len(products):]
	for i, weights := range autodiff.Gradient(ReduceAllSum(Mul(slots, share)), products...) {
		reads[i].product, reads[i].weights = products[i], weights
	}
	return sloped{h: output, slope: s.onward(x, s.through(x, reads...), m.Values)}
}

// yatSlope has two parts, as the kernel depends on the input's product with the key, and on its length.
func (s *slopeSteps) yatSlope(m Store, x sloped, slots, share *Node) *Node {
	b := Softplus(s.node(m.Offset))
	score, distance := kernelParts(x.h, s.node(m.Keys), b, Softplus(s.node(m.Epsilon)))
	each := Div(MulScalar(share, 2), distance)
	lengthening := Mul(x.h, s.along(x.norm.Gain, x.h))
	lengthening = Mul(Sub(lengthening, Mul(x.unit, ReduceAndKeep(Mul(x.unit, lengthening), ReduceMean, -1))), x.scale)
	return Sub(s.through(x, read{Linear{Weight: m.Keys}, Sub(score, b), Mul(Add(score, slots), each)}), summedOver(lengthening, Mul(slots, each)))
}

// A read is a product [B, T, K] of a normed input, and how much each entry of it counts.
type read struct {
	Linear
	product, weights *Node
}

// through sums the Jacobians [D, K] of weights ⊙ product with respect to the norm's input, over tokens and reads.
// With the divisor frozen, that needs only the weights' sums. The divisor then takes back one outer product for each token.
func (s *slopeSteps) through(x sloped, reads ...read) *Node {
	var frozen, scaled *Node
	for _, r := range reads {
		matrix, weights := s.node(r.Weight), Mul(r.weights, x.scale)
		if x.norm.Bias != nil {
			r.product = Sub(r.product, ops.Product(s.along(x.norm.Bias, r.product), matrix))
		}
		if r.Bias != nil {
			r.product = Sub(r.product, Reshape(s.node(r.Bias), 1, 1, -1))
		}
		frozen, scaled = ops.Sum(frozen, Mul(matrix, InsertAxes(ReduceSum(weights, 0, 1), 0))), ops.Sum(scaled, Mul(weights, r.product))
	}
	return Sub(Mul(frozen, InsertAxes(s.node(x.norm.Gain), -1)), DivScalar(summedOver(x.unit, scaled), s.Width))
}

// onward takes a sublayer's slope from its norm's input on through its output matrix, and back to the start.
func (s *slopeSteps) onward(x sloped, slope *Node, matrix *Tensor) *Node {
	if !x.norm.RMS {
		slope = Sub(slope, ReduceAndKeep(slope, ReduceMean, 0))
	}
	return MatMul(x.slope, MatMul(slope, s.node(matrix)))
}

// summedOver is the sum over tokens of the outer products of a [B, T, D] and b [B, T, K].
func summedOver(a, b *Node) *Node {
	return MatMul(Transpose(Reshape(a, -1, a.Shape().Dim(-1)), 0, 1), Reshape(b, -1, b.Shape().Dim(-1)))
}
