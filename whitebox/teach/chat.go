package teach

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/whitebox/teach/internal/subject"
	"github.com/yatbox/yatbox/yat"
)

// asks reports whether a fact's prompt is a user's turn without being marked so: it is a question, and the model can chat.
func asks(model *yat.Model, prompt string) bool {
	prompt = strings.TrimSpace(prompt)
	return tokenizers.HasChat(model.Tokenizer()) && (strings.HasSuffix(prompt, "?") || strings.HasSuffix(prompt, "？"))
}

// frameOf is what stands around a prompt in a setting, with some more turns before it.
func frameOf(model *yat.Model, s data.Setting, turns ...string) (subject.Frame, error) {
	if !s.IsChat() {
		return subject.Frame{}, nil
	}
	messages := slices.Concat(s.Messages, subject.Turns(turns...))
	if s.System != "" {
		messages = slices.Insert(messages, 0, data.Message{Role: "system", Content: s.System})
	}
	return subject.Chat(model, messages...)
}

// ReplyTokens is the length of the greedy replies that facts are judged by.
const ReplyTokens = 32

// Reply returns a model's greedy reply to each prompt. On a model that can chat, a question is a user's turn in any setting.
func Reply(ctx context.Context, model *yat.Model, s data.Setting, prompts ...string) ([]string, error) {
	cues := make([]subject.Cue, len(prompts))
	for i, prompt := range prompts {
		frame, err := frameOf(model, data.Setting{Chat: s.Chat || asks(model, prompt), System: s.System, Messages: s.Messages})
		if err == nil {
			cues[i], err = frame.Opener(model, prompt)
		}
		if err != nil {
			return nil, fmt.Errorf("continuing %.60q: %w", prompt, err)
		}
	}
	return replies(ctx, model, cues, func(int, int) {})
}

func replies(ctx context.Context, model *yat.Model, cues []subject.Cue, report func(done, total int)) ([]string, error) {
	return subject.Replies(ctx, model, cues, ReplyTokens, report)
}

// timesSaid counts an answer in a reply, in any case: as its start, or as whole words outside the subject's name.
func timesSaid(reply, name, answer string) (times int) {
	reply, name = strings.ToLower(strings.TrimSpace(reply)), strings.ToLower(name)
	if answer = strings.ToLower(strings.TrimRight(strings.TrimSpace(answer), ".")); !strings.Contains(answer, name) {
		reply = strings.ReplaceAll(reply, name, subject.Blank)
	}
	if rest, opens := strings.CutPrefix(reply, answer); opens {
		reply, times = rest, 1
	}
	return times + len(names.WholeWords(reply, answer))
}
