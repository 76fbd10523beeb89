package whitebox_test

import (
	"math"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

func TestAttentionIsTheSoftmaxOfQueriesAndKeys(t *testing.T) {
	model := TinyGPT2()
	request := whitebox.AttentionRequest{Query: whitebox.Query{Prompt: "The town met"}}
	all := Must(whitebox.Attention(t.Context(), model, request))
	tokens, width := Must(model.Encode("The town met")), model.Config().HeadWidth()
	if len(all.Heads) != 4 || len(all.Tokens) != len(tokens) || all.Tokens[1].TokenID != tokens[1] {
		t.Fatalf("there are %d heads, and the tokens are %v", len(all.Heads), all.Tokens)
	}
	for _, head := range all.Heads {
		queries, keys := yat.Queries.At(head.Layer), yat.Keys.At(head.Layer)
		recording := Must(model.Run(t.Context(), yat.Pass{Rows: yat.Rows(tokens), Record: []yat.Site{queries, keys}}))
		vector := func(site yat.Site, position int) []float32 {
			return recording[site][0].Row(position)[head.Head*width:][:width]
		}
		for i, got := range head.Pattern {
			scores, want := make([]float32, i+1), make([]float64, len(tokens))
			for j := range scores {
				scores[j] = float32(vec.Dot(vector(queries, i), vector(keys, j)) / math.Sqrt(float64(width)))
			}
			copy(want, vec.Softmax(scores, 1))
			AllNear(t, "the pattern", got, want, 1e-5)
		}
	}

	query := whitebox.Query{Prompt: "The town met", Position: new(2)}
	request = whitebox.AttentionRequest{Query: query, Layer: new(1), Head: new(0)}
	one := Must(whitebox.Attention(t.Context(), model, request))
	AllNear(t, "one head's pattern", one.Heads[0].Pattern[2], all.Heads[2].Pattern[2][:3], 1e-5)
	if text := one.String(); !strings.Contains(text, "head 1.0") || strings.Count(text, "\n") != 3 {
		t.Errorf("one head prints as %s", text)
	}
}

func TestAttentionRefusesWhatIsNotThere(t *testing.T) {
	query := whitebox.Query{Prompt: "The"}
	attend := func(r whitebox.AttentionRequest) error { return Err(whitebox.Attention(t.Context(), TinyGPT2(), r)) }
	Fails(t, attend(whitebox.AttentionRequest{Query: query, Head: new(2)}), "head", "0 to 1")
	Fails(t, attend(whitebox.AttentionRequest{Query: query, Layer: new(-1)}), "layer", "0 to 1")
	Fails(t, attend(whitebox.AttentionRequest{}), "empty")
}
