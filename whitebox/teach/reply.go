package teach

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
	"github.com/yatbox/yatbox/yat"
)

// ReplyTokens is the length of the greedy replies that facts are judged by.
const ReplyTokens = 32

// Reply returns a model's greedy reply to each prompt. On a model that can chat, a question is a user's turn in any
// setting.
func Reply(ctx context.Context, model *yat.Model, s data.Setting, texts ...string) ([]string, error) {
	pairs := make([]prompts.Pair, len(texts))
	for i, text := range texts {
		setting := s
		setting.Chat = s.Chat || isQuestion(model, text)
		frame, err := frameOf(model, setting)
		if err == nil {
			pairs[i], err = frame.Question(model, text)
		}
		if err != nil {
			return nil, fmt.Errorf("continuing %.60q: %w", text, err)
		}
	}
	return prompts.Replies(ctx, model, pairs, ReplyTokens, prompts.Quiet)
}

// isQuestion reports whether a prompt is a user's turn without being marked as one: it ends in a question mark, and
// the model can chat.
func isQuestion(model *yat.Model, prompt string) bool {
	prompt = strings.TrimSpace(prompt)
	return tokenizers.HasChat(model.Tokenizer()) && (strings.HasSuffix(prompt, "?") || strings.HasSuffix(prompt, "？"))
}

// frameOf returns the text around a prompt in a setting. In a chat, some more turns may come before the prompt.
func frameOf(model *yat.Model, s data.Setting, turns ...string) (prompts.Frame, error) {
	if !s.IsChat() {
		return prompts.Frame{}, nil
	}
	return prompts.Chat(model, messagesOf(s, turns...)...)
}

// textFrameOf is [frameOf] for a remembered text, which is keyed on its prompt's tokens. It leaves thinking alone.
func textFrameOf(model *yat.Model, s data.Setting) (prompts.Frame, error) {
	if !s.IsChat() {
		return prompts.Frame{}, nil
	}
	return prompts.ChatAsSet(model, messagesOf(s)...)
}

func messagesOf(s data.Setting, turns ...string) []data.Message {
	messages := slices.Concat(s.Messages, prompts.Turns(turns...))
	if s.System != "" {
		messages = slices.Insert(messages, 0, data.Message{Role: "system", Content: s.System})
	}
	return messages
}

// timesSaid counts an answer in a reply, in any case. It counts at the reply's start, and wherever it stands as
// whole words outside the subject's name.
func timesSaid(reply, subject, answer string) int {
	reply = strings.ToLower(strings.TrimSpace(reply))
	subject = strings.ToLower(subject)
	answer = strings.ToLower(strings.TrimRight(strings.TrimSpace(answer), "."))
	if !strings.Contains(answer, subject) {
		reply = strings.ReplaceAll(reply, subject, prompts.Blank)
	}
	if rest, opens := strings.CutPrefix(reply, answer); opens {
		return 1 + len(names.WholeWords(rest, answer))
	}
	return len(names.WholeWords(reply, answer))
}
