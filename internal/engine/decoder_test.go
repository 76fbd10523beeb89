package engine_test

import (
	"fmt"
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

// agrees checks a decoder's logits against whole passes.
func agrees(t *testing.T, what string, m engine.Model, logits *nn.Tensor, rows ...nn.Row) {
	t.Helper()
	output := nn.Residual.At(m.Config.Layers - 1)
	recording := Must(m.Run(t.Context(), nn.Pass{Rows: rows, Record: []nn.Site{output}, LastOnly: true}))
	AllNear(t, what, logits.Values(), Must(m.Logits(t.Context(), recording.Last(output))).Values(), 2e-4)
}

func decode(t *testing.T, m engine.Model, steps int, rows ...nn.Row) (*engine.Decoder, *nn.Tensor) {
	t.Helper()
	d, logits, err := m.Decode(t.Context(), rows, steps)
	if err != nil {
		t.Fatal(err)
	}
	return d, logits
}

func TestADecoderGivesWhatWholePassesDo(t *testing.T) {
	const steps = 330
	for seed, family := range []string{"llama", "gemma3_text"} {
		rng, m := rand.New(rand.NewPCG(uint64(seed), 0)), roomy(t, family)
		var rows []nn.Row
		for _, length := range []int{1, 300, 70} { // The second is read in several pieces.
			rows = append(rows, nn.Row{Tokens: randomTokens(rng, m, length), Edits: []nn.Edit{nudge(rng, m, nn.Everywhere), nudge(rng, m, length/2)}})
		}
		d, logits := decode(t, m, steps, rows...)
		agrees(t, family+", the prompts", m, logits, rows...)
		for step := range steps {
			tokens, edits := randomTokens(rng, m, len(rows)), make([][]nn.Edit, len(rows))
			if step%100 == 1 {
				edits[2] = []nn.Edit{nudge(rng, m, len(rows[2].Tokens))}
			}
			for i := range rows {
				rows[i].Tokens, rows[i].Edits = append(rows[i].Tokens, tokens[i]), append(rows[i].Edits, edits[i]...)
			}
			if logits = Must(d.Next(t.Context(), tokens, edits)); step == 1 || step == steps-1 {
				agrees(t, fmt.Sprint(family, ", step ", step), m, logits, rows...)
			}
		}
		d.Close()
	}
}

func TestRowsThatBeginAlikeGiveWhatWholePassesDo(t *testing.T) {
	for seed, family := range []string{"llama", "gemma3_text"} {
		rng, m := rand.New(rand.NewPCG(uint64(seed), 2)), roomy(t, family)
		start, edit := randomTokens(rng, m, 40), nudge(rng, m, 7)
		var rows []nn.Row
		for _, own := range []int{3, 0, 90, 1, 12, 5, 5, 2, 8} { // Nine rows are padded to ten.
			rows = append(rows, nn.Row{Tokens: slices.Concat(start, randomTokens(rng, m, own)), Edits: []nn.Edit{edit}})
		}
		for _, position := range []int{39, 30} { // An edit ends what is shared.
			rows[4].Edits = append(rows[4].Edits, nudge(rng, m, position))
			d, logits := decode(t, m, 1, rows...)
			agrees(t, family+", the prompts", m, logits, rows...)
			tokens := randomTokens(rng, m, len(rows))
			for i := range rows {
				rows[i].Tokens = append(rows[i].Tokens, tokens[i])
			}
			agrees(t, family+", a step", m, Must(d.Next(t.Context(), tokens, nil)), rows...)
			d.Close()
		}
	}
}

func TestAConversationsCacheServesAsFarAsItIsTheSame(t *testing.T) {
	rng, m := rand.New(rand.NewPCG(5, 0)), roomy(t, "llama")
	first, reply := nn.Row{Tokens: randomTokens(rng, m, 60), Edits: []nn.Edit{nudge(rng, m, 10)}}, randomTokens(rng, m, 5)
	talk := func() {
		d, _ := decode(t, m, len(reply), first)
		defer d.Close()
		for _, token := range reply {
			Must(d.Next(t.Context(), []int32{token}, nil))
		}
	}
	next := slices.Concat(first.Tokens, reply, randomTokens(rng, m, 9))
	changed := slices.Clone(next)
	changed[40] = (changed[40] + 1) % int32(m.Tokens.Rows())
	other := m
	other.Weights = m.Clone()
	for name, c := range map[string]struct {
		model  engine.Model
		row    nn.Row
		shared int
	}{
		"the next turn":      {m, nn.Row{Tokens: next, Edits: first.Edits}, 65},
		"the same prompt":    {m, first, 59},
		"another token":      {m, nn.Row{Tokens: changed, Edits: first.Edits}, 40},
		"a later edit":       {m, nn.Row{Tokens: next, Edits: []nn.Edit{first.Edits[0], nudge(rng, m, 50)}}, 50},
		"an edit everywhere": {m, nn.Row{Tokens: next, Edits: []nn.Edit{first.Edits[0], nudge(rng, m, nn.Everywhere)}}, 0},
		"another edit":       {m, nn.Row{Tokens: next, Edits: []nn.Edit{nudge(rng, m, 10)}}, 0},
		"other weights":      {other, nn.Row{Tokens: next, Edits: first.Edits}, 0},
	} {
		if talk(); c.model.Recalled(c.row) != c.shared {
			t.Errorf("%s does not share %d tokens", name, c.shared)
		}
		talk()
		d, logits := decode(t, c.model, 1, c.row)
		agrees(t, name, c.model, logits, c.row)
		d.Close()
		c.model.Recalled(c.row)
	}
}

func TestConcurrentDecodersSharePackedWeightsAndCaches(t *testing.T) {
	m := roomy(t, "llama")
	opening := randomTokens(rand.New(rand.NewPCG(6, 0)), m, 40)
	var talking sync.WaitGroup
	for seed := range uint64(4) {
		talking.Go(func() {
			rng, row := rand.New(rand.NewPCG(seed, 1)), nn.Row{Tokens: slices.Clone(opening)}
			for range 3 {
				d, logits, err := m.Decode(t.Context(), []nn.Row{row}, 30)
				for _, token := range randomTokens(rng, m, 30) {
					if row.Tokens = append(row.Tokens, token); err == nil {
						logits, err = d.Next(t.Context(), []int32{token}, nil)
					}
				}
				agrees(t, "a turn", m, Must(logits, err), row)
				d.Close()
			}
		})
	}
	talking.Wait()
}
