package yat

import (
	"cmp"
	"errors"
	"sort"
	"strings"

	"github.com/yatbox/yatbox/internal/bounds"
)

// A Text is what a model is asked about. Every verb takes one, and only [Model.Tokenize] reads it.
type Text struct {
	Prompt string  `json:"prompt,omitempty" placeholder:"P" doc:"The text before the prediction."`
	Tokens []int32 `json:"token_ids,omitempty" kong:"-" maxItems:"256" doc:"These stand in for the prompt. Nothing is put before them."`
}

// Asked returns the text of any request that embeds one.
func (t Text) Asked() Text { return t }

// Tokenized is a text as the model reads it. It may be longer than the context; see [Model.Window].
type Tokenized struct {
	IDs []int32
	// Text is all the tokens spelt out, and Ends is where in it each one ends.
	Text string
	Ends []int
}

// Tokenize returns a text's tokens.
func (m *Model) Tokenize(text Text) (t Tokenized, err error) {
	switch {
	case len(text.Tokens) == 0:
		t.IDs, err = m.Encode(text.Prompt)
	case text.Prompt != "":
		err = errors.New("there are both a prompt and its tokens; give one of them")
	default:
		t.IDs, err = text.Tokens, CheckTokens(m, text.Tokens...)
	}
	if err != nil {
		return Tokenized{}, err
	}
	var spelt strings.Builder
	for _, piece := range m.Pieces(t.IDs) {
		spelt.WriteString(piece)
		t.Ends = append(t.Ends, spelt.Len())
	}
	t.Text = spelt.String()
	return t, nil
}

// Covering returns the range of the tokens that touch a range of bytes of the text.
func (t Tokenized) Covering(from, to int) (first, end int) {
	return sort.SearchInts(t.Ends, from+1), sort.SearchInts(t.Ends, to) + 1
}

// A Token is one token, as results show it.
type Token struct {
	Token   string `json:"token"`
	TokenID int32  `json:"token_id"`
}

// Spell returns the tokens that have some ids.
func Spell(m *Model, ids ...int32) []Token {
	tokens := make([]Token, len(ids))
	for i, id := range ids {
		tokens[i] = Token{m.tokenizer.Decode(id), id}
	}
	return tokens
}

// CheckTokens returns an error, with the valid range, if the model's tokenizer lacks an id.
func CheckTokens(m *Model, ids ...int32) (err error) {
	for _, id := range ids {
		err = cmp.Or(err, bounds.Check("a token's id", int(id), 0, m.tokenizer.Size()-1))
	}
	return err
}
