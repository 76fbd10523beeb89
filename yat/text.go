package yat

import (
	"cmp"
	"errors"
	"fmt"
	"sort"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/bounds"
)

// A Text is what a model is asked about: a prompt, a conversation or tokens. Every verb takes one, and only
// [Model.Tokenize] reads it.
type Text struct {
	Prompt   string         `json:"prompt,omitempty" placeholder:"P" doc:"The text before the prediction."`
	Chat     bool           `json:"chat,omitempty" doc:"Give the prompt as a user's turn, in the model's template."`
	System   string         `json:"system,omitempty" placeholder:"S" doc:"The system message of that chat."`
	Messages []data.Message `json:"messages,omitempty" placeholder:"F" doc:"Earlier turns. A last reply is continued."`
	Tokens   []int32        `json:"token_ids,omitempty" kong:"-" doc:"In place of a prompt. No start token is added."`

	Variables chat.Variables `json:"chat_template_kwargs,omitempty" kong:"-" doc:"The template's, as enable_thinking."`
}

// IsChat reports whether the text is a conversation.
func (t Text) IsChat() bool { return t.Chat || t.System != "" || len(t.Messages) > 0 }

// conversation returns all the messages of a chat, with the prompt as the last.
func (t Text) conversation() (messages []data.Message) {
	if t.System != "" {
		messages = append(messages, data.Message{Role: chat.System, Content: t.System})
	}
	messages = append(messages, t.Messages...)
	if t.Prompt != "" {
		messages = append(messages, data.Message{Role: chat.User, Content: t.Prompt})
	}
	return messages
}

// Followed returns the text with a continuation. In a chat that is the assistant's reply, unless nothing has been
// said yet, and then it is the user's turn. An empty continuation changes nothing.
func (t Text) Followed(m *Model, continuation string) Text {
	if continuation == "" {
		return t
	}
	if !t.IsChat() || t.Prompt == "" && t.Messages == nil {
		t.Prompt += Spaced(m, t.Prompt, continuation)
		return t
	}
	reply := data.Message{Role: chat.Assistant, Content: continuation}
	return Text{Messages: append(t.conversation(), reply), Variables: t.Variables}
}

// Asked returns the text of any request that embeds one.
func (t Text) Asked() Text { return t }

// Tokenized is a text as the model reads it.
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

// ErrChatTooLong refuses a chat that does not fit the model's context. Cutting it would drop its system message
// and break the template's markers.
var ErrChatTooLong = errors.New("the chat does not fit the context")

// Tokenize returns a text's tokens. Plain text may be longer than the context; see [Model.Window]. For a chat that
// is, it returns the tokens together with [ErrChatTooLong].
func (m *Model) Tokenize(text Text) (Tokenized, error) {
	switch {
	case len(text.Tokens) > 0 && (text.Prompt != "" || text.IsChat()):
		return Tokenized{}, errors.New("there are both a prompt and its tokens; give one of them")
	case len(text.Tokens) > 0:
		return m.spelt(text.Tokens, CheckTokens(m, text.Tokens...))
	case text.IsChat():
		return m.tokenizeChat(text.conversation(), text.Variables)
	}
	return m.spelt(m.Encode(text.Prompt))
}

func (m *Model) tokenizeChat(messages []data.Message, variables chat.Variables) (Tokenized, error) {
	conversation, err := tokenizers.ChatTemplate(m.tokenizer).With(variables).Prompt(messages)
	if err != nil {
		return Tokenized{}, err
	}
	t, err := m.spelt(m.tokenizer.Encode(conversation.Text)) // The template has any start token that it needs.
	if err != nil {
		return Tokenized{}, err
	}
	for i, content := range conversation.Contents {
		turn := Turn{Role: messages[i].Role}
		if content.End > content.Start && t.Text == conversation.Text { // A tokenizer may respell a text.
			turn.First, turn.End = t.Covering(content.Start, content.End)
		}
		t.Turns = append(t.Turns, turn)
	}
	if len(t.IDs) > m.config.Context {
		return t, fmt.Errorf("%w: it has %d tokens, and the model reads %d; drop or shorten some messages",
			ErrChatTooLong, len(t.IDs), m.config.Context)
	}
	return t, nil
}

// spelt returns tokens with their text, unless making them failed.
func (m *Model) spelt(ids []int32, err error) (Tokenized, error) {
	if err != nil {
		return Tokenized{}, err
	}
	t := Tokenized{IDs: ids}
	var text strings.Builder
	for _, piece := range m.Pieces(ids) {
		text.WriteString(piece)
		t.Ends = append(t.Ends, text.Len())
	}
	t.Text = text.String()
	return t, nil
}

// Room is how many tokens can be generated after some tokens with the model still seeing all of them.
// The last of those is predicted from a full context, and is not read.
func (m *Model) Room(tokens []int32) int { return m.config.Context - len(tokens) + 1 }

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
