package nn

import (
	"errors"
	"fmt"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/layers/activation"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/ops"
)

// A Kind says how a memory compares its input x with its keys.
type Kind string

// The kinds of memory. With s = x·Keys + KeyBias:
const (
	Yat       Kind = "yat"        // [Kernel] of x and each key
	ReLU      Kind = "relu"       // max(s, 0)
	GELU      Kind = "gelu"       // GPT-2's tanh form of GELU(s)
	ExactGELU Kind = "exact_gelu" // s·Φ(s)
	SwiGLU    Kind = "swiglu"     // SiLU(x·Gates) ⊙ s, which has either sign
	GeGLU     Kind = "geglu"      // the same with GELU in place of SiLU
	Sparse    Kind = "topk"       // TopK: max(s, 0) for the K largest of s and their ties, else 0
	JumpReLU  Kind = "jumprelu"   // max(s, 0) where s exceeds Threshold, else 0
	Nearest   Kind = "nearest"    // 1 for the key nearest in angle to x − Centre, if the cosine exceeds Threshold
	Local     Kind = "local"      // as Yat where the squared distance to the key is under Threshold, else 0
	Prototype Kind = "prototype"  // [SphereKernel] of the K keys nearest in angle to x − Centre, less that of the next
	Triggered Kind = "triggered"  // 0, with no keys, until an edit of the [Preactivation] fires it; see [Trigger]
)

// FFNKinds lists the kinds that a transformer can be trained with.
func FFNKinds() []Kind { return []Kind{Yat, ReLU, GELU, SwiGLU} }

// A Store is a set of slots, each a key and a value. Its output is
// Activate(x)·Values + Bias, and only [Forward.Activate] differs between kinds.
type Store struct {
	Kind Kind `json:"kind"`
	// K is how many slots of a Sparse or Prototype store fire at once.
	K int `json:"k,omitzero"`
	// Unbiased says that KeyBias and Bias are nil, as they always are for Yat, Local, Nearest and Triggered.
	// A Prototype store has only Bias.
	Unbiased bool `json:"unbiased,omitzero"`
	// Routing is set in a mixture of experts, which only a layer's own FFN can be.
	Routing Routing `json:"routing,omitzero"`

	Keys   *Tensor `json:"-"` // [D, U], a key in each column
	Values *Tensor `json:"-"` // [U, D], a value in each row

	KeyBias *Tensor `json:"-"` // [U]
	Bias    *Tensor `json:"-"` // [D]
	// Offset and Epsilon are the Yat kernel's b and ε before the softplus; see [Unsoftplus].
	Offset    *Tensor `json:"-"` // scalar
	Epsilon   *Tensor `json:"-"` // scalar
	Gates     *Tensor `json:"-"` // [D, U]; a gated slot's second key
	Threshold *Tensor `json:"-"` // [U]; JumpReLU, Nearest and Local
	Centre    *Tensor `json:"-"` // [D]; Nearest and Prototype
	Router    *Tensor `json:"-"` // [D, experts]
	Owners    *Tensor `json:"-"` // [U]; each slot's expert, in a subset
}

// Slots is the number of slots.
func (s Store) Slots() int { return s.Values.Rows() }

// Signed reports whether the slots fire as freely with either sign, as gated ones do.
func (s Store) Signed() bool { return s.Gates != nil }

// Sharp reports whether the slots fire only very near their keys, so that a rounded input could miss them.
func (s Store) Sharp() bool { return s.Kind == Nearest || s.Kind == Local }

// openings give the share of its score that a smooth kind of slot lets through.
var openings = map[Kind]func(*Node) *Node{
	GELU: ops.TanhNormalCDF, ExactGELU: ops.NormalCDF, SwiGLU: Sigmoid, GeGLU: ops.TanhNormalCDF,
}

// Activate returns how strongly x [..., D] fires each slot, [..., U]. First is the
// number of the store's first slot in its layer. It multiplies every key, even in a mixture of experts.
func (f *Forward) Activate(s Store, x *Node, first int) *Node {
	visit := func(h *Node) *Node { return f.Visit(Preactivation, h, first) }
	switch s.Kind {
	case Yat:
		return f.yat(s, x, nil, visit)
	case Local:
		distance, within := f.withinReach(s, x)
		return Mul(f.yat(s, x, distance, visit), within)
	case Triggered:
		shape := append(slices.Clone(x.Shape().Dimensions[:x.Rank()-1]), s.Slots())
		return visit(BroadcastToDims(ScalarZero(x.Graph(), x.DType()), shape...))
	case Nearest:
		return f.nearest(s, x, visit)
	case Prototype:
		return f.prototype(s, x, visit)
	case SwiGLU, GeGLU:
		gate := visit(f.Linear(Linear{Weight: s.Gates}, x))
		slots := f.gated(s.Kind, gate, f.Linear(Linear{s.Keys, s.KeyBias}, x))
		if s.Routing.Routed() {
			return Mul(slots, f.forEachSlot(s, f.expertWeights(s.Routing, f.routerScores(s, x))))
		}
		return slots
	}
	score := visit(f.Linear(Linear{s.Keys, s.KeyBias}, x))
	switch s.Kind {
	case GELU, ExactGELU:
		return Mul(score, f.freeze(openings[s.Kind](score)))
	case Sparse:
		return Where(ops.Largest(score, s.K), activation.Relu(score), ZerosLike(score))
	case JumpReLU:
		return Where(GreaterThan(score, f.along(s.Threshold, score)), activation.Relu(score), ZerosLike(score))
	default:
		return activation.Relu(score)
	}
}

// gated returns the activations of gated slots, from the products with their gates and with their keys.
func (f *Forward) gated(kind Kind, gate, score *Node) *Node {
	product := Mul(Mul(gate, f.freeze(openings[kind](gate))), score)
	if f.Frozen { // Each factor gets half the gradient.
		return MulScalar(Add(product, StopGradient(product)), 0.5)
	}
	return product
}

// yat takes the squared distances from exact, if they are given, and their gradients from the kernel.
func (f *Forward) yat(s Store, x, exact *Node, visit func(*Node) *Node) *Node {
	epsilon := Softplus(f.node(s.Epsilon))
	score, distance := kernelParts(x, f.Inputs[s.Keys], Softplus(f.node(s.Offset)), epsilon)
	if exact != nil {
		distance = Add(distance, StopGradient(Sub(Add(exact, epsilon), distance)))
	}
	score = visit(score)
	if f.Frozen {
		return Mul(score, StopGradient(Div(score, distance)))
	}
	return Div(Square(score), distance)
}

// Subset returns a new store with the given slots, in that order. In an FFN they fire as before.
func (s Store) Subset(slots []int) Store {
	s = s.withOwners()
	for _, field := range s.fields(s.Values.shape[1], s.Slots()) {
		whole := *field.Tensor
		var values []float32
		switch {
		case field.Role == ValueMatrix:
			for _, slot := range slots {
				values = append(values, whole.Row(slot)...)
			}
			*field.Tensor = NewTensor(values, len(slots), whole.shape[1])
		case field.Role == KeyMatrix || field.Role == GateMatrix:
			for _, slot := range slots {
				values = append(values, whole.Column(slot)...)
			}
			*field.Tensor = NewTensor(values, len(slots), whole.Rows()).Transposed()
		case field.Tensor == &s.KeyBias || field.Tensor == &s.Threshold || field.Tensor == &s.Owners:
			for _, slot := range slots {
				values = append(values, whole.Values()[slot])
			}
			*field.Tensor = NewTensor(values, len(slots))
		}
	}
	return s
}

func (s *Store) fields(width, slots int) []Field {
	all := []Field{
		field("keys", KeyMatrix, &s.Keys, width, slots),
		field("values", ValueMatrix, &s.Values, slots, width),
	}
	switch {
	case s.Kind == Triggered:
		return all[1:]
	case s.Kind == Yat || s.Kind == Local:
		all = append(all, field("offset", KernelOffset, &s.Offset), field("epsilon", KernelEpsilon, &s.Epsilon))
	case s.Kind == Nearest:
		all = append(all, field("centre", Bias, &s.Centre, width))
	case s.Kind == Prototype:
		all = append(all, field("centre", Bias, &s.Centre, width), field("bias", Bias, &s.Bias, width))
	case !s.Unbiased:
		all = append(all, field("key_bias", Bias, &s.KeyBias, slots), field("bias", Bias, &s.Bias, width))
	}
	switch s.Kind {
	case SwiGLU, GeGLU:
		all = append(all, field("gates", GateMatrix, &s.Gates, width, slots))
	case JumpReLU, Nearest, Local:
		all = append(all, field("threshold", Bias, &s.Threshold, slots))
	}
	if s.Routing.Routed() {
		all = append(all, field("router", RouterMatrix, &s.Router, width, s.Routing.Experts))
	}
	if s.Routing.Subset {
		all = append(all, field("owners", Bias, &s.Owners, slots))
	}
	return all
}

func (s Store) check() error {
	kinds := append(FFNKinds(), ExactGELU, GeGLU, Sparse, JumpReLU, Nearest, Local, Prototype, Triggered)
	switch {
	case !slices.Contains(kinds, s.Kind):
		return fmt.Errorf("unknown kind of memory %q", s.Kind)
	case s.Values == nil || len(s.Values.shape) != 2:
		return errors.New("a memory's values must be a matrix")
	case s.Kind == Sparse:
		if err := bounds.Check("k", s.K, 1, s.Slots()); err != nil {
			return err
		}
	case s.Kind == Prototype:
		if err := bounds.Check("k", s.K, 1, s.Slots()-1); err != nil {
			return err
		}
	}
	return bounds.Check("the number of slots", s.Slots(), 1, MaxSlots)
}
