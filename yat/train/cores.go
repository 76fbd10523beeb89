package train

import (
	"slices"
	"sync/atomic"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
)

// stepOnCores takes a step on a processor, and returns shares of its loss. The team shares out the batch's shards, and
// then the groups' updates. Every sum is taken in the shards' order, so the size of the team changes no result.
func (t *trainer) stepOnCores(f feed) (losses []device.Array, err error) {
	shards, err := t.allGradients(f)
	if err != nil {
		device.Release(slices.Concat(shards...)...)
		return nil, err
	}
	for _, outputs := range shards {
		losses = append(losses, outputs[len(t.groups)])
		defer device.Release(outputs[len(t.groups)+1:]...)
	}
	return losses, t.team.Each(func(member int, _ *device.Device) (err error) {
		for g, group := range t.groups {
			if group.owner == member && err == nil {
				err = t.updateGroup(g, shards, f.schedule)
			}
		}
		return err
	})
}

// allGradients returns what [trainer.gradient] gives for each shard. If there are many, the earlier ones are summed.
func (t *trainer) allGradients(f feed) (held [][]device.Array, err error) {
	atOnce := shardsHeld(t.model.Size(), len(t.team))
	for first := 0; first < t.shards; first += atOnce {
		if len(held) > 1 {
			held, err = t.accumulated(held)
			if err != nil {
				return held, err
			}
		}
		outputs := make([][]device.Array, min(atOnce, t.shards-first))
		err = t.findGradients(f, first, outputs)
		held = append(held, outputs...)
		if err != nil {
			return held, err
		}
	}
	return held, nil
}

// mostHeld bounds the numbers in the shards' gradients that wait to be added up.
var mostHeld = 64 << 20

// shardsHeld is how many shards that allows. Each member of the team has one at least.
func shardsHeld(parameters, members int) int { return max(mostHeld/parameters, members) }

// findGradients fills in the outputs of some shards, from the first on.
func (t *trainer) findGradients(f feed, first int, outputs [][]device.Array) error {
	var weights []device.Array
	for _, state := range t.state {
		weights = append(weights, state[0])
	}
	rows, width := t.recipe.Batch/t.shards, t.model.Config().Context+1
	gradient := func(in []*graph.Node) []*graph.Node { return t.gradient(in[0], in[1], in[2:]) }
	var taken atomic.Int64
	return t.team.Each(func(_ int, d *device.Device) (err error) {
		weights, release := d.Local(weights...)
		defer release()
		for i := int(taken.Add(1)) - 1; i < len(outputs) && err == nil; i = int(taken.Add(1)) - 1 {
			windows := device.Upload(d, f.windows[(first+i)*rows*width:][:rows*width], rows, width)
			seed := device.Upload(d, f.seeds[(first+i)*rngWords:][:rngWords], rngWords)
			outputs[i], err = d.RunFunc(t, gradient, append([]device.Array{windows, seed}, weights...)...)
			device.Release(windows, seed)
		}
		return err
	})
}

// accumulated replaces some shards' outputs with their sum.
func (t *trainer) accumulated(shards [][]device.Array) ([][]device.Array, error) {
	type accumulation struct{ outputs int }
	key, all := accumulation{len(shards[0])}, slices.Concat(shards...)
	defer device.Release(all...)
	inputs, release := t.team[0].Local(all...)
	defer release()
	sum := func(in []*graph.Node) []*graph.Node { return totalsOf(in, key.outputs) }
	totals, err := t.team[0].RunFunc(key, sum, inputs...)
	return [][]device.Array{totals}, err
}

// updateGroup takes one optimizer step for a group. It releases the old state, and the group's gradients.
func (t *trainer) updateGroup(g int, shards [][]device.Array, schedule []float32) (err error) {
	group := t.groups[g]
	d := t.team[group.owner]
	all := append([]device.Array{device.Upload(d, schedule, len(schedule))}, t.state[g]...)
	defer device.Release(all...)
	fixed := len(all)
	for _, outputs := range shards {
		all = append(all, neededBy(t.groups, g, outputs)...)
		defer device.Release(outputs[g])
	}
	inputs, release := d.Local(all...)
	defer release()
	update := func(in []*graph.Node) []*graph.Node {
		return t.updated(group, in[1:fixed], totalsOf(in[fixed:], (len(in)-fixed)/len(shards)), in[0])
	}
	t.state[g], err = d.RunFunc(group, update, inputs...)
	return err
}
