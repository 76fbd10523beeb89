package train

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat"
)

// wholeStep is a step as one program. Its inputs are the parts of a [feed], and then the state. It returns the loss,
// and then the new state.
func (t *trainer) wholeStep(inputs []*Node) []*Node {
	windows, seeds, schedule, state := inputs[0], inputs[1], inputs[2], byGroup(t.groups, inputs[3:])
	var weights []*Node
	for _, own := range state {
		weights = append(weights, own[0])
	}
	totals := ops.SumOver(t.shards, t.gradientShapes(), windows.Graph(), func(shard *Node) []*Node {
		return t.gradient(ops.Pick(windows, shard), ops.Pick(seeds, shard), weights)
	})
	outputs := []*Node{totals[len(t.groups)]}
	for g, group := range t.groups {
		outputs = append(outputs, t.updated(group, state[g], neededBy(t.groups, g, totals), schedule)...)
	}
	return outputs
}

// gradientShapes lists the shapes of what [trainer.gradient] returns.
func (t *trainer) gradientShapes() (all [][]int) {
	for _, group := range t.groups {
		all = append(all, group.shape)
	}
	all = append(all, nil)
	if config := t.model.Config(); t.recipe.Pull != 0 {
		all = append(all, []int{config.Layers, config.Width + 2, config.Slots})
	}
	return all
}

// gradient returns one shard's share of each group's gradient, and of the loss. Where keys are pulled, the sums of
// their [matches] follow. The weights are packed, group by group.
func (t *trainer) gradient(windows, seed *Node, packed []*Node) []*Node {
	parameters := t.model.Parameters()
	nodes := make([]*Node, len(parameters))
	for g, group := range t.groups {
		for _, m := range group.members {
			flat := Slice(Reshape(packed[g], -1), AxisRange(m.from, m.to))
			nodes[m.parameter] = Reshape(flat, parameters[m.parameter].Shape()...)
		}
	}
	length := windows.Shape().Dim(1) - 1
	tokens := SliceAxis(windows, 1, AxisRange(0, length))
	targets := SliceAxis(windows, 1, AxisRange(1))
	var matched matches
	drop := dropout(t.recipe.Dropout, seed)
	logits := t.forward(nodes, tokens, func(site yat.Site, h *Node) *Node {
		if t.recipe.Pull != 0 {
			matched.visit(site, h)
		}
		return drop(site, h)
	})
	loss := DivScalar(ReduceAllSum(ops.CrossEntropy(logits, targets)), t.recipe.Batch*length)

	gradients := autodiff.Gradient(loss, nodes...)
	var outputs []*Node
	for _, group := range t.groups {
		var flat []*Node
		for _, m := range group.members {
			flat = append(flat, Reshape(gradients[m.parameter], m.to-m.from))
		}
		outputs = append(outputs, Reshape(Concatenate(flat, 0), group.shape...))
	}
	if t.recipe.Pull != 0 {
		return append(outputs, loss, matched.sums())
	}
	return append(outputs, loss)
}

func (t *trainer) forward(parameters []*Node, tokens *Node, visit func(yat.Site, *Node) *Node) *Node {
	if t.precision == BFloat16 {
		return yat.HalvedGraph(t.model, t.fusesAttention(t.model.Config()), parameters, tokens, visit)
	}
	return t.model.Graph(parameters, tokens, visit)
}

// neededBy picks what a group's update takes from the outputs of [trainer.gradient]: its gradient, and any matches.
func neededBy[T any](groups []*group, g int, outputs []T) []T {
	if groups[g].pulled {
		return []T{outputs[g], outputs[len(groups)+1]}
	}
	return []T{outputs[g]}
}

// totalsOf adds up lists of so many nodes that lie end to end, in their order.
func totalsOf(lists []*Node, length int) []*Node {
	totals := make([]*Node, length)
	for i, node := range lists {
		totals[i%length] = ops.Sum(totals[i%length], node)
	}
	return totals
}

// updated returns a group's state after a step, given the batch's totals of what it needs.
func (t *trainer) updated(g *group, state, totals []*Node, schedule *Node) []*Node {
	next := g.update(t.recipe, state, totals[0], schedule)
	if g.pulled {
		next[0] = pulled(next[0], totals[1], MulScalar(Reshape(Slice(schedule, AxisElem(0))), t.recipe.Pull))
	}
	return next
}

// dropout zeroes a share of the embedding and of what each sublayer adds to it.
func dropout(share float64, seed *Node) func(yat.Site, *Node) *Node {
	if share == 0 {
		return func(_ yat.Site, h *Node) *Node { return h }
	}
	state := ConvertDType(seed, dtypes.Uint64)
	return func(site yat.Site, h *Node) *Node {
		if site != yat.Input.At(0) && site.Kind != yat.AttentionOutput && site.Kind != yat.FFNOutput {
			return h
		}
		var noise *Node
		state, noise = RandomUniform(RNGPhilox, state, h.Shape())
		return Where(LessThan(noise, ConstAs(noise, share)), ZerosLike(h), DivScalar(h, 1-share))
	}
}
