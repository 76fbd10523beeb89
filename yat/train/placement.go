package train

import (
	"cmp"
	"fmt"
	"math/bits"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
)

// A Precision is the type that a step multiplies in. The weights, the optimizer and the stream are always float32.
type Precision string

// The precisions. The default is BFloat16 on a GPU that has it, and otherwise Float32.
const (
	Float32  Precision = "float32"
	BFloat16 Precision = "bfloat16"
)

// A placement is where a run's steps are taken, and how its batch is cut up.
type placement struct {
	// team divides a processor's cores, or else has one member, which may stand for several devices.
	team device.Team
	// shards is the number of equal parts of a batch whose gradients are found apart, and added up.
	shards    int
	precision Precision
}

// onCores reports whether a step is shared out among a team, and is not one program.
func (p placement) onCores() bool { return p.team[0].OnHost() && p.team[0].Count() == 1 }

// fusesAttention reports whether attention is cuDNN's kernel.
func (p placement) fusesAttention(config yat.Config) bool {
	const widestHead = 128
	d := p.team[0]
	return p.precision == BFloat16 && d.TrainsInHalves && d.Count() == 1 && config.HeadWidth() <= widestHead
}

// place starts the devices for a run. If the run's batch is open, it first makes that suit them.
func (o Options) place(c *checkpoint, corpus Corpus, batchIsOpen bool) (p placement, err error) {
	config := c.model.Config()
	p.team, err = o.openTeam(shardsOf(c.Recipe.Batch, config.Context, cpuShardTokens))
	if err != nil {
		return p, err
	}
	d, devices := p.team[0], cmp.Or(o.Devices, 1)
	if batchIsOpen {
		c.Recipe.Batch = suitedBatch(c.Recipe, config.Context, corpus.TrainingTokens(), d.StepTokens)
	}
	if batchIsOpen && devices > 1 && devices <= d.Available() {
		c.Recipe.Batch += (devices - c.Recipe.Batch%devices) % devices
	}
	err = d.CheckCount(devices, c.Recipe.Batch, "rows of the batch")
	if err == nil && devices > 1 {
		p.team[0], err = d.Over(devices)
	}
	if err != nil {
		d.Finalize()
		return p, err
	}
	p.precision = cmp.Or(c.Precision, Float32)
	if c.Precision == "" && d.TrainsInHalves {
		p.precision = BFloat16
	}
	p.shards = shardsOf(c.Recipe.Batch/devices, config.Context, p.shardTokens(c.model))
	return p, nil
}

func (o Options) openTeam(most int) (device.Team, error) {
	if o.Devices == 0 || o.Devices == 1 {
		return device.OpenTeam(o.Backend, most)
	}
	d, err := device.Open(o.Backend, backend.Options{Training: true, TF32: true, Devices: o.Devices})
	return device.Team{d}, err
}

// suitedBatch grows a recipe's batch by powers of two, up to the tokens that keep a device busy. It stops before the
// run would need more than one pass over the text.
func suitedBatch(r Recipe, context, corpusTokens, stepTokens int) int {
	times := min(stepTokens, corpusTokens/r.Steps) / (r.Batch * context)
	return min(r.Batch<<max(bits.Len(uint(times))-1, 0), maxBatch)
}

// cpuShardTokens are few enough to stay in a core's cache.
const cpuShardTokens = 512

// shardTokens is the most tokens that one device takes through the model at once.
func (p placement) shardTokens(model *yat.Model) int {
	const (
		smallCard = 16 << 30
		copies    = 8 // of the weights, in moments, gradients, updates and a checkpoint
	)
	d, config := p.team[0], model.Config()
	if d.OnHost() {
		return cpuShardTokens
	}
	perToken := 4 * numbersPerToken(config, model.Vocabulary(), !p.fusesAttention(config))
	if p.precision == BFloat16 {
		perToken /= 2
	}
	room := cmp.Or(d.MemoryBytes, smallCard) - 4*copies*model.Size()
	return min(room/perToken, d.StepTokens)
}

// shardsOf cuts a batch into the fewest equal parts of at most so many tokens, or else into single rows.
func shardsOf(batch, context, tokens int) int {
	rows := min(max(tokens/context, 1), batch)
	for batch%rows != 0 {
		rows--
	}
	return batch / rows
}

func (p Precision) check() error {
	if p != "" && p != Float32 && p != BFloat16 {
		return fmt.Errorf("unknown precision %q; use %s or %s", p, Float32, BFloat16)
	}
	return nil
}
