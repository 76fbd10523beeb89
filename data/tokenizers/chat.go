package tokenizers

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/yatbox/yatbox/data/chat"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/data/textfile"
)

// HasChat tells whether a tokenizer came with a chat template, even one that [Chat] will refuse.
func HasChat(t Tokenizer) bool { return ChatTemplate(t) != nil }

// ChatTemplate returns the template that came with a tokenizer, or nil.
func ChatTemplate(t Tokenizer) *chat.Template {
	if bpe, ok := t.(*BPE); ok {
		return bpe.chat
	}
	return nil
}

// Chat is [chat.Template.Prompt] in the tokenizer's own template.
func Chat(t Tokenizer, messages []chat.Message) (chat.Conversation, error) {
	return ChatTemplate(t).Prompt(messages)
}

// chatTemplate is nil for a model that has none.
func (c *tokenizerConfig) chatTemplate(dir string, bpe *BPE) *chat.Template {
	source, err := textfile.Read(filepath.Join(dir, chat.TemplateFile))
	if errors.Is(err, fs.ErrNotExist) {
		if c.Chat == nil || c.Chat == "" {
			return nil
		}
		source, err = defaultTemplate(c.Chat)
	}
	if err != nil {
		return &chat.Template{Fault: fmt.Sprintf("the chat template can't be read: %v; %s", err, chat.Remedy)}
	} else if c.SanitizeControlTokens {
		return &chat.Template{Fault: "sanitize_control_tokens is not supported; set it to false in tokenizer_config.json"}
	}
	tokens := map[string]string{}
	name := func(name string, token namedToken, implied ...int32) {
		if token.Content != "" {
			tokens[name] = token.Content
		} else if !token.stated && len(implied) > 0 {
			tokens[name] = bpe.Decode(implied[0])
		}
	}
	name("bos_token", c.Start, bpe.special.Start...)
	name("eos_token", c.End, bpe.special.End...)
	name("unk_token", c.Unknown)
	name("sep_token", c.Separator)
	name("pad_token", c.Padding)
	name("cls_token", c.Classifier)
	name("mask_token", c.Mask)
	return &chat.Template{Source: source, Tokens: tokens}
}

// defaultTemplate reads chat_template, which is one template or a list of named ones.
func defaultTemplate(setting any) (string, error) {
	for _, entry := range records.Find(setting, "") {
		if named, _ := entry.(map[string]any); named["name"] == "default" {
			entry = named["template"]
		}
		if source, ok := entry.(string); ok {
			return source, nil
		}
	}
	return "", errors.New(`chat_template in tokenizer_config.json is neither text nor a list with one named "default"`)
}
