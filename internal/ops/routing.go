package ops

import (
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
)

// A Routing sends each of N tokens to K of some experts, and multiplies it by the matrices of those alone.
//
// A graph's shapes are fixed, and how many tokens an expert gets is not. So the choices are sorted by expert into
// tiles of a fixed height, and each expert's last tile is padded. There is room for the worst case, so no token is
// dropped, but a loop multiplies only the tiles that are in use.
//
// Below, an expert has I slots, and its matrices are parts of keys [D, experts·I] and values [experts·I, D].
type Routing struct {
	experts int
	choices *Node // int32 [N, K]
	used    *Node // bool [N, K]; nil if all choices are
	usual   int   // about how many of a token's choices are used
	tiles   *tiles
}

// Route returns the routing of int32 choices [N, K]. A token's choices must differ.
func Route(choices *Node, experts int) *Routing {
	return &Routing{experts: experts, choices: choices, usual: choices.Shape().Dim(1)}
}

// RouteWhere returns the routing in which every token chooses every expert, but only the choices that a mask
// [N, experts] marks are multiplied. A token usually has so many of those.
func RouteWhere(mask *Node, usual int) *Routing {
	choices := Iota(mask.Graph(), shapes.Make(dtypes.Int32, mask.Shape().Dimensions...), 1)
	return &Routing{experts: mask.Shape().Dim(1), choices: choices, used: mask, usual: usual}
}

// Scatter lays out the entries [N, K, I] of the chosen experts among zeros for the others, as [N, experts·I].
func (r *Routing) Scatter(chosen *Node) *Node {
	tokens, width := chosen.Shape().Dim(0), chosen.Shape().Dim(2)
	zeros := Zeros(chosen.Graph(), shapes.Make(chosen.DType(), tokens*r.experts, width))
	return Reshape(ScatterSum(zeros, r.places(), Reshape(chosen, -1, width), false, true), tokens, -1)
}

// Gather undoes [Routing.Scatter].
func (r *Routing) Gather(all *Node) *Node {
	tokens := all.Shape().Dim(0)
	chosen := Gather(Reshape(all, tokens*r.experts, -1), r.places())
	return Reshape(chosen, tokens, r.choices.Shape().Dim(1), -1)
}

// places returns the index of each choice among all the tokens' experts, [N·K, 1].
func (r *Routing) places() *Node {
	return Reshape(Add(MulScalar(IotaLike(r.choices, 0), r.experts), r.choices), -1, 1)
}

// A Routed is a matrix under a routing. Gradients pass through its products to the other factor only.
type Routed struct {
	routing *Routing
	matrix  Operand
	stacked bool
}

// Keys returns the map from tokens [N, D] to their products with their experts' keys, [N, K, I].
func (r *Routing) Keys(keys Operand) Routed { return Routed{r, keys, false} }

// Values returns the map from the slots of the chosen experts, [N, K, I], to the sum of their values, [N, D].
func (r *Routing) Values(values Operand) Routed { return Routed{r, values, true} }

// Apply returns the product, which has no gradient until it has been through [Routed.Known].
func (m Routed) Apply(x *Node) *Node { return m.times(x, false) }

// Known gives the product of x, whose value has been found, its gradient.
func (m Routed) Known(x, value *Node) *Node {
	return known(x, value, func(gradient *Node) *Node { return m.times(gradient, true) })
}

// Mixture returns the output [N, D] of gated experts for tokens x [N, D], with weights [N, K, 1]. It has no gradient.
// It takes each tile through all three matrices, which saves two of the three loops.
func (r *Routing) Mixture(x, weights *Node, gates, keys, values Operand, activate func(gate, key *Node) *Node) *Node {
	matrices := []Routed{r.Keys(gates), r.Keys(keys), r.Values(values)}
	if !slices.ContainsFunc(matrices, Routed.needsTiles) {
		return matrices[2].Apply(Mul(activate(matrices[0].Apply(x), matrices[1].Apply(x)), weights))
	}
	t := r.tiled()
	weights = Gather(Reshape(weights, -1, 1), MinScalar(t.choices, weights.Shape().Size()-1)) // [tiles, height, 1]
	return t.loop(x, t.tokens, t.tokens, x.Shape().Dimensions, func(tile, rows *Node) *Node {
		product := withExpert(Pick(t.experts, tile), matrices, func(own []Operand) *Node {
			return own[2].Affine(activate(own[0].Affine(rows, nil), own[1].Affine(rows, nil)), nil)
		})
		return Mul(product, Pick(weights, tile))
	})
}

// needsTiles is false where there are so few choices that a loop would cost more than it saves.
func (m Routed) needsTiles() bool {
	r := m.routing
	tokens, each := r.choices.Shape().Dim(0), r.choices.Shape().Dim(1)
	if HasKernels(r.choices) {
		return r.used != nil || tokens > 1 || m.matrix.hasPackedExperts()
	}
	return r.used != nil || tokens*each > r.experts
}

// A routedProduct is a product by a routed matrix or by its transpose.
type routedProduct struct {
	Routed
	transposed bool
	// summed says that it takes a row for each choice, and gives one for each token. Otherwise it does the reverse.
	summed bool
	// tokens is N, and each is K.
	tokens, each int
}

func (m Routed) times(x *Node, transposed bool) *Node {
	size := m.routing.choices.Shape().Dimensions
	p := routedProduct{m, transposed, m.stacked != transposed, size[0], size[1]}
	rows := Reshape(StopGradient(x), -1, x.Shape().Dim(-1))
	var y *Node
	switch {
	case m.needsTiles():
		y = p.inTiles(rows)
	case HasKernels(x):
		y = p.oneByOne(rows)
	default:
		y = p.atOnce(rows)
	}
	if !p.summed {
		y = Reshape(y, p.tokens, p.each, -1)
	}
	return StopGradient(y)
}

// atOnce is for a compiler, which makes one kernel of it that reads only the chosen experts.
func (p routedProduct) atOnce(x *Node) *Node {
	experts := Reshape(p.routing.choices, -1)
	var matrices *Node
	inputsLast := p.transposed
	if p.matrix.experts != nil {
		matrices = p.matrix.experts.widened(experts)
		inputsLast = !inputsLast
	} else {
		matrices = p.plainBlocks(experts)
	}
	matrices = Reshape(matrices, p.tokens, p.each, matrices.Shape().Dim(1), matrices.Shape().Dim(2))
	x = Reshape(x, p.tokens, -1, x.Shape().Dim(-1))
	var y *Node
	if inputsLast {
		y = ReduceSum(Mul(matrices, InsertAxes(x, 2)), 3)
	} else {
		y = ReduceSum(Mul(matrices, InsertAxes(x, -1)), 2)
	}
	if p.summed {
		return ReduceSum(y, 1)
	}
	return y
}

// oneByOne is for a single token.
func (p routedProduct) oneByOne(x *Node) *Node {
	products := make([]*Node, p.each)
	for k := range products {
		row := x
		if p.summed {
			row = Slice(x, AxisElem(k))
		}
		expert := Reshape(SliceAxis(p.routing.choices, 1, AxisElem(k)))
		products[k] = p.block(expert).times(row, p.transposed)
	}
	if p.summed {
		return ReduceAndKeep(Concatenate(products, 0), ReduceSum, 0)
	}
	return Concatenate(products, 0)
}

func (p routedProduct) inTiles(x *Node) *Node {
	t := p.routing.tiled()
	multiply := func(tile, rows *Node) *Node {
		return withExpert(Pick(t.experts, tile), []Routed{p.Routed}, func(own []Operand) *Node {
			return own[0].times(rows, p.transposed)
		})
	}
	width := p.matrix.Shape()[1]
	if p.transposed {
		width = p.matrix.Shape()[0]
	}
	if p.summed {
		return t.loop(x, t.choices, t.tokens, []int{p.tokens, width}, multiply)
	}
	return t.loop(x, t.tokens, t.choices, []int{p.tokens * p.each, width / p.routing.experts}, multiply)
}

// withExpert applies a function to one expert's block of each of some matrices. Its number is an int32 scalar.
//
// Only a constant can be packed, and a graph can't index its constants. So with packed matrices each expert has a
// branch of its own, which is found by halving their range.
func withExpert(expert *Node, matrices []Routed, apply func(own []Operand) *Node) *Node {
	var among func(from, to int) *Node
	among = func(from, to int) *Node {
		if to-from > 1 {
			g, middle := expert.Graph(), (from+to)/2
			lower := NewClosure(g, func(*Graph) []*Node { return []*Node{among(from, middle)} })
			upper := NewClosure(g, func(*Graph) []*Node { return []*Node{among(middle, to)} })
			return If(LessThan(expert, Const(g, int32(middle))), lower, upper)[0]
		}
		own := make([]Operand, len(matrices))
		for i, m := range matrices {
			if m.matrix.hasPackedExperts() {
				own[i] = m.matrix.experts.expert(from)
			} else {
				own[i] = m.block(expert)
			}
		}
		return apply(own)
	}
	if slices.ContainsFunc(matrices, func(m Routed) bool { return m.matrix.hasPackedExperts() }) {
		return among(0, matrices[0].routing.experts)
	}
	return among(0, 1)
}

// block returns the matrix of an expert whose number is an int32 scalar.
func (m Routed) block(expert *Node) Operand {
	if m.matrix.experts != nil {
		return m.matrix.experts.block(expert)
	}
	return Plain(Squeeze(m.plainBlocks(Reshape(expert, 1)), 0))
}

// plainBlocks returns the matrices [n, in, out] of some experts [n], from a matrix that is not stored by experts.
func (m Routed) plainBlocks(experts *Node) *Node {
	whole, count := m.matrix.Node(), m.routing.experts
	experts = InsertAxes(experts, -1)
	if m.stacked {
		return Gather(Reshape(whole, count, -1, whole.Shape().Dim(1)), experts)
	}
	slots := whole.Shape().Dim(1) / count
	return GatherSlices(whole, []int{1}, MulScalar(experts, slots), []int{slots}, false)
}
