package yat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/vec"
)

// Sampling says how text is generated.
type Sampling struct {
	// Tokens is how many tokens to add.
	Tokens int
	// Temperature divides the logits. Zero takes the likeliest token.
	Temperature float64
	// Seed fixes the random draws.
	Seed uint64
	// Paired gives every row the same draws, so that rows differ only where
	// their prompts or edits make them.
	Paired bool
}

// MaxGenerated is the most tokens that one call adds to a row.
const MaxGenerated = 1 << 20

// Generate continues a prompt, and returns the new text alone. Once the text
// outgrows the context, the model sees its end.
func (m *Model) Generate(ctx context.Context, prompt string, sampling Sampling) (string, error) {
	tokens, err := m.Encode(prompt)
	if err != nil {
		return "", err
	}
	sampling.Paired = true // so that a seed gives the same text here as in a sweep
	added, err := m.Continue(ctx, Rows(tokens), sampling)
	if err != nil {
		return "", err
	}
	return m.tokenizer.Decode(added[0]...), nil
}

// Continue generates for many encoded prompts as one batch, and returns the new
// tokens of each. Rows may be of any length. Their edits must apply [Everywhere].
func (m *Model) Continue(ctx context.Context, rows []Row, sampling Sampling) (added [][]int32, err error) {
	defer device.Catch(&err)
	device.Check(m.checkGeneration(rows, sampling))
	grown, draws := slices.Clone(rows), make([]*rand.Rand, len(rows))
	for i := range rows {
		stream := uint64(i)
		if sampling.Paired {
			stream = math.MaxUint64
		}
		grown[i].Tokens, draws[i] = slices.Clone(rows[i].Tokens), rand.New(rand.NewPCG(sampling.Seed, stream))
	}
	lanes := m.lanesFor(len(rows), sampling.Tokens)
	count := min(len(lanes), len(rows))
	lanes[0].device.Each(ctx, count, func(lane int) {
		from, to := lane*len(rows)/count, (lane+1)*len(rows)/count
		g := generation{model: m.On(lanes[lane]), rows: grown[from:to], draws: draws[from:to], sampling: sampling}
		g.whileItFits(ctx)
		g.sliding(ctx)
	})
	for i, row := range grown {
		added = append(added, row.Tokens[len(rows[i].Tokens):])
	}
	return added, nil
}

func (m *Model) checkGeneration(rows []Row, sampling Sampling) error {
	if !(sampling.Temperature >= 0) || math.IsInf(sampling.Temperature, 0) {
		return fmt.Errorf("the temperature is %g; it must be 0 or a positive number", sampling.Temperature)
	}
	for _, row := range rows {
		if row.Input != nil || slices.ContainsFunc(row.Edits, func(e Edit) bool { return e.Position != Everywhere }) {
			return errors.New("generation takes no recorded input, and only edits that apply everywhere")
		}
	}
	return cmp.Or(checkRange("the number of tokens", sampling.Tokens, 1, MaxGenerated), m.checkPass(m.nextPass(rows)))
}

// nextPass is the pass that predicts the token after each row.
func (m *Model) nextPass(rows []Row) Pass {
	rows = slices.Clone(rows)
	for i := range rows {
		rows[i].Tokens = m.Window(rows[i].Tokens)
	}
	return Pass{Rows: rows, Record: []Site{m.Output()}, LastOnly: true}
}

// A generation adds tokens to rows, in place.
type generation struct {
	model    *Model
	rows     []Row
	sampling Sampling
	draws    []*rand.Rand
	done     int
}

// whileItFits generates with a key-value cache until a row fills the context.
func (g *generation) whileItFits(ctx context.Context) {
	m, longest := g.model, 0
	for _, row := range g.rows {
		longest = max(longest, len(row.Tokens))
	}
	steps := min(g.sampling.Tokens, m.config.Context-longest+1)
	if steps < 2 {
		return
	}
	r := device.Must(m.Runtime())
	b := &batch{model: m, runtime: r, rows: g.rows, height: padded(len(g.rows), 3), length: m.paddedLength(longest, 1)}
	caches := make([]layerCache, m.config.Layers)
	for layer := range caches {
		caches[layer].capacity = m.paddedLength(longest+steps-1, 1)
		defer caches[layer].replace(nil)
	}
	// Feeding a small model a short prompt token by token takes far less time than
	// compiling the programs that would take it whole.
	const shortPrompt = 32
	if longest <= shortPrompt && !m.wide() {
		b.prime(caches, longest-1)
	}
	for g.done < steps {
		device.Check(ctx.Err())
		g.extend(ctx, b.advance(caches))
	}
}

// sliding generates the rest. Positions are absolute, so once the window moves
// no cached key is right, and each token costs a whole pass.
func (g *generation) sliding(ctx context.Context) {
	for g.done < g.sampling.Tokens {
		recording := device.Must(g.model.Run(ctx, g.model.nextPass(g.rows)))
		g.extend(ctx, recording.Last(g.model.Output()))
	}
}

func (g *generation) extend(ctx context.Context, outputs *Tensor) {
	logits := device.Must(g.model.Logits(ctx, outputs))
	for i := range g.rows {
		g.rows[i].Tokens = append(g.rows[i].Tokens, sample(logits.Row(i), g.sampling.Temperature, g.draws[i]))
	}
	g.done++
}

func sample(logits []float32, temperature float64, draws *rand.Rand) int32 {
	best := vec.ArgMax(logits)
	if temperature == 0 {
		return int32(best)
	}
	remaining := draws.Float64()
	for token, probability := range vec.Softmax(logits, temperature) {
		if remaining -= probability; remaining < 0 {
			return int32(token)
		}
	}
	return int32(best)
}
