package subject

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/yat"
)

// A Frame is what stands around a prompt: plain text before it, or a conversation in the model's chat template.
// The zero value is nothing.
type Frame struct {
	Before, After string
	Chat          bool
	End           []int32 // closes a reply in a chat
}

// Plain is the frame of some words before the prompt, less the characters that the model lacks.
func Plain(model *yat.Model, before string) Frame {
	return Frame{Before: tokenizers.DropUnknown(model.Tokenizer(), before)}
}

// Chat is the frame of a user's turn after some messages. The template runs once, however many prompts are then put in it.
func Chat(model *yat.Model, earlier ...data.Message) (f Frame, err error) {
	const mark = "\ue000"
	chat, err := tokenizers.Chat(model.Tokenizer(), append(slices.Clone(earlier), data.Message{Role: "user", Content: mark}))
	if err != nil {
		return f, err
	}
	at := strings.LastIndex(chat.Text, mark)
	if at < 0 {
		return f, errors.New("the model's chat template leaves the user's turn out; teach it in plain text")
	}
	f = Frame{Before: chat.Text[:at], After: chat.Text[at+len(mark):], Chat: true}
	for _, end := range model.Tokenizer().Special().End {
		if f.End == nil || strings.Contains(f.After, model.Tokenizer().Decode(end)) {
			f.End = []int32{end}
		}
	}
	return f, nil
}

// Turns gives some texts to the user and the assistant by turns.
func Turns(texts ...string) (messages []data.Message) {
	for i, text := range texts {
		messages = append(messages, data.Message{Role: []string{"user", "assistant"}[i%2], Content: text})
	}
	return messages
}

// Encode returns the tokens of a prompt in the frame.
func (f Frame) Encode(model *yat.Model, prompt string) ([]int32, error) {
	return f.encode(model, prompt+f.After)
}

func (f Frame) encode(model *yat.Model, text string) ([]int32, error) {
	if f.Chat { // The template has the start token, if the model wants one.
		return model.Tokenizer().Encode(f.Before + text)
	}
	return model.Encode(f.Before + text)
}

// Cue is a prompt in the frame, and its answer, which is taken as it is and may be empty.
func (f Frame) Cue(model *yat.Model, prompt, answer string) (c Cue, err error) {
	if c.Tokens, err = f.Encode(model, prompt); err != nil {
		return c, err
	}
	if f.Before != "" {
		shared, _ := f.encode(model, "") // It was encoded just now.
		for c.Stem < min(len(shared), len(c.Tokens)-1) && shared[c.Stem] == c.Tokens[c.Stem] {
			c.Stem++
		}
	}
	if answer == "" {
		return c, nil
	}
	tokens, err := tokenizers.Continuation(model.Tokenizer(), answer)
	return c.Then(tokens...), err
}

// Opener is a prompt in the frame for the model to reply to, or as much of its end as fits the context.
func (f Frame) Opener(model *yat.Model, prompt string) (Cue, error) {
	c, err := f.Cue(model, prompt, "")
	if window := model.Window(c.Tokens); len(window) < len(c.Tokens) {
		c = Cue{Tokens: window}
	}
	return c, err
}

// Pose returns the cue of a template in the frame, with the end of each blank. It must fit the context.
func (f Frame) Pose(model *yat.Model, template, subject, answer string) (Cue, error) {
	c, err := f.Cue(model, Fill(template, subject), answer)
	if err != nil {
		return c, err
	}
	pieces := strings.SplitAfter(template, Blank)
	for i := 1; i < len(pieces); i++ {
		upTo, err := f.encode(model, Fill(strings.Join(pieces[:i], ""), subject))
		if err != nil {
			return c, err
		}
		c.Ends = append(c.Ends, min(len(upTo), c.Asked())-1)
	}
	if context := model.Config().Context; len(c.Tokens) > context {
		return c, fmt.Errorf("it takes %d tokens, and the model's context holds %d; shorten it", len(c.Tokens), context)
	}
	return c, nil
}
