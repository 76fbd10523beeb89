package nn

import (
	"cmp"
	"math"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
)

// A Mixer is the half of a block that moves information between tokens. It owns its state, which is what a token needs
// to know of the earlier ones. Whoever runs a model keeps that state between launches, and does not look inside it.
// A mixer is attention, or else a [Delta] layer.
type Mixer struct {
	AttentionSpec
	// QKV gives the queries, keys and values, each head by head. In gated attention, a head's gate follows its query.
	QKV                Linear // [D, (H + 2G)·E], with no gates
	QueryNorm, KeyNorm Norm   // [E], or as wide as all the heads
	Mix                Linear // [H·E, D]: the output projection W_O
	DeltaWeights
}

// An AttentionSpec is what may differ between the layers of one model.
type AttentionSpec struct {
	// Window is how many tokens each one sees, itself included. Zero is no limit.
	Window int    `json:"window"`
	Rotary Rotary `json:"rotary"`
	// Delta, if set, takes the place of attention.
	Delta Delta `json:"-"`
}

// Recurrent reports whether the layer is a delta layer.
func (s AttentionSpec) Recurrent() bool { return s.Delta != Delta{} }

// StateSites lists the sites whose vectors at the earlier tokens are the mixer's state.
func (m Mixer) StateSites() []SiteKind {
	if m.Recurrent() {
		return []SiteKind{ConvolutionInput, Keys, Values, DeltaGates}
	}
	return []SiteKind{Keys, Values}
}

// RunningSites lists the least that the mixer needs in order to go on from a row's end.
func (m Mixer) RunningSites() []SiteKind {
	if m.Recurrent() {
		return []SiteKind{Summary}
	}
	return m.StateSites()
}

func (m *Mixer) fields(c Config) []Field {
	if m.Recurrent() {
		return m.deltaFields(c.Width)
	}
	_, columns := c.ValueColumns()
	return slices.Concat(
		m.QKV.fields("qkv", QKVMatrix, c.Width, columns, !c.NoQKVBias),
		m.Mix.fields("mix", OutputMatrix, c.Heads*c.HeadWidth(), c.Width, !c.NoMixBias))
}

// normFields lists the tensors of any norms on attention's queries and keys.
func (m *Mixer) normFields(c Config) []Field {
	queries, keys := c.HeadWidth(), c.HeadWidth()
	switch {
	case m.Recurrent() || !c.WholeNorms && !c.HeadNorms:
		return nil
	case c.WholeNorms:
		queries *= c.Heads
		keys *= c.KVHeads()
	}
	return slices.Concat(m.QueryNorm.fields("query_norm", queries), m.KeyNorm.fields("key_norm", keys))
}

// ValueColumns is the range of [Block].QKV's outputs that is attention's values.
func (c Config) ValueColumns() (from, to int) {
	from = c.queryColumns() + c.KVHeads()*c.HeadWidth()
	return from, from + c.KVHeads()*c.HeadWidth()
}

// queryColumns is how many of QKV's outputs are attention's queries, and any gates.
func (c Config) queryColumns() int {
	if c.GatedAttention {
		return 2 * c.Heads * c.HeadWidth()
	}
	return c.Heads * c.HeadWidth()
}

// A View says which tokens a mixer computes, and what it knows of those before them.
// The zero value is rows that start at position 0.
type View struct {
	// Positions is the int32 position of each token of the stream, [B or 1, T].
	Positions *Node
	// CosSin is the layer's [Rotary.CosSin] at those positions.
	CosSin *Node
	// Last, if set, is an int32 index into each row, [B, 1]. Only that token's query is used,
	// so T is 1 from the pattern on.
	Last *Node
	// State, if set, has an array [B, S, width] for each of the [Mixer.RunningSites]. Attention's have a vector for
	// each position from 0, and those from a row's first position on are ignored.
	State []*Node
	// Lengths, if set, has the [Summary] visited, as it is after so many of each row's tokens, int32 [B, 1].
	Lengths *Node
	// Advance has the mixer replace State with one that includes the stream's one token.
	// Attention's must hold zeros at that token's position.
	Advance bool
	// ShowPattern has the [Pattern] visited, which takes a slower form of attention.
	ShowPattern bool
	// Rough allows attention in bfloat16, where the backend has a kernel for that.
	Rough bool
	// Halved has all of attention's products take bfloat16, and those of its gradient, as in training.
	Halved bool
	// ForwardOnly says that no gradient will be taken, which allows a faster form.
	ForwardOnly bool
}

// mix returns what the mixer makes of the normalised stream x [B, T, D].
func (f *Forward) mix(m Mixer, x *Node) *Node {
	var heads *Node // [B, T, H·E]
	if m.Recurrent() {
		heads = f.deltaHeads(f.recur(m, x))
	} else {
		heads = f.attentionHeads(m, x)
	}
	return f.Linear(m.Mix, f.Visit(Heads, heads, 0))
}

func (f *Forward) attentionHeads(m Mixer, x *Node) *Node {
	qkv := f.Linear(m.QKV, x)
	q, k, v := f.byHead(qkv) // [B, T, H or G, E]
	switch {
	case f.WholeNorms:
		q = ReshapeWithShape(f.Norm(m.QueryNorm, sideBySide(q)), q.Shape())
		k = ReshapeWithShape(f.Norm(m.KeyNorm, sideBySide(k)), k.Shape())
	case f.HeadNorms:
		q = f.Norm(m.QueryNorm, q)
		k = f.Norm(m.KeyNorm, k)
	}
	q = f.visitHeads(Queries, f.rotated(q))
	k = f.visitHeads(Keys, f.rotated(k))
	v = f.visitHeads(Values, v)
	heads := sideBySide(f.attend(f.queried(q), k, v, m.Window))
	if !f.GatedAttention {
		return heads
	}
	return Mul(heads, f.freeze(Sigmoid(f.queried(f.gateColumns(qkv)))))
}

// attend returns each head's mixture of values, [B, T, H, E].
func (f *Forward) attend(q, k, v *Node, window int) *Node {
	positions := f.Positions
	if positions == nil {
		positions = countTo(k, k.Shape().Dim(1))
	}
	seen := f.withState(ops.KV{Keys: k, Values: v, Positions: positions})
	asking := ops.Queries{
		Vectors:   q,
		Positions: f.queried(positions),
		Window:    window,
		Scale:     cmp.Or(f.ScoreScale, 1/math.Sqrt(float64(f.HeadWidth()))),
		Cap:       f.ScoreCap,
		Halved:    f.Halved,
	}
	needsPattern := f.ShowPattern || f.ScoreCap != 0
	if f.ForwardOnly && !needsPattern && ops.HasKernels(q) {
		return ops.FusedAttention(asking, seen)
	}
	plainlyCausal := f.State == nil && f.Last == nil && (window == 0 || window >= k.Shape().Dim(1))
	if f.Rough && (f.ForwardOnly || f.Halved) && !needsPattern && plainlyCausal {
		return ops.HalfAttention(asking, seen[0])
	}
	if len(seen) == 1 && !needsPattern && !f.Frozen {
		return ops.Attention(asking, seen[0])
	}
	pattern := f.freeze(ops.Pattern(asking, seen)) // [B, H, T, S]
	if f.ShowPattern {
		pattern = Transpose(f.visitHeads(Pattern, Transpose(pattern, 1, 2)), 1, 2)
	}
	return ops.Mixture(pattern, seen)
}

// withState returns all that the stream's tokens can attend to.
func (f *Forward) withState(own ops.KV) []ops.KV {
	if f.State == nil {
		return []ops.KV{own}
	}
	first := SliceAxis(own.Positions, 1, AxisElem(0))
	if f.Advance {
		f.State = []*Node{
			ops.AddInRows(f.State[0], sideBySide(own.Keys), first),
			ops.AddInRows(f.State[1], sideBySide(own.Values), first),
		}
	}
	rows, places := f.State[0].Shape().Dim(0), f.State[0].Shape().Dim(1)
	past := ops.KV{
		Keys:      Reshape(f.State[0], rows, places, f.KVHeads(), f.HeadWidth()),
		Values:    Reshape(f.State[1], rows, places, f.KVHeads(), f.HeadWidth()),
		Positions: countTo(first, places),
	}
	if f.Advance {
		return []ops.KV{past}
	}
	// An unused place gets a position that no token has reached.
	unused := ConvertDType(GreaterOrEqual(past.Positions, first), dtypes.Int32)
	past.Positions = Add(past.Positions, MulScalar(unused, 2*MaxContext))
	return []ops.KV{past, own}
}

// countTo returns the int32 positions [1, length] from 0, in the graph of a node.
func countTo(in *Node, length int) *Node {
	return Iota(in.Graph(), shapes.Make(dtypes.Int32, 1, length), 1)
}

// queried narrows h [B, T, ...] to the tokens whose queries are used.
func (s View) queried(h *Node) *Node {
	if s.Last == nil || h.Shape().Dim(1) == 1 {
		return h
	}
	return ops.PickInRows(h, s.Last)
}

func (f *Forward) byHead(qkv *Node) (q, k, v *Node) {
	part := func(from, to, heads int) *Node { return apart(SliceAxis(qkv, -1, AxisRange(from, to)), heads) }
	from, to := f.ValueColumns()
	q = part(0, f.queryColumns(), f.Heads)
	if f.GatedAttention {
		q = Split(q, -1, 2)[0]
	}
	return q, part(f.queryColumns(), from, f.KVHeads()), part(from, to, f.KVHeads())
}

// gateColumns narrows the last axis of x from all of QKV's outputs to the heads' gates.
func (c Config) gateColumns(x *Node) *Node {
	pairs := Reshape(SliceAxis(x, -1, AxisRange(0, c.queryColumns())), -1, 2*c.HeadWidth())
	shape := append(slices.Clone(x.Shape().Dimensions[:x.Rank()-1]), -1)
	return Reshape(Split(pairs, -1, 2)[1], shape...)
}

// apart undoes [sideBySide].
func apart(x *Node, heads int) *Node {
	return Reshape(x, x.Shape().Dim(0), x.Shape().Dim(1), heads, -1)
}

func sideBySide(heads *Node) *Node {
	return Reshape(heads, heads.Shape().Dim(0), heads.Shape().Dim(1), -1)
}

func (f *Forward) visitHeads(kind SiteKind, heads *Node) *Node {
	flat := sideBySide(heads)
	visited := f.Visit(kind, flat, 0)
	if visited == flat {
		return heads
	}
	return ReshapeWithShape(visited, heads.Shape())
}
