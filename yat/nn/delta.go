package nn

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/ops"
)

// Delta is the shape of a gated delta layer, which is a mixer with a recurrence in place of attention. Its queries,
// keys and values pass through a short causal convolution and a SiLU, and then through an [ops.DeltaRule]. Each head's
// output is then normalised and gated. The zero value is no such layer.
type Delta struct {
	Heads      int `json:"heads"`
	KeyHeads   int `json:"key_heads"` // the number of heads of queries and keys, which heads may share
	KeyWidth   int `json:"key_width"`
	ValueWidth int `json:"value_width"`
	Taps       int `json:"taps"` // how many tokens the convolution sees
}

// DeltaWeights are what a delta layer has beside a mixer's QKV and Mix.
type DeltaWeights struct {
	Convolution     *Tensor // [channels, 1, taps]
	Strength, Decay Linear  // [D, H]
	LogDecayRate    *Tensor // [H]
	HeadNorm        Norm    // [E]
	Gate            Linear  // [D, H·E]
}

// firstValue is where the values start among the channels, which are the queries, the keys and the values.
func (d Delta) firstValue() int { return 2 * d.KeyHeads * d.KeyWidth }

func (d Delta) channels() int { return d.firstValue() + d.Heads*d.ValueWidth }

// matrixNumbers is the size of all heads' matrices, with which a [Summary] starts.
func (d Delta) matrixNumbers() int { return d.Heads * d.KeyWidth * d.ValueWidth }

// axes returns the layout of a site, if a delta layer has its own.
func (d Delta) axes(kind SiteKind) (Axes, bool) {
	switch kind {
	case ConvolutionInput:
		return Axes{"channel", d.channels(), 1}, true
	case Queries, Keys:
		return Axes{"head", d.KeyHeads, d.KeyWidth}, true
	case Values:
		return Axes{"head", d.Heads, d.ValueWidth}, true
	case DeltaGates:
		return Axes{"head", d.Heads, 2}, true
	case Summary:
		return Axes{"number", d.matrixNumbers() + (d.Taps-1)*d.channels(), 1}, true
	}
	return Axes{}, false
}

func (d Delta) check() error {
	const mostTaps, widest = 64, 1024
	err := cmp.Or(
		bounds.Check("the number of a delta layer's heads", d.Heads, 1, widest),
		bounds.Check("the number of a delta layer's heads of keys", d.KeyHeads, 1, d.Heads),
		bounds.Check("the width of a delta layer's keys", d.KeyWidth, 1, widest),
		bounds.Check("the width of a delta layer's values", d.ValueWidth, 1, widest),
		bounds.Check("the length of a delta layer's convolution", d.Taps, 2, mostTaps))
	if err == nil && d.Heads%d.KeyHeads != 0 {
		return fmt.Errorf("%d heads of keys don't divide a delta layer's %d heads", d.KeyHeads, d.Heads)
	}
	return err
}

func (m *Mixer) deltaFields(width int) []Field {
	d, w := m.Delta, &m.DeltaWeights
	return slices.Concat(
		m.QKV.fields("qkv", QKVMatrix, width, d.channels(), false),
		[]Field{field("convolution", ConvolutionTaps, &w.Convolution, d.channels(), 1, d.Taps)},
		w.Strength.fields("strength", MixerGateMatrix, width, d.Heads, false),
		w.Decay.fields("decay", MixerGateMatrix, width, d.Heads, true),
		[]Field{field("log_decay_rate", Bias, &w.LogDecayRate, d.Heads)},
		w.HeadNorm.fields("head_norm", d.ValueWidth),
		w.Gate.fields("gate", MixerGateMatrix, width, d.Heads*d.ValueWidth, false),
		m.Mix.fields("mix", OutputMatrix, d.Heads*d.ValueWidth, width, false))
}

// A deltaPass is what a delta layer works out on the way to its heads.
type deltaPass struct {
	rule ops.DeltaRule
	// The state before the first token is matrices [B, H, K, E], which may be nil, and recent [B, taps−1, channels].
	matrices, recent *Node
	// projected is the convolution's input, [B, T, channels], and opened is the share of its output that SiLU passes.
	projected, opened *Node
	// A head's output is mixed·gains·SiLU(gate), where the gains are its norm's at that token. All are [B, T, H·E].
	mixed, gains, gate *Node
}

// factors are what turns the mixed values into the heads' outputs.
func (p deltaPass) factors() *Node { return Mul(p.gains, silu(p.gate)) }

func silu(x *Node) *Node { return Mul(x, Sigmoid(x)) }

// deltaHeads returns the heads [B, T, H·E] of a delta layer after their norm and their gates.
func (f *Forward) deltaHeads(p deltaPass) *Node { return Mul(p.mixed, f.freeze(p.factors())) }

// recur takes the normalised stream x [B, T, D] through a delta layer, up to its heads.
func (f *Forward) recur(m Mixer, x *Node) deltaPass {
	d, w := m.Delta, m.DeltaWeights
	p := deltaPass{projected: f.Visit(ConvolutionInput, f.Linear(m.QKV, x), 0)}
	p.matrices, p.recent = d.unpacked(f.State, p.projected)
	inputs := Concatenate([]*Node{p.recent, p.projected}, 1)
	convolved := ops.CausalConvolution(inputs, f.taps(m))
	p.opened = Sigmoid(convolved)
	q, k, v := d.byHead(Mul(convolved, f.freeze(p.opened)))
	q = f.freeze(f.visitHeads(Queries, unitLength(q)))
	k = f.freeze(f.visitHeads(Keys, unitLength(k)))
	v = f.visitHeads(Values, v)

	logDecays := Neg(Mul(Softplus(f.Linear(w.Decay, x)), Exp(f.along(w.LogDecayRate, x))))
	gates := Stack([]*Node{logDecays, Sigmoid(f.Linear(w.Strength, x))}, 3)
	p.rule = d.rule(q, k, f.freeze(f.visitHeads(DeltaGates, gates)))
	if f.Lengths != nil {
		p.rule = p.rule.Until(f.Lengths)
	}
	mixed, after := p.rule.Apply(v, p.matrices)
	switch {
	case f.Advance:
		f.State = []*Node{packed(after, SliceAxis(inputs, 1, AxisRange(1)))}
	case f.Lengths != nil:
		f.Visit(Summary, packed(after, d.recentAt(inputs, f.Lengths)), 0)
	}

	mixed = f.queried(mixed)
	if f.ShowPattern { // Such a row has no past, so its pattern covers all that it reads.
		pattern := f.visitHeads(Pattern, f.queried(p.rule.Pattern()))
		mixed = ops.Mixture(Transpose(pattern, 1, 2), []ops.KV{{Keys: v, Values: v}})
	}
	_, scale := w.HeadNorm.standard(mixed)
	p.mixed = sideBySide(mixed)
	p.gains = sideBySide(Mul(scale, f.along(w.HeadNorm.Gain, mixed)))
	p.gate = f.Linear(w.Gate, f.queried(x))
	return p
}

// taps returns the convolution's weights, [taps, channels].
func (f *Forward) taps(m Mixer) *Node {
	return Transpose(Reshape(f.node(m.Convolution), -1, m.Delta.Taps), 0, 1)
}

// valuesOf narrows the last axis of x from all channels to those of the values.
func (d Delta) valuesOf(x *Node) *Node { return SliceAxis(x, -1, AxisRange(d.firstValue())) }

func (d Delta) byHead(channels *Node) (q, k, v *Node) {
	queriesAndKeys := Split(SliceAxis(channels, -1, AxisRange(0, d.firstValue())), -1, 2)
	q, k = queriesAndKeys[0], queriesAndKeys[1]
	return apart(q, d.KeyHeads), apart(k, d.KeyHeads), apart(d.valuesOf(channels), d.Heads)
}

func unitLength(x *Node) *Node {
	const epsilon = 1e-6
	return Mul(x, Rsqrt(AddScalar(ReduceAndKeep(Square(x), ReduceSum, -1), epsilon)))
}

// rule takes the sites of queries, keys and gates, head by head.
func (d Delta) rule(q, k, gates *Node) ops.DeltaRule {
	both := Split(gates, -1, 2)
	return ops.DeltaRule{
		Queries:   MulScalar(q, 1/math.Sqrt(float64(d.KeyWidth))),
		Keys:      k,
		LogDecays: Squeeze(both[0], -1),
		Strengths: Squeeze(both[1], -1),
	}
}

// Summarise returns the [Summary] [B, 1, width] of each row's first tokens, of which there are so many, int32 [B, 1].
// It takes a recording [B, S, width] of each of the layer's [Mixer.StateSites].
func (d Delta) Summarise(recordings []*Node, lengths *Node) *Node {
	projected, k, v, gates := recordings[0], apart(recordings[1], d.KeyHeads), recordings[2], recordings[3]
	_, matrices := d.rule(k, k, apart(gates, d.Heads)).Until(lengths).Apply(apart(v, d.Heads), nil)
	return packed(matrices, d.recentAt(d.afterZeros(projected), lengths))
}

// blankRecent is what the convolution sees before a row's start, for inputs like x [B, T, width].
func (d Delta) blankRecent(x *Node) *Node {
	return Zeros(x.Graph(), shapes.Make(x.DType(), x.Shape().Dim(0), d.Taps-1, x.Shape().Dim(2)))
}

// afterZeros makes x [B, T, width] an input of the convolution that has nothing before it.
func (d Delta) afterZeros(x *Node) *Node { return Concatenate([]*Node{d.blankRecent(x), x}, 1) }

// recentAt returns what the convolution still needs of its input after so many tokens of each row.
func (d Delta) recentAt(inputs, lengths *Node) *Node {
	return ops.PickInRows(inputs, Add(lengths, countTo(inputs, d.Taps-1)))
}

// packed returns the heads' matrices and the convolution's recent inputs as a [Summary].
func packed(matrices, recent *Node) *Node {
	rows := recent.Shape().Dim(0)
	return Concatenate([]*Node{Reshape(matrices, rows, 1, -1), Reshape(recent, rows, 1, -1)}, -1)
}

// unpacked undoes [packed] for a view's state, which may be nil. Projected gives the shape of the rows.
func (d Delta) unpacked(state []*Node, projected *Node) (matrices, recent *Node) {
	if state == nil {
		return nil, d.blankRecent(projected)
	}
	rows := projected.Shape().Dim(0)
	matrices = Reshape(SliceAxis(state[0], -1, AxisRange(0, d.matrixNumbers())), rows, d.Heads, d.KeyWidth, -1)
	return matrices, Reshape(SliceAxis(state[0], -1, AxisRange(d.matrixNumbers())), rows, d.Taps-1, -1)
}
