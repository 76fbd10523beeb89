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

// RankingOf reads a row that has some scores and then their tokens' ids, as [nn.Top] gives.
func RankingOf(model *yat.Model, row []float32) Ranking {
	scores, ids := row[:len(row)/2], row[len(row)/2:]
	ranking := make(Ranking, len(ids))
	for i, id := range ids {
		ranking[i] = Scored{model.Tokenizer().Decode(int32(id)), int32(id), float64(scores[i])}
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

// Best is the token with the highest score.
func Best(model *yat.Model, scores []float32) int32 { return int32(vec.ArgMax(scores[:model.Spelt()])) }
