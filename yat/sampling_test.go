package yat_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/yatbox/yatbox/data/textfile"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

func TestTopPDrawsFromTheFewestTokensThatReachIt(t *testing.T) {
	const draws = 4000
	model := Tiny(yat.Yat, 6)
	all, rows := vec.Softmax(Next(model, "To"), 0.7), slices.Repeat(yat.Rows(Must(model.Encode("To"))), draws)
	for _, share := range []float64{1e-9, 0.3, 0.8} {
		want, got, kept := make([]float64, len(all)), make([]float64, len(all)), 0.0
		for _, token := range vec.Top(all, len(all)) {
			if kept < share {
				want[token], kept = all[token], kept+all[token]
			}
		}
		for _, added := range Must(model.Continue(t.Context(), rows,
			yat.Sampling{Tokens: 1, Temperature: 0.7, TopP: share})) {
			if got[added[0]] += kept / draws; want[added[0]] == 0 {
				t.Fatalf("top-p %g drew token %d", share, added[0])
			}
		}
		AllNear(t, "shares", got, want, 0.025*kept)
	}
	for _, bad := range []yat.Sampling{{TopP: 1.5}, {TopP: math.NaN()}, {PresencePenalty: math.Inf(1)},
		{Likeliest: -1}} {
		bad.Tokens = 1
		Fails(t, Err(model.Generate(t.Context(), "To", bad)), "it must be")
	}
}

func TestWrittenTokensAreThoseOfWholePasses(t *testing.T) {
	model := TinyGPT2()
	row, times := yat.Row{Tokens: Must(model.Encode("To"))}, map[int32]float32{}
	for piece, err := range model.Write(t.Context(), row,
		yat.Sampling{Tokens: 20, Endless: true, Likeliest: 2, PresencePenalty: 0.1, FrequencyPenalty: 0.2}) {
		for _, drawn := range Must(piece, err).Tokens {
			logits := slices.Clone(Must(model.NextLogits(t.Context(), row)).Row(0))
			all, top := vec.Softmax(logits, 1), vec.Top(logits, 2)
			AllNear(t, "probabilities",
				[]float64{drawn.Probability, drawn.Likeliest[0].Probability, drawn.Likeliest[1].Probability},
				[]float64{all[drawn.TokenID], all[top[0]], all[top[1]]}, 1e-5)
			for token, n := range times {
				logits[token] -= 0.1 + 0.2*n
			}
			if logits[drawn.TokenID] < slices.Max(logits)-1e-4 {
				t.Fatalf("token %d is not the likeliest after the penalties", drawn.TokenID)
			}
			row.Tokens = append(row.Tokens, drawn.TokenID)
			times[drawn.TokenID]++
		}
	}
}

// withGeneration opens the tiny Llama with a generation_config.json.
func withGeneration(t *testing.T, settings string) (*yat.Model, error) {
	dir := variant(t, "llama", "", nil)
	Must(0, os.WriteFile(filepath.Join(dir, "generation_config.json"), []byte(settings), 0o600))
	return yat.Open(t.Context(), dir)
}

func TestAModelsOwnSamplingIsThatOfTransformers(t *testing.T) {
	var cases []struct {
		Settings json.RawMessage
		Text     string
		IDs      []int32
		Chances  map[int32]float64
	}
	Must(0, textfile.ReadJSON(filepath.Join(TinyDir(""), "..", "sampling.json"), &cases))
	for _, c := range cases {
		model := Must(withGeneration(t, string(c.Settings)))
		rows := yat.Rows(Must(model.Encode(c.Text)))
		sampling := model.OwnSampling(yat.Sampling{Tokens: max(len(c.IDs), 1), Temperature: 0.8, Endless: true})
		if c.IDs != nil {
			if got := Must(model.Continue(t.Context(), rows, sampling))[0]; !slices.Equal(got, c.IDs) {
				t.Errorf("%s gives %v, want %v", c.Settings, got, c.IDs)
			}
			continue
		}
		const draws = 3000
		counts := map[int32]float64{}
		for _, added := range Must(model.Continue(t.Context(), slices.Repeat(rows, draws), sampling)) {
			counts[added[0]]++
		}
		if !slices.Equal(slices.Sorted(maps.Keys(counts)), slices.Sorted(maps.Keys(c.Chances))) {
			t.Errorf("%s draws %d tokens, and transformers %d", c.Settings, len(counts), len(c.Chances))
		}
		for token, chance := range c.Chances {
			Near(t, fmt.Sprint("the share of token ", token), counts[token]/draws, chance, 4*math.Sqrt(chance/draws))
		}
	}
}

func TestAModelsOwnSamplingIsSavedAndExported(t *testing.T) {
	const settings = `{"do_sample": true, "temperature": 0.7, "top_k": 20, "repetition_penalty": 1.1,
		"num_beams": 1, "typical_p": 0.9, "min_p": null}`
	model := Must(withGeneration(t, settings))
	dir, _ := exported(t, model)
	want := yat.Sampling{Tokens: 5, Temperature: 0.7, TopK: 20, TopP: 1, RepetitionPenalty: 1.1}
	for _, model := range []*yat.Model{model, Must(yat.Load(saved(t, model.Save))), Must(yat.Open(t.Context(), dir))} {
		got := model.OwnSampling(yat.Sampling{Tokens: 5})
		if got != want || !slices.Equal(model.UnappliedSampling(), []string{"typical_p"}) {
			t.Errorf("it samples by %+v, and not by %q", got, model.UnappliedSampling())
		}
	}
	silent := yat.Sampling{Tokens: 5, Temperature: 0.8}
	if got := Must(withGeneration(t, `{"eos_token_id": 0}`)).OwnSampling(silent); got != silent {
		t.Errorf("a file with no settings gives %+v", got)
	}
	Fails(t, Err(withGeneration(t, `{"top_k": "many"}`)), "generation_config.json", "top_k")
}
