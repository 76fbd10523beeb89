package whitebox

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

func rank(model *yat.Model, scores []float32, top int) Ranking {
	var ranking Ranking
	for _, id := range vec.Top(unpadded(model, scores), top) {
		ranking = append(ranking, Scored{spell(model, int32(id)), int32(id), float64(scores[id])})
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

func best(model *yat.Model, scores []float32) int32 {
	return int32(vec.ArgMax(unpadded(model, scores)))
}

func spell(model *yat.Model, ids ...int32) string { return model.Tokenizer().Decode(ids...) }

func checkIDs(model *yat.Model, ids ...int32) error {
	for _, id := range ids {
		if size := model.Tokenizer().Size(); id < 0 || int(id) >= size {
			return fmt.Errorf("a token's id is %d; it must be from 0 to %d", id, size-1)
		}
	}
	return nil
}

// chosen returns the token that a request gives by its text or by its id, or nil.
func chosen(model *yat.Model, text string, id *int32) (*int32, error) {
	switch {
	case id != nil && text != "":
		return nil, fmt.Errorf("a token is given both as %q and by the id %d; give one of them", text, *id)
	case id != nil:
		return id, checkIDs(model, *id)
	case text != "":
		token, err := model.Token(text)
		return &token, err
	}
	return nil, nil
}
