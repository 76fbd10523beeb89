package train

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A group is parameters that are optimized alike, kept on the device as one
// array: Muon's are a stack of equal matrices, and Adam's are one long vector.
// A few large arrays compile and run faster than many small ones.
type group struct {
	members  []span
	shape    []int
	muonRate float64 // zero for Adam
	parts    int     // how many matrices lie side by side in each; Muon does better on them singly
	pulled   bool    // whether these are keys that [Recipe.Pull] moves
	owner    int     // the member of the team that updates it
}

// A span is where one of the model's parameters, by its index, lies in its group's flattened array.
type span struct{ parameter, from, to int }

func groupsOf(parameters []yat.Parameter, recipe Recipe) []*group {
	muonRates := map[nn.Role]float64{
		nn.QKVMatrix: recipe.AttentionRate, nn.OutputMatrix: recipe.AttentionRate,
		nn.KeyMatrix: recipe.KeyRate, nn.GateMatrix: recipe.KeyRate, nn.ValueMatrix: recipe.ValueRate,
	}
	adam := &group{shape: []int{0}}
	groups := []*group{adam}
	byRole := map[string]*group{}
	for i, p := range parameters {
		size := len(p.Values())
		if muonRates[p.Role] == 0 {
			adam.members = append(adam.members, span{i, adam.shape[0], adam.shape[0] + size})
			adam.shape[0] += size
			continue
		}
		key := fmt.Sprint(p.Role, p.Shape()) // Layers with different mixers have matrices of different shapes.
		g := byRole[key]
		if g == nil {
			g = &group{
				shape:    append([]int{0}, p.Shape()...),
				muonRate: muonRates[p.Role],
				parts:    1,
				pulled:   p.Role == nn.KeyMatrix && recipe.Pull != 0,
			}
			// With grouped-query attention, Q, K and V differ in size, so the matrix stays whole.
			if p.Role == nn.QKVMatrix && g.shape[2] == 3*g.shape[1] {
				g.parts = 3
			}
			groups = append(groups, g)
			byRole[key] = g
		}
		g.members = append(g.members, span{i, g.shape[0] * size, (g.shape[0] + 1) * size})
		g.shape[0]++
	}
	return groups
}

// shareOut assigns each group, the largest first, to the team member that has the least work so far.
func shareOut(groups []*group, members int) {
	cost := func(g *group) int {
		if g.muonRate == 0 {
			return 0
		}
		return g.shape[1] * g.shape[2]
	}
	loads := make([]int, members)
	largestFirst := func(a, b *group) int { return cost(b) - cost(a) }
	for _, g := range slices.SortedStableFunc(slices.Values(groups), largestFirst) {
		g.owner = slices.Index(loads, slices.Min(loads))
		loads[g.owner] += cost(g)
	}
}

// moments is how many arrays of state the group's optimizer keeps.
func (g *group) moments() int {
	if g.muonRate == 0 {
		return 2
	}
	return 1
}

// scheduleAt is what an update needs to know of the step: the factor on the
// rates, and Adam's two bias corrections.
func (r Recipe) scheduleAt(step int) []float32 {
	taken := float64(step + 1)
	return vec.Convert[float32]([]float64{r.rateAt(step), 1 - math.Pow(r.Beta1, taken), 1 - math.Pow(r.Beta2, taken)})
}

// update takes the group's weights followed by its moments, and returns them after one step.
func (g *group) update(r Recipe, state []*Node, gradient, schedule *Node) []*Node {
	at := func(i int) *Node { return Reshape(Slice(schedule, AxisElem(i))) }
	var direction *Node
	var moments []*Node
	if g.muonRate == 0 {
		direction, moments = ops.Adam(gradient, state[1], state[2], r.Beta1, r.Beta2, at(1), at(2))
	} else {
		momentum := Add(MulScalar(state[1], r.Momentum), gradient)
		ahead := Add(gradient, MulScalar(momentum, r.Momentum))
		stacked := Concatenate(Split(ahead, 2, g.parts), 0)
		direction = Concatenate(Split(orthogonalised(stacked), 0, g.parts), 2)
		moments = []*Node{momentum}
	}
	if r.WeightDecay != 0 {
		direction = Add(direction, MulScalar(state[0], r.WeightDecay))
	}
	rate := MulScalar(at(0), cmp.Or(g.muonRate, r.AdamRate))
	return append([]*Node{Sub(state[0], Mul(direction, rate))}, moments...)
}

// orthogonalised pushes the singular values of each matrix of a stack towards 1,
// by the Newton-Schulz iteration of Muon (Jordan et al., 2024).
func orthogonalised(x *Node) *Node {
	x = Mul(x, Rsqrt(AddScalar(ReduceAndKeep(Square(x), ReduceSum, 1, 2), 1e-20)))
	for range 5 {
		const a, b, c = 3.4445, -4.7750, 2.0315
		gram := Einsum("nij,nkj->nik", x, x)
		polynomial := Add(MulScalar(gram, b), MulScalar(Einsum("nij,njk->nik", gram, gram), c))
		x = Add(MulScalar(x, a), Einsum("nij,njk->nik", polynomial, x))
	}
	return x
}
