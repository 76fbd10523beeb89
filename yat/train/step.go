package train

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat"
)

// gradient returns one shard's share of each group's gradient, and of the loss. Where keys
// are pulled, the sums of their [matches] follow.
func (t *trainer) gradient(inputs []*Node) []*Node {
	windows := ops.Pick(inputs[0], inputs[2])
	seed := ops.Pick(inputs[1], inputs[2])
	packed := inputs[3:]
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
	logits := t.model.Graph(nodes, tokens, func(site yat.Site, h *Node) *Node {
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

// update returns the program that updates a group. Its inputs are the schedules, the step's index
// in them, the group's state, and the group's outputs from each shard.
func (t *trainer) update(g *group) device.Func {
	return func(inputs []*Node) []*Node {
		state, shards := inputs[2:3+g.moments()], inputs[3+g.moments():]
		totals := make([]*Node, len(shards)/t.shards) // the gradient, and the matches of keys that are pulled
		for i, shard := range shards {
			totals[i%len(totals)] = ops.Sum(totals[i%len(totals)], shard)
		}
		schedule := ops.Pick(inputs[0], inputs[1])
		next := g.update(t.recipe, state, totals[0], schedule)
		if g.pulled {
			next[0] = pulled(next[0], totals[1], MulScalar(Reshape(Slice(schedule, AxisElem(0))), t.recipe.Pull))
		}
		return next
	}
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
