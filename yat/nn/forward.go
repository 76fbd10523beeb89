package nn

import (
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
)

// Forward builds the graph of a forward pass.
type Forward struct {
	Config
	// Inputs has the input of the graph that stands for each tensor. Because weights are inputs, one compiled
	// program serves every layer and every edit of a model; see [Bind].
	Inputs map[*Tensor]ops.Operand
	// Visit sees each site as [B, T, width], and returns what the pass goes on with.
	// A layer may have several memories: its FFN, added slots and autoencoders. A site of slots is then visited once
	// for each memory, and first is that memory's offset in the site.
	Visit func(kind SiteKind, h *Node, first int) *Node
	// Product, if set, sees the result of each [Forward.Linear], and returns what the pass goes on with.
	Product func(*Node) *Node
	// Known, if set, replays an earlier run's products in the order of their calls, so that a backward pass need not
	// compute them again.
	Known func() *Node
	// Frozen leaves the output as it is, but takes gradients through a copy of the
	// model that is linear at this input. They are then called relevance.
	Frozen bool
	// ShowSlots lets Visit see the experts' slots. It takes a slower path, which only gradients need otherwise.
	ShowSlots bool
	View
	// everyExpert multiplies the experts that a token does not take too, so that the weights have gradients.
	everyExpert bool
}

// Model returns the logits [B, T, V] of int32 tokens [B, T]. Each site but the
// pattern passes through visit.
func (f *Forward) Model(w *Weights, tokens *Node, visit func(Site, *Node) *Node) *Node {
	f.everyExpert = true
	positions := countTo(tokens, tokens.Shape().Dim(1))
	x := f.Embed(w.Tokens, w.Positions, tokens, positions)
	for layer, block := range w.Blocks {
		f.Visit = func(kind SiteKind, h *Node, first int) *Node {
			return visit(kind.At(layer), f.steered(block, kind, h, first))
		}
		f.CosSin = block.Rotary.wholeRows(tokens, tokens.Shape().Dim(1))
		x = f.Block(block, x)
	}
	return f.Logits(w.FinalNorm, w.Unembedding, x)
}

// Block is one layer. It takes the stream x [B, T, D], and adds to it as [Wire] says.
func (f *Forward) Block(b Block, x *Node) *Node {
	return Wire(b, &forwardSteps{Forward: f, block: b}, x)
}

type forwardSteps struct {
	*Forward
	block    Block
	attended bool // After attention, only the positions of its queries are computed.
}

func (s *forwardSteps) Attention(x *Node) *Node {
	s.attended = true
	if twin := s.block.Twin.Mixer; twin != nil {
		return s.mixWithTwin(s.block.Mixer, *twin, x)
	}
	return s.mix(s.block.Mixer, x)
}

func (s *forwardSteps) Memory(m Located, x *Node) *Node {
	x = s.Visit(MemoryInputs, x, m.Index*s.Width)
	if twin := s.block.Twin.FFN; twin != nil {
		return s.recallWithTwin(m, *twin, x)
	}
	return s.recall(m, x)
}

// recall returns the sum of a memory's values, each as strongly as x fires its slot.
func (f *Forward) recall(m Located, x *Node) *Node {
	if m.Routing.Routed() && !m.Routing.Subset && !f.everyExpert {
		return f.routed(m.Store, x)
	}
	slots := f.Activate(m.Store, x, m.First) // [B, T, U]
	return f.Linear(Linear{m.Values, m.Bias}, f.Visit(Slots, slots, m.First))
}

func (s *forwardSteps) Replace(m Located, x, h *Node) *Node {
	x, restore := s.standardised(m.Memory, s.Visit(MemoryInputs, x, m.Index*s.Width))
	latents := s.Activate(m.Store, x, m.First)
	rebuilt := restore(s.Linear(Linear{m.Values, m.Bias}, s.Visit(Slots, latents, m.First)))
	switch {
	case m.Decoder != nil:
		// Decoder is the unedited Values, so this adds only what edits changed. Any linear skip cancels.
		return Add(h, Sub(rebuilt, restore(s.Linear(Linear{m.Decoder, m.Bias}, latents))))
	case m.Skip != nil:
		return Add(rebuilt, s.Linear(Linear{Weight: m.Skip}, s.fromCentre(m.Store, x)))
	}
	return rebuilt
}

func (s *forwardSteps) Norm(n Norm, _ SiteKind, x *Node) *Node {
	if s.attended {
		x = s.queried(x)
	}
	return s.Forward.Norm(n, x)
}

func (s *forwardSteps) Add(a, b *Node) *Node { return Add(s.queried(a), b) }

func (s *forwardSteps) Site(kind SiteKind, h *Node) *Node { return s.Visit(kind, h, 0) }

// Logits reads the stream [..., D] out as a score for each token, [..., V].
func (f *Forward) Logits(final Norm, unembedding *Tensor, x *Node) *Node {
	return f.Capped(f.Inputs[unembedding].Dots(f.Norm(final, x)))
}

// Capped bends logits so that they stay within the model's LogitCap, if it has one.
func (f *Forward) Capped(logits *Node) *Node {
	if f.LogitCap == 0 {
		return logits
	}
	capped := ops.SoftCap(logits, f.LogitCap)
	if !f.Frozen {
		return capped
	}
	isZero := Equal(logits, ZerosLike(logits))
	ratio := Where(isZero, OnesLike(logits), Div(capped, logits))
	return Mul(logits, StopGradient(ratio))
}

// Linear applies l to the last axis of x.
func (f *Forward) Linear(l Linear, x *Node) *Node {
	if f.Known != nil {
		return f.Inputs[l.Weight].KnownAffine(x, f.Known())
	}
	y := f.Inputs[l.Weight].Affine(x, f.node(l.Bias))
	if f.Product != nil {
		return f.Product(y)
	}
	return y
}

// freeze marks a factor that is a constant in the model's linear copy.
func (f *Forward) freeze(x *Node) *Node {
	if f.Frozen {
		return StopGradient(x)
	}
	return x
}

// along lays a vector along the last axis of x.
func (f *Forward) along(vector *Tensor, x *Node) *Node {
	return ExpandLeftToRank(f.node(vector), x.Rank())
}

func (f *Forward) plus(x *Node, bias *Tensor) *Node { return ops.Biased(x, f.node(bias)) }

// node is nil for a tensor that the model lacks.
func (f *Forward) node(t *Tensor) *Node { return f.Inputs[t].Node() }
