package data

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
)

// A Conversation is a list of messages as a model reads them.
type Conversation struct {
	// Text has any start token that the model wants, so encode it as it stands.
	Text string `json:"text"`
	// Contents has the place of each message's content, or of what the template kept of it.
	Contents []Span `json:"contents"`
}

// A Span is the bytes text[Start:End]. It is empty where the place is unknown.
type Span struct {
	Start int `json:"start"`
	End   int `json:"end"`
}

// HasChat tells whether a tokenizer came with a chat template, even one that [Chat] will refuse.
func HasChat(t Tokenizer) bool {
	bpe, ok := t.(*BPE)
	return ok && bpe.chat != nil
}

// Chat writes messages in the model's own template, as transformers' apply_chat_template does.
// If the last is the assistant's, the text ends with its content. If not, it ends where a reply starts.
//
// A template is a stranger's program. It can't read files or the environment, and is stopped after 5 s,
// 256 MiB of memory or 16 MiB of text. To that end it runs in a second process of this executable, which
// the first call starts, which never reaches main, and which ends with this one.
func Chat(t Tokenizer, messages []Message) (Conversation, error) {
	if len(messages) > 0 && messages[len(messages)-1].Role == "assistant" {
		return chat(t, messages, inLastMessage)
	}
	return chat(t, messages, beforeReply)
}

// An ending is where a conversation's text stops.
type ending int

const (
	afterLastMessage ending = iota
	inLastMessage
	beforeReply
)

// A refusal is the fault of the messages, and not of the template.
type refusal string

func (r refusal) Error() string { return string(r) }

func chat(t Tokenizer, messages []Message, end ending) (Conversation, error) {
	if !HasChat(t) {
		return Conversation{}, errors.New("the model has no chat template; give it a plain prompt, or use a chat model such as HuggingFaceTB/SmolLM2-135M-Instruct")
	} else if len(messages) == 0 {
		return Conversation{}, errors.New("the conversation is empty; give one message or more")
	}
	for i, message := range messages {
		if err := message.check(); err != nil {
			return Conversation{}, refusal(fmt.Sprintf("message %d: %v", i+1, err))
		}
	}
	template := t.(*BPE).chat
	if template.Fault != "" {
		return Conversation{}, errors.New(template.Fault)
	}
	return renderApart(chatJob{Template: *template, Messages: messages, Ending: end})
}

const (
	chatFile     = "chat_template.jinja"
	mendTemplate = "save a sound one in the model's folder, as " + chatFile
)

// A chatTemplate is parsed only when it is used, so that a bad one costs a model nothing but chat.
type chatTemplate struct {
	Source string            `json:"template"`
	Tokens map[string]string `json:"tokens,omitempty"` // bos_token and its kin
	Fault  string            `json:"fault,omitempty"`  // why it can't be used
}

// chatTemplate is nil for a model that has none.
func (c *tokenizerConfig) chatTemplate(dir string, bpe *BPE) *chatTemplate {
	source, err := ReadFile(filepath.Join(dir, chatFile))
	if errors.Is(err, fs.ErrNotExist) {
		if c.Chat == nil || c.Chat == "" {
			return nil
		}
		source, err = defaultTemplate(c.Chat)
	}
	if err != nil {
		return &chatTemplate{Fault: fmt.Sprintf("the chat template can't be read: %v; %s", err, mendTemplate)}
	} else if c.SanitizeControlTokens {
		return &chatTemplate{Fault: "sanitize_control_tokens is not supported; set it to false in tokenizer_config.json"}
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
	return &chatTemplate{Source: source, Tokens: tokens}
}

// defaultTemplate reads chat_template, which is one template or a list of named ones.
func defaultTemplate(setting any) (string, error) {
	for _, entry := range find(setting, "") {
		if named, _ := entry.(map[string]any); named["name"] == "default" {
			entry = named["template"]
		}
		if source, ok := entry.(string); ok {
			return source, nil
		}
	}
	return "", errors.New(`chat_template in tokenizer_config.json is neither text nor a list with one named "default"`)
}
