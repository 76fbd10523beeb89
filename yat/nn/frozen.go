package nn

import (
	"maps"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
)

// A FrozenLayer is a layer's linear copy at one recorded row, in a graph. The norms' divisors, the mixer's pattern and
// all gates keep their recorded values, so what enters a slot is a sum with a term for each earlier source.
// This file follows that sum back from the slots that read it, and contributions.go follows it forward.
type FrozenLayer struct {
	*Forward
	Block Block
	sites map[SiteKind]*Node // [T, width]
}

// FrozenSites lists what to record of a layer in order to freeze it.
func FrozenSites() []SiteKind {
	return []SiteKind{Input, Queries, Keys, RawAttention, Middle, MemoryInputs, Slots, RawFFN}
}

// Freeze is [Layout.Bind] for a frozen layer. After the block's tensors it takes a recording of each of the
// [FrozenSites].
func (l Layout) Freeze(in *ops.Inputs) *FrozenLayer {
	frozen := &FrozenLayer{sites: map[SiteKind]*Node{}}
	frozen.Block, frozen.Forward = l.Bind(in)
	frozen.Frozen = true
	for _, kind := range FrozenSites() {
		frozen.sites[kind] = in.Next()
	}
	return frozen
}

// Length is the number of recorded positions, T.
func (l *FrozenLayer) Length() int { return l.sites[Input].Shape().Dim(0) }

// inputOf returns what a memory read, [T, D].
func (l *FrozenLayer) inputOf(m Located) *Node {
	return SliceAxis(l.sites[MemoryInputs], 1, AxisRange(m.Index*l.Width, (m.Index+1)*l.Width))
}

// activationsOf returns how a memory's slots fired, [T, U].
func (l *FrozenLayer) activationsOf(m Located) *Node {
	return SliceAxis(l.sites[Slots], 1, AxisRange(m.First, m.First+m.Slots()))
}

// Nodes are N things that a layer's memories write, each at one position. Most are slots.
type Nodes struct {
	// Positions and Slots are int32 [N]. A node belongs to the memory that has its slot, or to none if that is −1.
	Positions, Slots *Node
}

// in is 1 for the nodes of a memory and 0 for the others, [N, 1].
func (n Nodes) in(m Located) *Node {
	from, to := ConstAs(n.Slots, m.First), ConstAs(n.Slots, m.First+m.Slots())
	return InsertAxes(ConvertDType(And(GreaterOrEqual(n.Slots, from), LessThan(n.Slots, to)), dtypes.Float32), -1)
}

// indexIn is each node's index in a memory, or 0 for one that is not there.
func (n Nodes) indexIn(m Located) *Node {
	return Mul(AddScalar(n.Slots, -m.First), ConvertDType(Reshape(n.in(m), -1), dtypes.Int32))
}

// LinearSlots are some slots in the linear copy. A slot's activation is x·Reads + Offset, where x is what its memory
// reads at its position.
type LinearSlots struct {
	Reads, Offset *Node // [N, D] and [N, 1]
	// Writes is what each adds to its memory's output, [N, D].
	Writes *Node
}

// LinearSlots returns some slots of a memory. Nodes that are not in the memory get zeros.
func (l *FrozenLayer) LinearSlots(m Located, nodes Nodes) LinearSlots {
	indices := nodes.indexIn(m)
	own := Mul(OneHot(indices, m.Slots(), dtypes.Float32), nodes.in(m)) // [N, U]
	activations := ReduceAndKeep(Mul(ops.RowsAt(l.activationsOf(m), nodes.Positions), own), ReduceSum, -1)

	input := ops.RowsAt(l.inputOf(m), nodes.Positions)
	x, _ := l.standardised(m.Memory, input)
	store := m.Store
	if store.firesAlone() {
		store = l.subset(store, indices)
		own = Mul(OneHot(IotaLike(indices, 0), store.Slots(), dtypes.Float32), nodes.in(m))
	}
	reads := autodiff.Gradient(ReduceAllSum(Mul(l.Activate(store, x, m.First), own)), input)[0]
	return LinearSlots{
		Reads:  reads,
		Offset: Sub(activations, ReduceAndKeep(Mul(reads, input), ReduceSum, -1)),
		Writes: rescaled(m.Memory, input, Mul(l.Inputs[m.Values].Rows(indices), activations)),
	}
}

// firesAlone reports whether each slot's activation depends on no other slot's key.
func (s Store) firesAlone() bool { return s.K == 0 && s.Kind != Nearest && !s.Routing.Routed() }

// subset is [Store.Subset] in a graph, for int32 indices [N].
func (f *Forward) subset(s Store, indices *Node) Store {
	for _, field := range s.fields(f.Width, s.Slots()) {
		var part *Node
		switch whole := f.Inputs[*field.Tensor]; {
		case field.Role == ValueMatrix:
			part = whole.Rows(indices)
		case field.Role == KeyMatrix || field.Role == GateMatrix:
			part = Transpose(whole.Columns(indices), 0, 1)
		case field.Tensor == &s.KeyBias || field.Tensor == &s.Threshold:
			part = ops.RowsAt(whole.Node(), indices)
		default:
			continue
		}
		maps.Copy(f.Inputs, Bind([]Field{field}, ops.InputsOf(part)))
	}
	return s
}

// rescaled gives a memory's output the scale that its input had before it was standardised.
func rescaled(m Memory, input, output *Node) *Node {
	if !m.Standardised {
		return output
	}
	return Mul(output, deviationOf(input))
}

// Leftovers splits what a transcoded FFN wrote beside the transcoder's slots and bias. The output is the recorded
// [FFNOutput]. Both results are [T, D], and are zeros if the transcoder has no skip, or does not keep its error.
func (l *FrozenLayer) Leftovers(m Located, output *Node) (skipped, missed *Node) {
	skipped = l.skipped(m)
	if m.Decoder == nil {
		return skipped, ZerosLike(output)
	}
	return skipped, Sub(Sub(output, skipped), l.Linear(Linear{m.Values, m.Bias}, l.activationsOf(m)))
}

func (l *FrozenLayer) skipped(m Located) *Node {
	if m.Skip == nil {
		return ZerosLike(l.sites[Input])
	}
	return l.Linear(Linear{Weight: m.Skip}, l.fromCentre(m.Store, l.inputOf(m)))
}

// DirectReads has the directions along which N nodes read the sites of a layer by the direct path, which passes
// through no head and no slot. Each node reads at its own position.
type DirectReads struct {
	Input *Node // [N, D]
	Heads *Node // [N, H·E]
	// Edges has what each node of this layer adds to each node by that path, as [source, target].
	Edges *Node
}

// DirectReads takes the directions [N, D] along which some nodes read the stream after the layer back through it.
// The layer's own nodes join in on the way.
func (l *FrozenLayer) DirectReads(nodes Nodes, slots LinearSlots, after *Node) DirectReads {
	s := &directSteps{FrozenLayer: l, nodes: nodes, slots: slots}
	var input *Node
	Wire(l.Block, s, pull(func(directions *Node) { input = ops.Sum(input, directions) }))(after)
	if s.attention == nil { // An autoencoder stands between attention and every node.
		s.attention = ZerosLike(after)
	}
	count := nodes.Positions.Shape().Dim(0)
	together := Equal(Reshape(nodes.Positions, count, 1), Reshape(nodes.Positions, 1, count))
	return DirectReads{
		Input: input,
		Heads: l.Inputs[l.Block.Mix.Weight].Dots(s.attention),
		Edges: Mul(s.edges, ConvertDType(together, dtypes.Float32)),
	}
}

// A pull takes the directions [N, D] along which a site is read back to all that wrote to the site.
type pull func(directions *Node)

type directSteps struct {
	*FrozenLayer
	nodes Nodes
	slots LinearSlots
	// These are sums of all that has been pulled so far.
	attention, edges *Node
}

func (s *directSteps) Site(_ SiteKind, h pull) pull { return h }

func (s *directSteps) Add(a, b pull) pull {
	return func(directions *Node) {
		a(directions)
		b(directions)
	}
}

func (s *directSteps) Norm(n Norm, site SiteKind, x pull) pull {
	return func(directions *Node) { x(s.ThroughNorm(n, ops.RowsAt(s.sites[site], s.nodes.Positions), directions)) }
}

func (s *directSteps) Attention(pull) pull {
	return func(directions *Node) { s.attention = ops.Sum(s.attention, directions) }
}

func (s *directSteps) Memory(m Located, x pull) pull {
	own := s.nodes.in(m)
	x(Mul(s.slots.Reads, own))
	return func(directions *Node) { s.edges = ops.Sum(s.edges, Mul(ops.Dots(s.slots.Writes, directions), own)) }
}

func (s *directSteps) Replace(m Located, x, _ pull) pull { return s.Memory(m, x) }

// A replay is what a frozen layer works out again from its recordings.
type replay struct {
	forwardSteps
	// replaced has the vectors [T, D] that each memory took the place of, by the memory's index.
	replaced map[int]*Node
	mixing   mixing
	// fromPast is what the heads take from the state, [T, H·E].
	fromPast *Node
}

// replay runs the layer with its recorded sites put in. A graph drops whatever no output needs, which is most of that.
func (l *FrozenLayer) replay() *replay {
	f := *l.Forward
	f.ForwardOnly = true
	f.ShowPattern = !l.Block.Recurrent()
	f.CosSin = l.Block.Rotary.CosSin(f.Positions)
	r := &replay{Forward: &f, block: l.Block, replaced: map[int]*Node{}}
	f.Visit = func(kind SiteKind, h *Node, first int) *Node {
		switch {
		case kind == Values && !l.Block.Recurrent(): // This leaves in the heads only what comes from the state.
			return ZerosLike(h)
		case kind == Pattern: // It is over the state's places, and then the row's own.
			pattern := Reshape(h, l.Length(), l.Heads, -1)
			r.mixing.pattern = SliceAxis(pattern, 2, AxisRange(pattern.Shape().Dim(2)-l.Length()))
		case kind == Heads:
			r.fromPast = Squeeze(h, 0)
		case slices.Contains(FrozenSites(), kind):
			return InsertAxes(SliceAxis(l.sites[kind], 1, AxisRange(first, first+h.Shape().Dim(-1))), 0)
		}
		return h
	}
	Wire(l.Block, r, InsertAxes(l.sites[Input], 0))
	return r
}

func (r *replay) Attention(x *Node) *Node {
	m := r.block.Mixer
	if m.Recurrent() {
		return r.recurrence(m, x)
	}
	if r.GatedAttention {
		r.mixing.headFactors = Squeeze(Sigmoid(r.gateColumns(r.Linear(m.QKV, x))), 0)
	}
	return r.forwardSteps.Attention(x)
}

// recurrence replays a delta layer, whose state is given as recordings.
func (r *replay) recurrence(m Mixer, x *Node) *Node {
	d := m.Delta
	if r.State != nil {
		r.State = []*Node{d.Summarise(r.State, SliceAxis(r.Positions, 1, AxisElem(0)))}
	}
	p := r.recur(m, x)
	opened, factors := d.valuesOf(p.opened), p.factors()
	r.mixing = mixing{Squeeze(p.rule.Pattern(), 0), Squeeze(factors, 0), Squeeze(opened, 0)}

	// The past reaches the heads through their matrices, and through the convolution of the first few values.
	onlyRecent := Concatenate([]*Node{p.recent, ZerosLike(p.projected)}, 1)
	lingering := d.valuesOf(ops.CausalConvolution(onlyRecent, r.taps(m)))
	fromPast, _ := p.rule.Apply(apart(Mul(lingering, opened), d.Heads), p.matrices)
	r.fromPast = Squeeze(Mul(sideBySide(fromPast), factors), 0)
	return r.Linear(m.Mix, r.deltaHeads(p))
}

func (r *replay) Replace(m Located, x, h *Node) *Node {
	r.replaced[m.Index] = Squeeze(h, 0)
	return r.forwardSteps.Replace(m, x, h)
}
