package lens

import (
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Scored is a token with a score.
type Scored struct {
	Token   string  `json:"token"`
	TokenID int32   `json:"token_id"`
	Score   float64 `json:"score"`
}

// Ranking is tokens from the highest score down.
type Ranking []Scored

// Rank returns the tokens with the highest scores.
func Rank(model *yat.Model, scores []float32, top int) Ranking {
	var ranking Ranking
	for _, id := range vec.Top(unpadded(model, scores), top) {
		ranking = append(ranking, Scored{model.Tokenizer().Decode(int32(id)), int32(id), float64(scores[id])})
	}
	return ranking
}

// Tokens lists the tokens without their scores.
func (r Ranking) Tokens() []string {
	tokens := make([]string, len(r))
	for i, scored := range r {
		tokens[i] = scored.Token
	}
	return tokens
}

func (r Ranking) String() string { return strings.Trim(fmt.Sprintf("%q", r.Tokens()), "[]") }

// unpadded drops the scores of the rows that only pad the vocabulary, and spell nothing.
func unpadded(model *yat.Model, scores []float32) []float32 {
	return scores[:min(len(scores), model.Tokenizer().Size())]
}

// Best is the token with the highest score.
func Best(model *yat.Model, scores []float32) int32 {
	return int32(vec.ArgMax(unpadded(model, scores)))
}
