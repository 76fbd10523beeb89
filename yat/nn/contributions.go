package nn

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
)

// A site of a [FrozenLayer] is the sum of its sources' contributions. This file takes those through the layer, each
// apart from the others. They are held as [W, S, D], for S sources at a window of W positions.

// Sources are S nodes, with what each writes, [S, D]. All of them lie in the window, which is int32 positions [W].
type Sources struct {
	Nodes
	Writes, Window *Node
}

// Written returns the contributions of the sources that a mask [S, 1] marks, at the site that they write.
func (s Sources) Written(mask *Node) *Node {
	count, width := s.Writes.Shape().Dim(0), s.Writes.Shape().Dim(1)
	zeros := Zeros(mask.Graph(), shapes.Make(dtypes.Float32, s.Window.Shape().Dim(0), count, width))
	places := Stack([]*Node{s.InWindow(s.Positions), IotaLike(s.Positions, 0)}, 1)
	return ScatterSum(zeros, places, Mul(s.Writes, mask), false, true)
}

// InWindow returns the indices in the window of some int32 positions [N]. Any that lie before it get 0.
func (s Sources) InWindow(positions *Node) *Node {
	return MaxScalar(Sub(positions, Slice(s.Window, AxisElem(0))), 0)
}

// Carry takes some sources' contributions x through the layer, where the layer's own sources join in. The mixing is
// that of [FrozenLayer.CarryRest]. It also returns the contributions to each head's output, [H, W·S, E].
func (l *FrozenLayer) Carry(x, mixing *Node, sources Sources) (output, heads *Node) {
	s := &carrySteps{FrozenLayer: l, window: sources.Window, mixing: l.unpackedMixing(mixing)}
	s.write = func(m Located, _ *Node) *Node { return sources.Written(sources.in(m)) }
	output = Wire(l.Block, s, x)
	return output, s.heads
}

// A mixing is what makes a frozen mixer linear.
type mixing struct {
	pattern *Node // [T, H, T], among the row's own positions
	// headFactors multiply the heads of a gated mixer, and valueFactors a delta layer's convolved values: [T, H·E].
	headFactors, valueFactors *Node
}

// packed returns the mixing as one array, in which each head's factors follow its pattern.
func (m mixing) packed() *Node {
	parts := []*Node{m.pattern}
	for _, factors := range []*Node{m.headFactors, m.valueFactors} {
		if factors != nil {
			parts = append(parts, Reshape(factors, m.pattern.Shape().Dim(0), m.pattern.Shape().Dim(1), -1))
		}
	}
	return Concatenate(parts, 2)
}

func (l *FrozenLayer) unpackedMixing(packed *Node) mixing {
	factors := func(index int) *Node {
		width := l.HeadsOf(l.Block.AttentionSpec).Each
		from := l.Length() + index*width
		if from >= packed.Shape().Dim(2) {
			return nil
		}
		return Reshape(SliceAxis(packed, 2, AxisRange(from, from+width)), l.Length(), -1)
	}
	return mixing{SliceAxis(packed, 2, AxisRange(0, l.Length())), factors(0), factors(1)}
}

// A Rest is all that writes to the stream beside some nodes. It is two sources, over every position: the other slots
// together with the autoencoders' errors, and the constants. Those are the biases, the mixer's state, and whatever is
// written at the sink.
type Rest struct {
	Nodes
	// Slots has what the nodes read and write.
	Slots LinearSlots
	// Leftover is 1 for a node that is no slot, but one of a transcoder's [FrozenLayer.Leftovers]. It is [N, 1].
	Leftover *Node
	// Sink is 1 at the sink's positions, and 0 at the others, [T, 1].
	Sink *Node
}

// Written returns the rest's contributions [T, 2, D] for vectors [T, D] that no node wrote.
func (r Rest) Written(vectors *Node) *Node {
	return Stack([]*Node{Mul(vectors, OneMinus(r.Sink)), Mul(vectors, r.Sink)}, 1)
}

// CarryRest is [FrozenLayer.Carry] for the rest. It also returns what the rest adds to each of the layer's nodes,
// [N, 2], and the mixing, which is the mixer's frozen pattern and gates.
// The layer's Positions must be set. Any State has a recording of each of the [Mixer.StateSites].
func (l *FrozenLayer) CarryRest(x *Node, rest Rest) (output, read, mixing *Node) {
	replayed := l.replay()
	s := &carrySteps{FrozenLayer: l, mixing: replayed.mixing, hasConstants: true}
	s.window = Iota(x.Graph(), shapes.Make(dtypes.Int32, l.Length()), 0)
	if l.State != nil {
		s.fromPast = replayed.fromPast
	}
	s.write = func(m Located, x *Node) *Node {
		directions := InsertAxes(Mul(rest.Slots.Reads, rest.in(m)), 1)
		read = ops.Sum(read, ReduceSum(Mul(ops.RowsAt(x, rest.Positions), directions), -1))
		written := rest.Written(l.unlisted(m, rest, replayed.replaced[m.Index]))
		if m.Bias == nil {
			return written
		}
		return s.plusConstant(written, rescaled(m.Memory, l.inputOf(m), InsertAxes(l.node(m.Bias), 0)))
	}
	output = Wire(l.Block, s, x)
	return output, read, replayed.mixing.packed()
}

// unlisted returns what a memory writes beside its bias and the nodes, [T, D]. A replacement took the place of h.
func (l *FrozenLayer) unlisted(m Located, rest Rest, h *Node) *Node {
	input, activations := l.inputOf(m), l.activationsOf(m)
	places := Stack([]*Node{rest.Positions, rest.indexIn(m)}, 1)
	areSlots := Reshape(Mul(rest.in(m), OneMinus(rest.Leftover)), -1)
	others := Mul(activations, OneMinus(ScatterSum(ZerosLike(activations), places, areSlots, false, false)))
	written := rescaled(m.Memory, input, l.sumOfValues(m.Store, others))
	switch {
	case !m.Replaces:
		return written
	case m.Decoder != nil: // The error, with any skip, is h less what the slots decode.
		decoded := rescaled(m.Memory, input, l.Linear(Linear{m.Decoder, m.Bias}, activations))
		written = Add(written, Sub(h, decoded))
	case m.Standardised:
		written = Add(written, ReduceAndKeep(input, ReduceMean, -1))
	default:
		written = Add(written, l.skipped(m))
	}
	leftovers := Mul(rest.Slots.Writes, Mul(rest.in(m), rest.Leftover))
	return ScatterSum(written, InsertAxes(rest.Positions, -1), Neg(leftovers), false, false)
}

// sumOfValues returns what slots [T, U] write. In a mixture of experts it multiplies only those that have a slot which
// fires.
func (l *FrozenLayer) sumOfValues(s Store, slots *Node) *Node {
	if s.Routing.Routed() && !s.Routing.Subset {
		return l.anySlots(s, slots)
	}
	return l.Linear(Linear{Weight: s.Values}, slots)
}

// carrySteps are a frozen layer's [Steps] on contributions.
type carrySteps struct {
	*FrozenLayer
	mixing
	window *Node
	// write returns a memory's contributions, given those that it reads.
	write func(m Located, x *Node) *Node
	// hasConstants says that the sources are those of a [Rest]. FromPast, if it is set, is one of their constants.
	hasConstants bool
	fromPast     *Node

	heads *Node // is set once attention has run
}

func (s *carrySteps) Site(_ SiteKind, h *Node) *Node      { return h }
func (s *carrySteps) Add(a, b *Node) *Node                { return Add(a, b) }
func (s *carrySteps) Memory(m Located, x *Node) *Node     { return s.write(m, x) }
func (s *carrySteps) Replace(m Located, x, _ *Node) *Node { return s.write(m, x) }

// plusConstant adds a vector, or one for each position, to the constants. The vector may be nil.
func (s *carrySteps) plusConstant(x, vector *Node) *Node {
	if !s.hasConstants || vector == nil {
		return x
	}
	vector = Reshape(vector, -1, 1, x.Shape().Dim(-1))
	return Add(x, Concatenate([]*Node{ZerosLike(vector), vector}, 1))
}

func (s *carrySteps) Norm(n Norm, site SiteKind, x *Node) *Node {
	if n.Gain == nil {
		return n.scaled(x)
	}
	recorded := ops.RowsAt(s.sites[site], s.window)
	_, scale := n.standard(recorded)
	factors := Mul(scale, n.scaled(s.along(n.Gain, recorded))) // [W, D]
	visible, _ := n.standard(x)
	return s.plusConstant(Mul(visible, InsertAxes(factors, 1)), s.node(n.Bias))
}

// Attention is linear in the values once its pattern and its gates are frozen. So is a delta layer.
func (s *carrySteps) Attention(x *Node) *Node {
	length, sources, mixer := x.Shape().Dim(0), x.Shape().Dim(1), s.Block.Mixer
	count, values := s.pattern.Shape().Dim(1), s.values(x)
	groups := values.Shape().Dim(-1) / s.HeadsOf(mixer.AttentionSpec).Each
	values = ops.SwapLeading(Reshape(values, length*sources, groups, -1)) // [G, W·S, E]
	pattern := Reshape(s.patternInWindow(), groups, -1, length)
	mixed := Einsum("gqk,gke->gqe", pattern, Reshape(values, groups, length, -1))
	if s.headFactors != nil {
		factors := ops.SwapLeading(Reshape(ops.RowsAt(s.headFactors, s.window), length, count, -1))
		mixed = Mul(Reshape(mixed, count, length, sources, -1), InsertAxes(factors, 2))
	}
	s.heads = Reshape(mixed, count, length*sources, -1)

	heads := Reshape(ops.SwapLeading(s.heads), length, sources, -1)
	output := s.Linear(Linear{Weight: mixer.Mix.Weight}, s.plusConstant(heads, s.fromPast))
	return s.plusConstant(output, s.node(mixer.Mix.Bias))
}

// values returns the contributions to the mixer's values, [W, S, G·E].
func (s *carrySteps) values(x *Node) *Node {
	m := s.Block.Mixer
	if d := m.Delta; m.Recurrent() { // No source lies before the window, so the convolution finds nothing there.
		bySource := ops.SwapLeading(s.Inputs[m.QKV.Weight].LastColumns(d.Heads*d.ValueWidth).Affine(x, nil))
		convolved := ops.SwapLeading(ops.CausalConvolution(d.afterZeros(bySource), d.valuesOf(s.taps(m))))
		return Mul(convolved, InsertAxes(ops.RowsAt(s.valueFactors, s.window), 1))
	}
	from, to := s.ValueColumns()
	values := s.Inputs[m.QKV.Weight].LastColumns(to-from).Affine(x, nil)
	if m.QKV.Bias == nil {
		return values
	}
	return s.plusConstant(values, Slice(s.node(m.QKV.Bias), AxisRange(from, to)))
}

// patternInWindow returns the attention of the window's positions to each other, [H, W, W].
func (s *carrySteps) patternInWindow() *Node {
	pattern, length := s.pattern, s.window.Shape().Dim(0)
	if length < s.Length() {
		byKey := Transpose(Reshape(ops.RowsAt(pattern, s.window), -1, s.Length()), 0, 1)
		pattern = Reshape(Transpose(ops.RowsAt(byKey, s.window), 0, 1), length, -1, length)
	}
	return ops.SwapLeading(pattern)
}
