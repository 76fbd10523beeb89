package verbs

import (
	"context"
	"errors"
	"fmt"

	"github.com/yatbox/yatbox/yat"
)

type tokenized struct {
	Tokens []yat.Token `json:"tokens"`
	// Start says that the first is the model's start token.
	Start bool `json:"start"`
	// Dropped is how many tokens are too many for the context. Other verbs drop the first of a plain prompt's,
	// and refuse a chat.
	Dropped int        `json:"dropped"`
	Turns   []yat.Turn `json:"turns,omitempty"`
	// Text is all the tokens spelt out, and Ends is at which of its bytes each one ends.
	Text string `json:"text"`
	Ends []int  `json:"ends"`
}

func (t *tokenized) String() string {
	text := "position      id  token"
	for position, token := range t.Tokens {
		text += fmt.Sprintf("\n%8d  %6d  %q", position, token.TokenID, token.Token)
	}
	return text
}

func tokens(ctx context.Context, model *yat.Model, text yat.Text) (*tokenized, error) {
	t, err := model.Tokenize(text)
	if errors.Is(err, yat.ErrChatTooLong) { // Its tokens show what to shorten.
		frontOf(ctx).Note(err.Error())
	} else if err != nil {
		return nil, err
	}
	return &tokenized{
		Tokens:  yat.Spell(model, t.IDs...),
		Start:   model.Started(t.IDs) > 0,
		Dropped: len(t.IDs) - len(model.Window(t.IDs)),
		Turns:   t.Turns,
		Text:    t.Text,
		Ends:    t.Ends,
	}, nil
}
