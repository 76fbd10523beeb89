package train

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// A trainer holds a model and its optimizer's state on devices, and takes steps.
type trainer struct {
	team   device.Team
	recipe Recipe
	seed   uint64
	model  *yat.Model // gives the structure; its weights are stale
	groups []*group
	state  [][]device.Array // for each group, its weights and then its moments
	step   int
	// A batch is cut into shards, which the team shares out. The cut does not
	// depend on the size of the team, so neither does the order of any sum.
	shards  int
	indices [][]device.Array // 0, 1, 2… on each device, to pick from a stretch
}

// stretch is how many steps' batches are uploaded, and losses read back, at once.
const stretch = 10

// stride is how many steps to take before the next report, checkpoint or stop:
// a stretch, unless that would keep a CPU for more than a few seconds.
func (t *trainer) stride() int {
	const multiplications = 30e9
	if !t.team[0].OnHost() {
		return stretch
	}
	return min(max(multiplications/(t.model.Size()*t.recipe.Batch*t.model.Config().Context), 1), stretch)
}

// rngWords is the size of a shard's random state.
const rngWords = 3

// shardsOf cuts a batch into equal parts small enough to stay in a core's cache.
func shardsOf(batch, context int) int {
	const shardTokens = 512
	rows := min(max(shardTokens/context, 1), batch)
	for batch%rows != 0 {
		rows--
	}
	return batch / rows
}

func newTrainer(name backend.Name, from checkpoint) (_ *trainer, err error) {
	t := &trainer{recipe: from.Recipe, seed: from.Seed, model: from.model, step: from.Step}
	t.shards = shardsOf(t.recipe.Batch, t.model.Config().Context)
	t.team, err = device.OpenTeam(name, t.shards)
	if err != nil {
		return nil, err
	}
	if !t.team[0].OnHost() {
		t.shards = 1
	}
	parameters := t.model.Parameters()
	t.groups = groupsOf(parameters, t.recipe)
	shareOut(t.groups, len(t.team))
	t.state = make([][]device.Array, len(t.groups))
	for g, group := range t.groups {
		var weights []float32
		for _, m := range group.members {
			weights = append(weights, parameters[m.parameter].Values()...)
		}
		d := t.team[group.owner]
		t.state[g] = []device.Array{device.Upload(d, weights, group.shape...)}
		for moment := range group.moments() {
			saved, err := from.moment(g, moment, group.shape)
			if err != nil {
				t.close()
				return nil, err
			}
			t.state[g] = append(t.state[g], device.Upload(d, saved.Values(), group.shape...))
		}
	}
	t.indices = make([][]device.Array, len(t.team))
	for member, d := range t.team {
		for i := range stretch * t.shards {
			t.indices[member] = append(t.indices[member], device.Upload(d, []int32{int32(i)}))
		}
	}
	return t, nil
}

func (t *trainer) close() {
	device.Release(slices.Concat(append(t.state, t.indices...)...)...)
	t.team.Close()
}

// A feed is one device's copy of what a stretch of steps needs.
type feed struct{ tokens, seeds, schedule device.Array }

// advance takes up to a stretch of steps, and returns their losses.
func (t *trainer) advance(corpus *data.Corpus, steps int) ([]float32, error) {
	length := t.model.Config().Context
	var tokens, seeds []int32
	var schedule []float32
	for step := t.step; step < t.step+stretch; step++ {
		tokens = append(tokens, slices.Concat(corpus.Batch(t.seed, step, t.recipe.Batch, length)...)...)
		schedule = append(schedule, t.recipe.scheduleAt(step)...)
		rng := rand.New(rand.NewPCG(^t.seed, uint64(step)))
		for range t.shards * rngWords {
			seeds = append(seeds, rng.Int32())
		}
	}
	feeds := make([]feed, len(t.team))
	for member, d := range t.team {
		feeds[member] = feed{
			device.Upload(d, tokens, stretch*t.shards, t.recipe.Batch/t.shards, length+1),
			device.Upload(d, seeds, stretch*t.shards, rngWords),
			device.Upload(d, schedule, stretch, len(schedule)/stretch),
		}
		defer device.Release(feeds[member].tokens, feeds[member].seeds, feeds[member].schedule)
	}
	var pending []device.Array
	defer func() { device.Release(pending...) }()
	for i := range steps {
		shares, err := t.takeStep(i, feeds)
		if err != nil {
			return nil, err
		}
		pending = append(pending, shares...)
	}
	losses := make([]float32, steps)
	for i, share := range pending {
		loss, err := share.Floats()
		if err != nil {
			return nil, err
		}
		losses[i/t.shards] += loss[0]
	}
	return losses, nil
}

// takeStep takes step i of a stretch, and returns each shard's share of the loss.
func (t *trainer) takeStep(i int, feeds []feed) (losses []device.Array, err error) {
	var weights []device.Array
	for _, state := range t.state {
		weights = append(weights, state[0])
	}
	shards := make([][]device.Array, t.shards) // what [trainer.gradient] returns for each
	var taken atomic.Int64
	err = t.team.Each(func(member int, d *device.Device) (err error) {
		weights, release := d.Local(weights...)
		defer release()
		for shard := int(taken.Add(1)) - 1; shard < t.shards && err == nil; shard = int(taken.Add(1)) - 1 {
			inputs := []device.Array{feeds[member].tokens, feeds[member].seeds, t.indices[member][i*t.shards+shard]}
			shards[shard], err = d.RunFunc(t, t.gradient, append(inputs, weights...)...)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	err = t.team.Each(func(member int, _ *device.Device) (err error) {
		for g, group := range t.groups {
			if group.owner == member && err == nil {
				err = t.updateGroup(g, shards, feeds[member].schedule, t.indices[member][i])
			}
		}
		return err
	})
	for _, shard := range shards {
		losses = append(losses, shard[len(t.groups)])
	}
	t.step++
	return losses, err
}

// updateGroup takes one optimizer step for a group. It releases the old state and the group's outputs from each shard.
func (t *trainer) updateGroup(g int, shards [][]device.Array, schedule, index device.Array) (err error) {
	group := t.groups[g]
	spent := slices.Clone(t.state[g])
	for _, shard := range shards {
		spent = append(spent, shard[g])
		if group.pulled {
			spent = append(spent, shard[len(t.groups)+1])
		}
	}
	defer device.Release(spent...)
	d := t.team[group.owner]
	inputs, release := d.Local(append([]device.Array{schedule, index}, spent...)...)
	defer release()
	t.state[g], err = d.RunFunc(group, t.update(group), inputs...)
	return err
}

// download returns the model as it now stands, and the optimizer's moments.
func (t *trainer) download() (*yat.Model, map[string]*yat.Tensor, error) {
	parameters := t.model.Parameters()
	moments := map[string]*yat.Tensor{}
	for g, group := range t.groups {
		for k, array := range t.state[g] {
			values, err := array.Floats()
			if err != nil {
				return nil, nil, err
			}
			if k > 0 {
				moments[momentName(g, k-1)] = nn.NewTensor(values, group.shape...)
				continue
			}
			for _, m := range group.members {
				p := &parameters[m.parameter]
				p.Tensor = nn.NewTensor(values[m.from:m.to:m.to], p.Shape()...)
			}
		}
	}
	model, err := t.model.WithParameters(parameters...)
	return model, moments, err
}
