package nn

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
)

// A Routing makes an FFN a mixture of experts. An expert is a block of slots, and the blocks are equal and in order.
// A router scores the experts for each token. The slots of the Chosen best fire, times their expert's weight, and all
// other slots are 0. The zero value is an FFN with no router.
type Routing struct {
	Experts int `json:"experts"`
	Chosen  int `json:"chosen"`
	// OverAll says that the weights are a softmax over all the experts. Otherwise it is over the chosen ones.
	OverAll bool `json:"over_all,omitzero"`
	// Subset says that these are only some of the experts' slots, in any order; see [Store].Owners.
	Subset bool `json:"subset,omitzero"`
}

// MaxExperts bounds the experts of one layer.
const MaxExperts = 1024

// Routed reports whether there is a router.
func (r Routing) Routed() bool { return r.Experts > 0 }

func (r Routing) check(kind Kind, slots int, unbiased bool) error {
	if r == (Routing{}) {
		return nil
	}
	err := cmp.Or(
		bounds.Check("the number of experts", r.Experts, 2, MaxExperts),
		bounds.Check("the number of experts that a token takes", r.Chosen, 1, r.Experts))
	switch {
	case err != nil:
		return err
	case slots%r.Experts != 0 && !r.Subset:
		return fmt.Errorf("%d experts don't divide the %d slots", r.Experts, slots)
	case kind != SwiGLU || !unbiased:
		return fmt.Errorf("experts must be of the kind %s, with no biases", SwiGLU)
	}
	return nil
}

// A Choice is an expert that a token takes, with its weight.
type Choice struct {
	Expert int     `json:"expert"`
	Weight float64 `json:"weight"`
}

// Choose returns the experts that a vector of the [Router] picks, the heaviest first.
func (r Routing) Choose(scores []float32) []Choice {
	weights := vec.Softmax(scores, 1)
	best := vec.Top(scores, r.Chosen)
	total := 0.0
	for _, expert := range best {
		total += weights[expert]
	}
	if r.OverAll {
		total = 1
	}
	choices := make([]Choice, len(best))
	for i, expert := range best {
		choices[i] = Choice{expert, weights[expert] / total}
	}
	return choices
}

// ExpertSlots is how many slots each expert has. It is for a config that is routed.
func (c Config) ExpertSlots() int { return c.Slots / c.Routing.Experts }

// ExpertOf returns the expert that has a slot. It returns nil for a model with no experts, and for an added slot.
func (c Config) ExpertOf(slot int) *int {
	if !c.Routing.Routed() || c.Routing.Subset || slot < 0 || slot >= c.Slots {
		return nil
	}
	return new(slot / c.ExpertSlots())
}

// SlotsOf lists an expert's slots.
func (c Config) SlotsOf(expert int) []int {
	return vec.Range(c.Slots)[expert*c.ExpertSlots():][:c.ExpertSlots()]
}

// FiringExperts is for the [Slots] of a mixture of experts, when only the chosen ones fire. For each place it gives
// those experts' slots, an expert after another, and then the experts' numbers: [places, Chosen·slots + Chosen].
func FiringExperts(routing Routing) *Reduction {
	type firingExperts Routing
	return &Reduction{Key: firingExperts(routing), Build: func(r Reading) *Node {
		places := r.Vectors.Shape().Dim(0)
		byExpert := Reshape(r.Vectors, places, routing.Experts, -1)
		_, experts := ops.Top(ReduceMax(Abs(byExpert), -1), routing.Chosen)
		slots := Reshape(ops.PickInRows(byExpert, experts), places, -1)
		return Concatenate([]*Node{slots, ConvertDType(experts, dtypes.Float32)}, -1)
	}}
}

// routerScores returns the experts' scores for the tokens x [B, T, D].
func (f *Forward) routerScores(s Store, x *Node) *Node {
	return f.Visit(Router, f.Linear(Linear{Weight: s.Router}, x), 0)
}

// choose returns the choices that some scores [..., experts] make, and their weights [N, K, 1].
func (f *Forward) choose(r Routing, scores *Node) (*ops.Routing, *Node) {
	scores = Reshape(scores, -1, r.Experts)
	if r.OverAll {
		scores = Softmax(scores, -1)
	}
	weights, choices := TopK(scores, r.Chosen, -1)
	if !r.OverAll {
		weights = Softmax(weights, -1)
	}
	return ops.Route(StopGradient(choices), r.Experts), InsertAxes(f.freeze(weights), -1)
}

// routed returns what a mixture of experts makes of x [B, T, D]. It multiplies only the chosen experts' matrices.
func (f *Forward) routed(s Store, x *Node) *Node {
	routing, weights := f.choose(s.Routing, f.routerScores(s, x))
	tokens := Reshape(x, -1, f.Width)
	inRows := func(h *Node) *Node { return Reshape(h, x.Shape().Dim(0), x.Shape().Dim(1), -1) }
	if f.ForwardOnly && !f.ShowSlots && f.Product == nil {
		activate := func(gate, score *Node) *Node { return f.gated(s.Kind, gate, score) }
		gates, keys, values := f.Inputs[s.Gates], f.Inputs[s.Keys], f.Inputs[s.Values]
		return inRows(routing.Mixture(tokens, weights, gates, keys, values, activate))
	}

	// The sites show all U slots. Unless a visit touches them, those wide arrays are never computed.
	visit := func(kind SiteKind, chosen *Node) (all *Node, touched bool) {
		wide := inRows(routing.Scatter(chosen))
		visited := f.Visit(kind, wide, 0)
		return Reshape(visited, -1, s.Slots()), visited != wide
	}
	gate := f.routedLinear(routing.Keys(f.Inputs[s.Gates]), tokens) // [B·T, K, U/experts]
	if all, touched := visit(Preactivation, gate); touched {
		gate = routing.Gather(all)
	}
	slots := Mul(f.gated(s.Kind, gate, f.routedLinear(routing.Keys(f.Inputs[s.Keys]), tokens)), weights)
	if all, touched := visit(Slots, slots); touched {
		return inRows(f.anySlots(s, all))
	}
	return inRows(f.routedLinear(routing.Values(f.Inputs[s.Values]), slots))
}

// anySlots returns the weighted sum of values for slots [N, U] that may have been edited, so any of them may fire.
// It multiplies only the experts that have a firing slot, but it gives every slot its gradient.
func (f *Forward) anySlots(s Store, slots *Node) *Node {
	values := f.Inputs[s.Values]
	product := f.taped(func() *Node {
		byExpert := Reshape(slots, slots.Shape().Dim(0), s.Routing.Experts, -1)
		largest := ReduceMax(Abs(byExpert), -1)
		fires := NotEqual(largest, ZerosLike(largest))
		return ops.RouteWhere(fires, s.Routing.Chosen).Values(values).Apply(byExpert)
	})
	if f.ForwardOnly {
		return product
	}
	return values.KnownAffine(slots, product)
}

// routedLinear is [Forward.Linear] for a routed matrix.
func (f *Forward) routedLinear(matrix ops.Routed, x *Node) *Node {
	product := f.taped(func() *Node { return matrix.Apply(x) })
	if f.ForwardOnly {
		return product
	}
	return matrix.Known(x, product)
}

// taped returns a product from an earlier run if that is known, and otherwise computes it.
func (f *Forward) taped(compute func() *Node) *Node {
	switch {
	case f.Known != nil:
		return f.Known()
	case f.Product != nil:
		return f.Product(compute())
	}
	return compute()
}

// expertWeights returns each expert's weight in the shape of the scores. It is 0 unless the expert is chosen.
func (f *Forward) expertWeights(r Routing, scores *Node) *Node {
	routing, weights := f.choose(r, scores)
	return ReshapeWithShape(routing.Scatter(weights), scores.Shape())
}

// forEachSlot gives each slot its expert's entry of some numbers [..., experts], as [..., U].
func (f *Forward) forEachSlot(s Store, byExpert *Node) *Node {
	if s.Routing.Subset {
		owners := OneHot(ConvertDType(f.node(s.Owners), dtypes.Int32), s.Routing.Experts, byExpert.DType())
		return ops.Dots(byExpert, StopGradient(owners))
	}
	size := slices.Clone(byExpert.Shape().Dimensions)
	repeated := BroadcastToDims(InsertAxes(byExpert, -1), append(slices.Clone(size), s.Slots()/s.Routing.Experts)...)
	size[len(size)-1] = s.Slots()
	return Reshape(repeated, size...)
}

// withOwners returns a mixture of experts with each slot's expert listed, so that the slots can be rearranged.
func (s Store) withOwners() Store {
	if !s.Routing.Routed() || s.Routing.Subset {
		return s
	}
	s.Routing.Subset = true
	s.Owners = Filled(0, s.Slots())
	for slot := range s.Owners.values {
		s.Owners.values[slot] = float32(slot / (s.Slots() / s.Routing.Experts))
	}
	return s
}
