package engine_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/engine"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// roomy is a tiny checkpoint on a runtime of its own, with a context that outgrows a first cache.
func roomy(t *testing.T, family string) engine.Model {
	weights, r := TinyOf(family).Weights(), engine.NewRuntime(Must(device.Open("", backend.Options{})))
	t.Cleanup(r.Close)
	weights.Config.Context = 1000
	return engine.Model{Weights: &weights, Runtime: r, Padded: sync.OnceValue(weights.Padded)}
}

func randomTokens(rng *rand.Rand, m engine.Model, count int) []int32 {
	tokens := make([]int32, count)
	for i := range tokens {
		tokens[i] = rng.Int32N(int32(m.Tokens.Rows()))
	}
	return tokens
}

func nudge(rng *rand.Rand, m engine.Model, position int) nn.Edit {
	return nn.Edit{Site: nn.Residual.At(0), Position: position, Shift: vec.Normal(rng, m.Config.Width, 1)}
}

// agrees checks a decoder's logits against a whole pass.
func agrees(t *testing.T, what string, m engine.Model, logits *nn.Tensor, rows ...nn.Row) {
	t.Helper()
	next := nn.Readout{Site: nn.Residual.At(m.Config.Layers - 1), Of: nn.Logits, At: nn.LastOf(rows)}
	whole := Must(m.Measure(t.Context(), nn.Experiment{Rows: rows, Readouts: []nn.Readout{next}}))[0]
	AllNear(t, what, logits.Values(), whole.Values(), 2e-4)
}

// join reads rows, checks the logits after them, and adds them to a decoder.
func join(t *testing.T, d *engine.Decoder, steps int, rows ...nn.Row) (sequences []*engine.Sequence) {
	t.Helper()
	var prompts []*engine.Prompt
	for _, row := range rows {
		prompts = append(prompts, &engine.Prompt{Row: row, Steps: steps})
	}
	agrees(t, "the prompts", d.Model, Must(d.Read(t.Context(), prompts)), rows...)
	for _, prompt := range prompts {
		sequences = append(sequences, d.Join(prompt))
	}
	return sequences
}

func newDecoder(t *testing.T, m engine.Model) *engine.Decoder {
	d := m.NewDecoder(m.Tokens.Rows())
	t.Cleanup(d.Close)
	return d
}

func step(t *testing.T, d *engine.Decoder) {
	t.Helper()
	if err := d.Step(); err != nil {
		t.Fatal(err)
	}
}

func TestSequencesThatComeAndGoGiveWhatWholePassesDo(t *testing.T) {
	const steps = 330 // The cache must grow.
	for seed, family := range []string{"llama", "gemma3_text", "qwen3_5"} {
		rng, m := rand.New(rand.NewPCG(uint64(seed), 0)), roomy(t, family)
		newRow := func(length int) nn.Row {
			edits := []nn.Edit{nudge(rng, m, nn.Everywhere), nudge(rng, m, length/2)}
			return nn.Row{Tokens: randomTokens(rng, m, length), Edits: edits[rng.IntN(2):]}
		}
		d := newDecoder(t, m)
		sequences := join(t, d, steps, newRow(1), newRow(300), newRow(70))
		for i := range steps {
			switch i {
			case 5, 20, 21: // The first leaves a free slot, and the others let the cache shrink.
				d.Leave(sequences[len(sequences)-1], false)
				sequences = sequences[:len(sequences)-1]
			case 10, 12:
				sequences = append(sequences, join(t, d, steps, newRow(9))...)
			}
			for n, s := range sequences {
				var edits []nn.Edit
				if n == 0 && i%100 == 1 {
					edits = []nn.Edit{nudge(rng, m, len(s.Tokens))}
				}
				s.Add(randomTokens(rng, m, 1)[0], edits, engine.Draw{})
			}
			step(t, d)
			if slices.Contains([]int{1, 2, 6, 10, 12, 22, steps - 1}, i) {
				for _, s := range sequences {
					agrees(t, fmt.Sprint(family, ", step ", i), m, s.Choice.Logits, s.Row)
				}
			}
		}
	}
}

func TestRowsThatBeginAlikeGiveWhatWholePassesDo(t *testing.T) {
	rowsBeginAlike(t, roomy(t, "gemma3_text"))
	rowsBeginAlike(t, roomy(t, "qwen3_5_text"))
}

func rowsBeginAlike(t *testing.T, m engine.Model) {
	rng := rand.New(rand.NewPCG(1, 2))
	start, edit := randomTokens(rng, m, 40), nudge(rng, m, 7)
	var rows []nn.Row
	for _, own := range []int{3, 0, 90, 1, 12, 5, 5, 2, 8, 1, 4} {
		rows = append(rows, nn.Row{Tokens: slices.Concat(start, randomTokens(rng, m, own)), Edits: []nn.Edit{edit}})
	}
	for _, position := range []int{39, 30} { // An edit ends what is shared.
		rows[4].Edits = append(rows[4].Edits, nudge(rng, m, position))
		d := newDecoder(t, m)
		sequences := join(t, d, 1, rows...)
		for _, s := range sequences {
			s.Add(randomTokens(rng, m, 1)[0], nil, engine.Draw{})
		}
		step(t, d)
		for _, s := range sequences {
			agrees(t, "a step", m, s.Choice.Logits, s.Row)
		}
	}
}

func TestOneSequencesOverflowLeavesTheOthersAlone(t *testing.T) {
	rng, m := rand.New(rand.NewPCG(3, 3)), roomy(t, "llama")
	d := newDecoder(t, m)
	sequences := join(t, d, 2, nn.Row{Tokens: randomTokens(rng, m, 5)}, nn.Row{Tokens: randomTokens(rng, m, 7)})
	huge := nn.Edit{Site: nn.Residual.At(0), Position: 5, Scale: slices.Repeat([]float32{3e38}, m.Config.Width)}
	sequences[0].Add(1, []nn.Edit{nudge(rng, m, 5), huge, huge}, engine.Draw{})
	sequences[1].Add(1, nil, engine.Draw{})
	step(t, d)
	Fails(t, sequences[0].Choice.Err, "not finite")
	d.Leave(sequences[0], true)
	sequences[1].Add(2, nil, engine.Draw{})
	step(t, d)
	agrees(t, "the other", m, sequences[1].Choice.Logits, sequences[1].Row)
}

func TestTheDeviceDrawsWhereTheCumulativeProbabilityPassesItsNumber(t *testing.T) {
	const rows, vocabulary, drawable = 40, 1000, 900
	rng, m := rand.New(rand.NewPCG(4, 4)), roomy(t, "llama")
	logits, draws := Random(rng, 2, rows, vocabulary), make([]engine.Draw, rows)
	for i := 1; i < rows; i++ {
		draws[i] = engine.Draw{Temperature: 2 * rng.Float64(), Uniform: rng.Float64()}
	}
	for i, choice := range Must(m.Choose(logits, draws, drawable)) {
		want := vec.ArgMax(logits.Row(i)[:drawable])
		if i > 0 {
			probabilities := vec.Softmax(logits.Row(i)[:drawable], draws[i].Temperature)
			left := draws[i].Uniform
			for want = 0; left >= probabilities[want]; want++ {
				left -= probabilities[want]
			}
		}
		if int(choice.Token) != want {
			t.Errorf("row %d drew %d, and not %d", i, choice.Token, want)
		}
		Near(t, "its probability", choice.LogProbability, math.Log(vec.Softmax(logits.Row(i), 1)[want]), 1e-4)
	}
}

// talk reads a row, adds some tokens, and has the runtime remember them.
func talk(t *testing.T, m engine.Model, row nn.Row, reply []int32) nn.Row {
	d := m.NewDecoder(m.Tokens.Rows())
	defer d.Close()
	s := join(t, d, len(reply), row)[0]
	for _, token := range reply {
		s.Add(token, nil, engine.Draw{})
		step(t, d)
	}
	agrees(t, "a turn", m, s.Choice.Logits, s.Row)
	d.Leave(s, true)
	return s.Row
}

func TestAConversationsPastServesAsFarAsItIsTheSame(t *testing.T) {
	rng, m := rand.New(rand.NewPCG(5, 0)), roomy(t, "llama")
	first := nn.Row{Tokens: randomTokens(rng, m, 60), Edits: []nn.Edit{nudge(rng, m, 10)}}
	next := slices.Concat(talk(t, m, first, randomTokens(rng, m, 5)).Tokens, randomTokens(rng, m, 9))
	changed := slices.Clone(next)
	changed[40] = (changed[40] + 1) % int32(m.Tokens.Rows())
	alike, other := m, m
	alike.Weights, other.Weights = m.Clone(), m.Clone()
	other.FinalNorm.Gain = m.FinalNorm.Gain.Edited(func([]float32) {})
	with := func(edit nn.Edit) nn.Row { return nn.Row{Tokens: next, Edits: []nn.Edit{first.Edits[0], edit}} }
	for name, c := range map[string]struct {
		model  engine.Model
		row    nn.Row
		shared int
	}{
		"the next turn":      {m, nn.Row{Tokens: next, Edits: first.Edits}, 65},
		"the same tensors":   {alike, nn.Row{Tokens: next, Edits: first.Edits}, 65},
		"the same prompt":    {m, first, 59},
		"another token":      {m, nn.Row{Tokens: changed, Edits: first.Edits}, 40},
		"a later edit":       {m, with(nudge(rng, m, 50)), 50},
		"an edit everywhere": {m, with(nudge(rng, m, nn.Everywhere)), 0},
		"another edit":       {m, nn.Row{Tokens: next, Edits: []nn.Edit{nudge(rng, m, 10)}}, 0},
		"other weights":      {other, nn.Row{Tokens: next, Edits: first.Edits}, 0},
	} {
		if got := c.model.Recalled(c.row); got != c.shared {
			t.Errorf("%s shares %d tokens, and not %d", name, got, c.shared)
		}
		join(t, newDecoder(t, c.model), 1, c.row)
	}
}

func TestADeltaLayersPastServesWholeOrNotAtAll(t *testing.T) {
	rng, m := rand.New(rand.NewPCG(5, 0)), roomy(t, "qwen3_5")
	onGates := []nn.Edit{{Site: nn.DeltaGates.At(0), Position: nn.Everywhere, Only: []int{5}, Scale: []float32{0.5}}}
	first := talk(t, m, nn.Row{Tokens: randomTokens(rng, m, 60), Edits: onGates}, randomTokens(rng, m, 5)).Tokens
	next := slices.Concat(first, randomTokens(rng, m, 9))
	changed := slices.Clone(next)
	changed[64] = (changed[64] + 1) % int32(m.Tokens.Rows())
	for name, c := range map[string]struct {
		tokens []int32
		shared int
	}{"the next turn": {next, 65}, "the same text": {first, 0}, "another token": {changed, 0}} {
		row := nn.Row{Tokens: c.tokens, Edits: onGates}
		if got := m.Recalled(row); got != c.shared {
			t.Errorf("%s shares %d tokens, and not %d", name, got, c.shared)
		}
		join(t, newDecoder(t, m), 1, row)
	}
	talk(t, m, nn.Row{Tokens: next, Edits: onGates}, randomTokens(rng, m, 3))
}

func TestConcurrentDecodersSharePackedWeightsAndPasts(t *testing.T) {
	m := roomy(t, "llama")
	opening := randomTokens(rand.New(rand.NewPCG(6, 0)), m, 40)
	var talking sync.WaitGroup
	for seed := range uint64(4) {
		talking.Go(func() {
			rng, row := rand.New(rand.NewPCG(seed, 1)), nn.Row{Tokens: opening}
			for range 3 {
				row = talk(t, m, row, randomTokens(rng, m, 30))
			}
		})
	}
	talking.Wait()
}
