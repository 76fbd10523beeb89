package train

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
)

// A trainer holds a model and its optimizer's state on devices, and takes steps.
type trainer struct {
	team   device.Team
	recipe Recipe
	seed   uint64
	model  *yat.Model // gives the structure; its weights are stale
	groups []*group
	state  [][]device.Value // for each group, its weights and then its moments
	step   int
	// A batch is cut into shards, which the team shares out. The cut does not
	// depend on the size of the team, so neither does the order of any sum.
	shards  int
	indices [][]device.Value // 0, 1, 2… on each device, to pick from a stretch
}

// stretch is how many steps' batches are uploaded, and losses read back, at once.
const stretch = 10

// stride is how many steps to take before the next report, checkpoint or stop:
// a stretch, unless that would keep a CPU for more than a few seconds.
func (t *trainer) stride() int {
	const multiplications = 30e9
	if t.team[0].Kind == backend.CUDA {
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
	defer device.Catch(&err)
	t := &trainer{recipe: from.Recipe, seed: from.Seed, model: from.model, step: from.Step}
	t.shards = shardsOf(t.recipe.Batch, t.model.Config().Context)
	t.team = device.Must(device.OpenTeam(name, t.shards))
	if t.team[0].Kind == backend.CUDA {
		t.shards = 1
	}
	parameters := t.model.Parameters()
	t.groups = groupsOf(parameters, t.recipe)
	shareOut(t.groups, len(t.team))
	for g, group := range t.groups {
		var weights []float32
		for _, i := range group.members {
			weights = append(weights, parameters[i].Values()...)
		}
		d := t.team[group.owner]
		state := []device.Value{d.Floats(weights, group.shape...)}
		for moment := range group.moments() {
			saved, err := from.moment(g, moment, group.shape)
			if err != nil {
				t.close()
				return nil, err
			}
			state = append(state, d.Floats(saved.Values(), group.shape...))
		}
		t.state = append(t.state, state)
	}
	t.indices = make([][]device.Value, len(t.team))
	for member, d := range t.team {
		for i := range stretch * t.shards {
			t.indices[member] = append(t.indices[member], d.Ints([]int32{int32(i)}))
		}
	}
	return t, nil
}

func (t *trainer) close() {
	device.Free(slices.Concat(append(t.state, t.indices...)...)...)
	t.team.Close()
}

// A feed is one device's copy of what a stretch of steps needs.
type feed struct{ tokens, seeds, schedule device.Value }

// advance takes up to a stretch of steps, and returns their losses.
func (t *trainer) advance(corpus *data.Corpus, steps int) (_ []float32, err error) {
	defer device.Catch(&err)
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
			d.Ints(tokens, stretch*t.shards, t.recipe.Batch/t.shards, length+1),
			d.Ints(seeds, stretch*t.shards, rngWords),
			d.Floats(schedule, stretch, len(schedule)/stretch),
		}
		defer device.Free(feeds[member].tokens, feeds[member].seeds, feeds[member].schedule)
	}
	var pending []device.Value
	defer func() { device.Free(pending...) }()
	for i := range steps {
		pending = append(pending, t.takeStep(i, feeds)...)
	}
	losses := make([]float32, steps)
	for i, loss := range pending {
		losses[i/t.shards] += device.Read(loss)[0]
	}
	return losses, nil
}

// takeStep takes step i of a stretch, and returns each shard's share of the loss.
func (t *trainer) takeStep(i int, feeds []feed) (losses []device.Value) {
	var weights []device.Value
	for _, state := range t.state {
		weights = append(weights, state[0])
	}
	gradients := make([][]device.Value, t.shards)
	var taken atomic.Int64
	t.team.Each(func(member int, d *device.Device) {
		weights, release := d.Local(weights...)
		defer release()
		for shard := int(taken.Add(1)) - 1; shard < t.shards; shard = int(taken.Add(1)) - 1 {
			inputs := []device.Value{feeds[member].tokens, feeds[member].seeds, t.indices[member][i*t.shards+shard]}
			gradients[shard] = d.Call("gradient", t.gradient, append(inputs, weights...)...)
		}
	})
	t.team.Each(func(member int, d *device.Device) {
		for g, group := range t.groups {
			if group.owner != member {
				continue
			}
			spent := slices.Clone(t.state[g])
			for _, shard := range gradients {
				spent = append(spent, shard[g])
			}
			inputs, release := d.Local(append([]device.Value{feeds[member].schedule, t.indices[member][i]}, spent...)...)
			t.state[g] = d.Call("update"+strconv.Itoa(g), t.update(group), inputs...)
			release()
			device.Free(spent...)
		}
	})
	for _, shard := range gradients {
		losses = append(losses, shard[len(t.groups)])
	}
	t.step++
	return losses
}

// gradient returns one shard's share of each group's gradient, and of the loss.
func (t *trainer) gradient(inputs []*Node) []*Node {
	windows, seed, packed := ops.Pick(inputs[0], inputs[2]), ops.Pick(inputs[1], inputs[2]), inputs[3:]
	parameters := t.model.Parameters()
	nodes := make([]*Node, len(parameters))
	for g, group := range t.groups {
		for i, span := range group.spans(parameters) {
			nodes[i] = Reshape(Slice(Reshape(packed[g], -1), AxisRange(span[0], span[1])), parameters[i].Shape()...)
		}
	}
	length := windows.Shape().Dim(1) - 1
	tokens, targets := SliceAxis(windows, 1, AxisRange(0, length)), SliceAxis(windows, 1, AxisRange(1))
	logits := t.model.Graph(nodes, tokens, dropout(t.recipe.Dropout, seed))
	loss := DivScalar(ReduceAllSum(ops.CrossEntropy(logits, targets)), t.recipe.Batch*length)

	gradients := autodiff.Gradient(loss, nodes...)
	var outputs []*Node
	for _, group := range t.groups {
		var flat []*Node
		for _, i := range group.members {
			flat = append(flat, Reshape(gradients[i], gradients[i].Shape().Size()))
		}
		outputs = append(outputs, Reshape(Concatenate(flat, 0), group.shape...))
	}
	return append(outputs, loss)
}

func (t *trainer) update(g *group) device.Func {
	return func(inputs []*Node) []*Node {
		state, shards := inputs[2:3+g.moments()], inputs[3+g.moments():]
		var gradient *Node
		for _, shard := range shards {
			gradient = ops.Sum(gradient, shard)
		}
		return g.update(t.recipe, state, gradient, ops.Pick(inputs[0], inputs[1]))
	}
}

// dropout zeroes a share of the embedding and of what each sublayer adds to it.
func dropout(share float64, seed *Node) func(yat.Site, *Node) *Node {
	if share == 0 {
		return nil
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

// download returns the model as it now stands, and the optimizer's moments.
func (t *trainer) download() (_ *yat.Model, _ map[string]*yat.Tensor, err error) {
	defer device.Catch(&err)
	parameters, moments := t.model.Parameters(), map[string]*yat.Tensor{}
	for g, group := range t.groups {
		weights := device.Read(t.state[g][0])
		for i, span := range group.spans(parameters) {
			parameters[i].Tensor = yat.NewTensor(weights[span[0]:span[1]:span[1]], parameters[i].Shape()...)
		}
		for moment, value := range t.state[g][1:] {
			moments[momentName(g, moment)] = yat.NewTensor(device.Read(value), group.shape...)
		}
	}
	model, err := t.model.WithParameters(parameters...)
	return model, moments, err
}
