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

// WithVariables returns a tokenizer whose chat template, if it has one, has some variables set.
func WithVariables(t Tokenizer, variables chat.Variables) Tokenizer {
	bpe, ok := t.(*BPE)
	if !ok || bpe.chat == nil {
		return t
	}
	changed := *bpe
	changed.chat = bpe.chat.With(variables)
	return &changed
}

// Chat is [chat.Template.Prompt] in the tokenizer's own template.
func Chat(t Tokenizer, messages []chat.Message) (chat.Conversation, error) {
	return ChatTemplate(t).Prompt(messages)
}

// templateSource returns a folder's chat template, or "". As in transformers, a file of its own comes before the
// config's entry. An adapter's template comes before its base's, in either form.
func (c *tokenizerConfig) templateSource(f folder) (string, error) {
	var own tokenizerConfig
	if f.own != f.base {
		_ = readJSON(filepath.Join(f.own, "tokenizer_config.json"), &own) // If it is there, it has been read once.
	}
	if own.Chat == nil || f.owns(chat.TemplateFile) {
		source, err := textfile.Read(f.path(chat.TemplateFile))
		if !errors.Is(err, fs.ErrNotExist) {
			return source, err
		}
	}
	if c.Chat == nil || c.Chat == "" {
		return "", nil
	}
	return defaultTemplate(c.Chat)
}

// chatTemplate returns a folder's template with the tokens that it may name, or nil if there is none.
func (c *tokenizerConfig) chatTemplate(f folder, bpe *BPE) *chat.Template {
	source, err := c.templateSource(f)
	switch {
	case err != nil:
		return &chat.Template{Fault: fmt.Sprintf("the chat template can't be read: %v; %s", err, chat.Remedy)}
	case source == "":
		return nil
	case c.SanitizeControlTokens:
		const fault = "sanitize_control_tokens is not supported; set it to false in tokenizer_config.json"
		return &chat.Template{Fault: fault}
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
