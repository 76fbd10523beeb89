package yat

import (
	"cmp"
	"errors"
	"sort"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/bounds"
)

// A Text is what a model is asked about: a prompt, a conversation or tokens. Every verb takes one, and only [Model.Tokenize] reads it.
type Text struct {
	Prompt   string         `json:"prompt,omitempty" placeholder:"P" doc:"The text before the prediction."`
	Chat     bool           `json:"chat,omitempty" doc:"Give the prompt as a user's turn, in the model's own chat template."`
	System   string         `json:"system,omitempty" placeholder:"S" doc:"The system message of that chat."`
	Messages []data.Message `json:"messages,omitempty" placeholder:"F" doc:"The chat's earlier turns, each a role and its content. If the assistant's comes last, it is continued."`
	Tokens   []int32        `json:"token_ids,omitempty" kong:"-" doc:"These stand in for the prompt. Nothing is put before them."`
}

// IsChat reports whether the text is a conversation.
func (t Text) IsChat() bool { return t.Chat || t.System != "" || len(t.Messages) > 0 }

func (t Text) conversation() (messages []data.Message) {
	if t.System != "" {
		messages = append(messages, data.Message{Role: "system", Content: t.System})
	}
	if messages = append(messages, t.Messages...); t.Prompt != "" {
		messages = append(messages, data.Message{Role: "user", Content: t.Prompt})
	}
	return messages
}

// Asked returns the text of any request that embeds one.
func (t Text) Asked() Text { return t }

// Tokenized is a text as the model reads it. It may be longer than the context; see [Model.Window].
type Tokenized struct {
	IDs []int32
	// Text is all the tokens spelt out, and Ends is where in it each one ends.
	Text string
	Ends []int
	// Turns says which tokens are each message's content.
	Turns []Turn
}

// A Turn is the tokens IDs[First:End] of one message. There are none where the template hides their place.
type Turn struct {
	Role  string `json:"role"`
	First int    `json:"first"`
	End   int    `json:"end"`
}

// Tokenize returns a text's tokens.
func (m *Model) Tokenize(text Text) (t Tokenized, err error) {
	var chat chat.Conversation
	switch given := len(text.Tokens) > 0; {
	case given && (text.Prompt != "" || text.IsChat()):
		err = errors.New("there are both a prompt and its tokens; give one of them")
	case given:
		t.IDs, err = text.Tokens, CheckTokens(m, text.Tokens...)
	case text.IsChat():
		if chat, err = tokenizers.Chat(m.tokenizer, text.conversation()); err == nil {
			t.IDs, err = m.tokenizer.Encode(chat.Text) // The template has the start token, if the model wants one.
		}
	default:
		t.IDs, err = m.Encode(text.Prompt)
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
	for i, content := range chat.Contents {
		turn := Turn{Role: text.conversation()[i].Role}
		if content.End > content.Start && t.Text == chat.Text { // A tokenizer may respell a text.
			turn.First, turn.End = t.Covering(content.Start, content.End)
		}
		t.Turns = append(t.Turns, turn)
	}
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
