// Package prompts turns prompts and their answers into tokens, in plain text or in a chat, and runs a model on them.
package prompts

import (
	"errors"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/yat"
)

// Blank marks where the subject goes in a template, such as "{} was born in".
const Blank = "{}"

// Fill puts the subject in every blank.
func Fill(template, subject string) string { return strings.ReplaceAll(template, Blank, subject) }

// Known returns a built-in text without the characters that a model of characters lacks.
func Known(model *yat.Model, text string) string {
	return tokenizers.DropUnknown(model.Tokenizer(), text)
}

// A Pair is the tokens of a prompt and of its answer, which may be empty.
type Pair struct {
	Prompt, Answer []int32
	// Shared is how many of the prompt's first tokens belong to its frame, and so also begin other prompts.
	Shared int
}

// Tokens is what a model reads in order to predict the answer: the prompt, and all of the answer but its last token.
func (p Pair) Tokens() []int32 { return slices.Concat(p.Prompt, p.Answer[:max(len(p.Answer)-1, 0)]) }

// A Frame is the text around a prompt: some plain text before it, or a conversation in the model's chat template.
// The zero value adds nothing.
type Frame struct {
	Before, After string
	Chat          bool
	// End is the token that closes a reply, if there is one.
	End []int32
}

// Plain returns the frame that puts some built-in words before a prompt.
func Plain(model *yat.Model, before string) Frame { return Frame{Before: Known(model, before)} }

// Chat returns the frame of a user's turn after some messages. The template is rendered once, however many prompts
// are then put in the frame. Thinking is turned off, so that what follows the frame is the answer.
func Chat(model *yat.Model, earlier ...data.Message) (Frame, error) {
	return chatIn(tokenizers.WithVariables(model.Tokenizer(), chat.Variables{chat.Thinking: false}), earlier)
}

// ChatAsSet is [Chat] with thinking as the model has it, for a text that must follow the very tokens of a prompt.
func ChatAsSet(model *yat.Model, earlier ...data.Message) (Frame, error) {
	return chatIn(model.Tokenizer(), earlier)
}

func chatIn(tokenizer data.Tokenizer, earlier []data.Message) (Frame, error) {
	const mark = "\ue000"
	chat, err := tokenizers.Chat(tokenizer, append(slices.Clone(earlier), data.Message{Role: "user", Content: mark}))
	if err != nil {
		return Frame{}, err
	}
	before, after, found := strings.CutLast(chat.Text, mark)
	if !found {
		return Frame{}, errors.New("the model's chat template leaves the user's turn out; teach it in plain text")
	}
	frame := Frame{Before: before, After: after, Chat: true}
	// Of several end tokens, the right one is that with which the template closes a turn.
	for _, end := range tokenizer.Special().End {
		if frame.End == nil || strings.Contains(after, tokenizer.Decode(end)) {
			frame.End = []int32{end}
		}
	}
	return frame, nil
}

// Turns gives some texts to the user and the assistant in turn.
func Turns(texts ...string) (messages []data.Message) {
	for i, text := range texts {
		messages = append(messages, data.Message{Role: []string{"user", "assistant"}[i%2], Content: text})
	}
	return messages
}

// encode returns the tokens of the frame's start and then some text.
func (f Frame) encode(model *yat.Model, text string) ([]int32, error) {
	if f.Chat { // The template has the start token, if the model wants one.
		return model.Tokenizer().Encode(f.Before + text)
	}
	return model.Encode(f.Before + text)
}

// Pair encodes a prompt in the frame, and its answer. The answer is taken as it is, and may be empty.
func (f Frame) Pair(model *yat.Model, prompt, answer string) (Pair, error) {
	tokens, err := f.encode(model, prompt+f.After)
	if err != nil {
		return Pair{}, err
	}
	pair := Pair{Prompt: tokens}
	if f.Before != "" {
		start, _ := f.encode(model, "") // It was encoded just now, as part of the prompt.
		for pair.Shared < min(len(start), len(tokens)-1) && start[pair.Shared] == tokens[pair.Shared] {
			pair.Shared++
		}
	}
	if answer != "" {
		pair.Answer, err = tokenizers.Continuation(model.Tokenizer(), answer)
	}
	return pair, err
}

// Question encodes a prompt for the model to reply to, or as much of its end as fits the context.
func (f Frame) Question(model *yat.Model, prompt string) (Pair, error) {
	pair, err := f.Pair(model, prompt, "")
	if len(pair.Prompt) > model.Config().Context {
		pair = Pair{Prompt: model.Window(pair.Prompt)}
	}
	return pair, err
}

// SubjectEnds returns the position of the subject's last token at each blank of a template in the frame.
func (f Frame) SubjectEnds(model *yat.Model, template, subject string) (positions []int, err error) {
	whole, err := f.Pair(model, Fill(template, subject), "")
	if err != nil {
		return nil, err
	}
	pieces := strings.SplitAfter(template, Blank)
	for i := 1; i < len(pieces); i++ {
		upToBlank, err := f.encode(model, Fill(strings.Join(pieces[:i], ""), subject))
		if err != nil {
			return nil, err
		}
		positions = append(positions, min(len(upToBlank), len(whole.Prompt))-1)
	}
	return positions, nil
}
