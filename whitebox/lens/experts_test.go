package lens

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

func TestOnlyARouterThatReadsTheTokenHasFavouringTokens(t *testing.T) {
	routing, rng := nn.Routing{Experts: 32, Chosen: 8}, rand.New(rand.NewPCG(1, 1))
	zipf := rand.NewZipf(rng, 1.2, 1, 5000)
	tokens := make([]int32, 2000)
	scores := Random(rng, 1, len(tokens), routing.Experts).AllRows()
	for i := range tokens {
		tokens[i] = int32(zipf.Uint64())
	}
	count := func() choiceCounts {
		var choices [][]nn.Choice
		for _, row := range scores {
			choices = append(choices, routing.Choose(row))
		}
		return countChoices(routing.Experts, tokens, choices)
	}
	counts := count()
	for expert := range routing.Experts {
		if found := counts.favouring(expert); len(found) > 0 {
			t.Errorf("by chance, expert %d is favoured by %v", expert, found)
		}
	}
	for i, token := range tokens {
		if token == 20 {
			scores[i][7] += 4
		}
	}
	if found := count().favouring(7); !slices.Equal(found, []int32{20}) {
		t.Errorf("the planted expert is favoured by %v", found)
	}
}

func TestAnExpertWritesItsSlotsMeanOutput(t *testing.T) {
	model := FittedOn(TinyOf("granitemoe"), data.Soliloquy)
	config, site := model.Config(), yat.Slots.At(1)
	reading := Must(Read(t.Context(), model, Request{Experts: AllExperts(model), Layer: &site.Layer, Lens: Exact}))
	rows := Must(fitOf(model).rows(t.Context()))
	var fired [][]float32
	for _, row := range Must(model.Run(t.Context(), yat.Pass{Rows: rows, Record: []yat.Site{site}}))[site] {
		fired = append(fired, row.AllRows()[skipped(rows):]...)
	}
	means, values := yat.Matrix(fired...).MeanRow(), model.Weights().Blocks[1].Memories[0].Values
	for _, e := range reading.Experts {
		output := make([]float32, config.Width)
		for _, slot := range config.SlotsOf(e.Expert) {
			vec.AddScaled(output, float64(means[slot]), values.Row(slot))
		}
		scores := Must(Exact.Scores(t.Context(), model, output))[0][:model.Spelt()]
		if best := vec.Top(scores, 1)[0]; e.Chosen > 0 && e.Writes[0].TokenID != int32(best) {
			t.Errorf("expert %d writes %v, want token %d first", e.Expert, e.Writes, best)
		}
		firing := 0.0
		for _, activations := range fired {
			if activations[config.SlotsOf(e.Expert)[0]] != 0 {
				firing++
			}
		}
		Near(t, "the share that takes it", e.Chosen, firing/float64(len(fired)), 1e-3)
	}
	Fails(t, Err(Read(t.Context(), model, Request{Experts: []int{99}})), "the expert", "99")
	Fails(t, Err(Read(t.Context(), TinyOf("llama"), Request{Experts: []int{0}})), "no experts")
}
