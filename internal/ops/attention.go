package ops

import (
	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"
)

// A KV is keys and values, each [B, S, G, E], at int32 positions [B or 1, S].
type KV struct{ Keys, Values, Positions *Node }

// Queries are Vectors [B, T, H, E] at int32 Positions [B or 1, T].
type Queries struct {
	Vectors, Positions *Node
	Scale              float64 // of the scores
	Window             int     // how far back each sees, itself included; 0 is no limit
	// Cap, if set, is the [SoftCap] of the scores. Only [Pattern] obeys it.
	Cap float64
	// Halved has [Attention] multiply in bfloat16.
	Halved bool
}

// Attention lets queries attend to the keys up to their positions. The result has the queries' shape.
//
// The scores are the largest arrays of a training step. So the softmax is
// normalised after the product with the values, and the gradient is written out
// so that only the small factors are ever transposed.
func Attention(q Queries, seen KV) *Node {
	grouped, mask := q.grouped(seen), q.mask(seen)
	times, timesFlipped := times, timesFlipped
	if q.Halved {
		times = func(a, b *Node) *Node { return inHalves(a, b, []int{3, 2}, []int{0, 1}, dtypes.BFloat16) }
		timesFlipped = func(a, b *Node) *Node { return inHalves(a, b, []int{3, 3}, []int{0, 1}, dtypes.Float32) }
	}
	mixed := withGradient(func(inputs []*Node) (*Node, backward) {
		q, k, v := inputs[0], inputs[1], inputs[2]
		scores := Add(timesFlipped(q, k), mask)
		weights := Exp(Sub(scores, ReduceAndKeep(scores, ReduceMax, -1)))
		total := ReduceAndKeep(weights, ReduceSum, -1)
		out := Div(times(weights, v), total)
		return out, func(gradient *Node) []*Node {
			gradient = Div(gradient, total)
			alongOutput := ReduceAndKeep(Mul(gradient, out), ReduceSum, -1)
			dScores := Mul(weights, Sub(timesFlipped(gradient, v), alongOutput))
			return []*Node{times(dScores, k), flip(times(flip(q), dScores)), flip(times(flip(gradient), weights))}
		}
	}, grouped, swapped(seen.Keys), swapped(seen.Values))
	return Transpose(regrouped(mixed, q.heads()), 1, 2)
}

// FusedAttention is [Attention] over several KVs end to end, as one kernel. That is for runs with no gradient.
func FusedAttention(q Queries, seen []KV) *Node {
	var keys, values, positions []*Node
	rows := q.Vectors.Shape().Dim(0)
	for _, kv := range seen {
		if len(seen) > 1 {
			kv.Positions = BroadcastToDims(kv.Positions, rows, kv.Positions.Shape().Dim(1))
		}
		keys = append(keys, kv.Keys)
		values = append(values, kv.Values)
		positions = append(positions, kv.Positions)
	}
	all := KV{Concatenate(keys, 1), Concatenate(values, 1), Concatenate(positions, 1)}
	config := &nn.FusedSDPAConfig{Scale: q.Scale, Mask: swapped(LogicalNot(q.hidden(all, 1)))}
	return nn.FusedScaledDotProductAttention(q.Vectors, all.Keys, all.Values, compute.AttentionAxesLayoutBSHD, config)
}

// HalfAttention is [Attention] in bfloat16, of rows that attend to themselves from their start. On a GPU that is
// cuDNN's kernel, which never writes the scores out.
func HalfAttention(q Queries, own KV) *Node {
	if q.Vectors.Graph().NumDevices() > 1 { // Shardy can't divide that kernel, so each device would do all of the work.
		q.Halved = true
		return Attention(q, own)
	}
	half := func(x *Node) *Node { return ConvertDType(x, dtypes.BFloat16) }
	config := &nn.FusedSDPAConfig{Scale: q.Scale, Causal: true}
	layout := compute.AttentionAxesLayoutBSHD
	mixed := nn.FusedScaledDotProductAttention(half(q.Vectors), half(own.Keys), half(own.Values), layout, config)
	return ConvertDType(mixed, q.Vectors.DType())
}

// swapped exchanges axes 1 and 2, which for a single token moves nothing.
func swapped(x *Node) *Node {
	if size := x.Shape().Dimensions; size[1] == 1 || size[2] == 1 {
		return Reshape(x, size[0], size[2], size[1], size[3])
	}
	return Transpose(x, 1, 2)
}

// Pattern is the first half of [Attention], over several KVs end to end: [B, H, T, S].
func Pattern(q Queries, seen []KV) *Node {
	var scores []*Node
	for _, kv := range seen {
		own := timesFlipped(q.grouped(kv), swapped(kv.Keys))
		if q.Cap != 0 {
			own = SoftCap(own, q.Cap)
		}
		scores = append(scores, Add(own, q.mask(kv)))
	}
	return regrouped(Softmax(Concatenate(scores, -1), -1), q.heads())
}

// Mixture is the second half of [Attention].
func Mixture(pattern *Node, seen []KV) (mixed *Node) {
	grouped := regrouped(pattern, seen[0].groups())
	from := 0
	for _, kv := range seen {
		to := from + kv.Values.Shape().Dim(1)
		mixed = Sum(mixed, times(SliceAxis(grouped, -1, AxisRange(from, to)), swapped(kv.Values)))
		from = to
	}
	return Transpose(regrouped(mixed, pattern.Shape().Dim(1)), 1, 2)
}

func (kv KV) groups() int { return kv.Keys.Shape().Dim(2) }

func (q Queries) heads() int { return q.Vectors.Shape().Dim(2) }

// grouped stacks the scaled queries of the heads that share keys, so that no key is repeated.
func (q Queries) grouped(seen KV) *Node {
	return regrouped(Transpose(MulScalar(q.Vectors, q.Scale), 1, 2), seen.groups())
}

func regrouped(x *Node, groups int) *Node {
	return Reshape(x, x.Shape().Dim(0), groups, -1, x.Shape().Dim(3))
}

// mask is what to add to the grouped queries' scores.
func (q Queries) mask(seen KV) *Node {
	hidden := ConvertDType(q.hidden(seen, q.heads()/seen.groups()), q.Vectors.DType())
	return regrouped(MulScalar(hidden, -1e30), 1)
}

// hidden says which keys each query may not see, [B or 1, copies, T, S].
func (q Queries) hidden(seen KV, copies int) *Node {
	rows := max(q.Positions.Shape().Dim(0), seen.Positions.Shape().Dim(0))
	shape := shapes.Make(dtypes.Int32, rows, copies, q.Positions.Shape().Dim(1), seen.Positions.Shape().Dim(1))
	keys, queries := BroadcastToShape(InsertAxes(seen.Positions, 1, 1), shape), InsertAxes(q.Positions, 1, -1)
	if q.Window > 0 {
		return Or(GreaterThan(keys, queries), LessOrEqual(keys, AddScalar(queries, -q.Window)))
	}
	return GreaterThan(keys, queries)
}

// flip exchanges the last two of four axes, which for a single row or column moves nothing.
func flip(x *Node) *Node {
	if size := x.Shape().Dimensions; size[2] == 1 || size[3] == 1 {
		return Reshape(x, size[0], size[1], size[3], size[2])
	}
	return Transpose(x, 2, 3)
}

func times(a, b *Node) *Node        { return Einsum("bhij,bhjk->bhik", a, b) }
func timesFlipped(a, b *Node) *Node { return Einsum("bhij,bhkj->bhik", a, b) }
