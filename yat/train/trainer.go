package train

import (
	"math/rand/v2"
	"slices"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A trainer holds a model and its optimizer's state on devices, and takes steps.
type trainer struct {
	placement
	recipe Recipe
	seed   uint64
	model  *yat.Model // gives the structure; its weights are stale
	groups []*group
	state  [][]device.Array // for each group, its weights and then its moments
	step   int
}

func newTrainer(p placement, from checkpoint) (*trainer, error) {
	t := &trainer{placement: p, recipe: from.Recipe, seed: from.Seed, model: from.model, step: from.Step}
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
				t.release()
				return nil, err
			}
			t.state[g] = append(t.state[g], device.Upload(d, saved.Values(), group.shape...))
		}
	}
	return t, nil
}

func (t *trainer) release() { device.Release(slices.Concat(t.state...)...) }

// stride is how many steps to take before the next report, checkpoint or stop. It is ten, unless they would take more
// than a few seconds.
func (t *trainer) stride() int {
	const most = 10
	multiplications := 30e9
	if !t.team[0].OnHost() {
		multiplications *= 2000
	}
	perStep := float64(t.model.Size()) * float64(t.recipe.Batch*t.model.Config().Context)
	return int(min(max(multiplications/perStep, 1), most))
}

// A feed is what one step needs.
type feed struct {
	windows  []int32 // [shards, rows, context + 1]
	seeds    []int32 // [shards, rngWords]
	schedule []float32
}

// rngWords is the size of a shard's random state.
const rngWords = 3

func (t *trainer) nextFeed(corpus Corpus) (feed, error) {
	windows, err := corpus.Draw(t.seed, t.step, t.recipe.Batch, t.model.Config().Context)
	f := feed{windows: slices.Concat(windows...), schedule: t.recipe.scheduleAt(t.step)}
	rng := rand.New(rand.NewPCG(^t.seed, uint64(t.step)))
	for range t.shards * rngWords {
		f.seeds = append(f.seeds, rng.Int32())
	}
	return f, err
}

// advance takes some steps, and only then fetches their losses.
func (t *trainer) advance(corpus Corpus, steps int) ([]float32, error) {
	take := t.stepInOneProgram
	if t.onCores() {
		take = t.stepOnCores
	}
	shares := make([][]device.Array, steps) // of each step's loss
	defer func() { device.Release(slices.Concat(shares...)...) }()
	for i := range shares {
		f, err := t.nextFeed(corpus)
		if err != nil {
			return nil, err
		}
		shares[i], err = take(f)
		if err != nil {
			return nil, err
		}
		t.step++
	}
	losses := make([]float32, steps)
	for i := range shares {
		for _, share := range shares[i] {
			loss, err := share.Floats()
			if err != nil {
				return nil, err
			}
			losses[i] += loss[0]
		}
	}
	return losses, nil
}

// stepInOneProgram takes a step with one launch, which writes the new state over the old. It returns the loss.
func (t *trainer) stepInOneProgram(f feed) ([]device.Array, error) {
	d, byRows := t.team[0], device.Split{1}
	inputs := []device.Array{
		device.UploadSplit(d, byRows, f.windows, t.shards, t.recipe.Batch/t.shards, t.model.Config().Context+1),
		device.Upload(d, f.seeds, t.shards, rngWords),
		device.Upload(d, f.schedule, len(f.schedule)),
	}
	for _, array := range slices.Concat(t.state...) {
		inputs = append(inputs, array.Donated())
	}
	defer device.Release(inputs...)
	outputs, err := d.RunFunc(t, t.wholeStep, inputs...)
	if err != nil {
		return nil, err
	}
	t.state = byGroup(t.groups, outputs[1:])
	return outputs[:1], nil
}

// byGroup cuts a list of all the state into that of each group.
func byGroup[T any](groups []*group, all []T) (state [][]T) {
	for _, group := range groups {
		count := 1 + group.moments()
		state = append(state, all[:count:count])
		all = all[count:]
	}
	return state
}

// snapshot keeps the state as it now stands. The function that it returns may run beside further steps, and gives
// the model and the optimizer's moments.
func (t *trainer) snapshot() func() (*yat.Model, map[string]*yat.Tensor, error) {
	var reads []func() ([]float32, error)
	for _, array := range slices.Concat(t.state...) {
		reads = append(reads, array.Snapshot())
	}
	return func() (*yat.Model, map[string]*yat.Tensor, error) {
		parameters := t.model.Parameters()
		moments := map[string]*yat.Tensor{}
		for g, own := range byGroup(t.groups, reads) {
			for k, read := range own {
				values, err := read()
				if err != nil {
					return nil, nil, err
				}
				if k > 0 {
					moments[momentName(g, k-1)] = nn.NewTensor(values, t.groups[g].shape...)
					continue
				}
				for _, m := range t.groups[g].members {
					p := &parameters[m.parameter]
					p.Tensor = nn.NewTensor(values[m.from:m.to:m.to], p.Shape()...)
				}
			}
		}
		model, err := t.model.WithParameters(parameters...)
		return model, moments, err
	}
}
