package yat_test

import (
	"math"
	"slices"
	"testing"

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
		for _, added := range Must(model.Continue(t.Context(), rows, yat.Sampling{Tokens: 1, Temperature: 0.7, TopP: share})) {
			if got[added[0]] += kept / draws; want[added[0]] == 0 {
				t.Fatalf("top-p %g drew token %d", share, added[0])
			}
		}
		AllNear(t, "shares", got, want, 0.025*kept)
	}
	for _, bad := range []yat.Sampling{{TopP: 1.5}, {TopP: math.NaN()}, {PresencePenalty: math.Inf(1)}, {Likeliest: -1}} {
		bad.Tokens = 1
		Fails(t, Err(model.Generate(t.Context(), "To", bad)), "it must be")
	}
}

func TestWrittenTokensAreThoseOfWholePasses(t *testing.T) {
	model := TinyGPT2()
	row, times := yat.Row{Tokens: Must(model.Encode("To"))}, map[int32]float32{}
	for piece, err := range model.Write(t.Context(), row, yat.Sampling{Tokens: 20, Endless: true, Likeliest: 2, PresencePenalty: 0.1, FrequencyPenalty: 0.2}) {
		for _, drawn := range Must(piece, err).Tokens {
			logits := slices.Clone(Must(model.NextLogits(t.Context(), row)).Row(0))
			all, top := vec.Softmax(logits, 1), vec.Top(logits, 2)
			AllNear(t, "probabilities", []float64{drawn.Probability, drawn.Likeliest[0].Probability, drawn.Likeliest[1].Probability},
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
