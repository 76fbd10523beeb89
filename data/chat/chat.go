// Package chat reads conversations, and writes them in a model's Jinja template.
package chat

import (
	"errors"
	"fmt"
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

// Prompt writes messages in the model's own template, as transformers' apply_chat_template does.
// If the last is the assistant's, the text ends with its content. If not, it ends where a reply starts.
//
// A template is a stranger's program. It can't read files or the environment, and is stopped after 5 s,
// 256 MiB of memory or 16 MiB of text. To that end it runs in a second process of this executable, which
// the first call starts, which never reaches main, and which ends with this one.
func (t *Template) Prompt(messages []Message) (Conversation, error) {
	if len(messages) > 0 && messages[len(messages)-1].Role == "assistant" {
		return t.render(messages, inLastMessage)
	}
	return t.render(messages, beforeReply)
}

// Transcript writes a whole conversation, with its last turn closed, as a corpus has it.
func (t *Template) Transcript(messages []Message) (string, error) {
	conversation, err := t.render(messages, afterLastMessage)
	return conversation.Text, err
}

// An ending is where a conversation's text stops.
type ending int

const (
	afterLastMessage ending = iota
	inLastMessage
	beforeReply
)

// A Refusal is the fault of the messages, and not of the template.
type Refusal string

func (r Refusal) Error() string { return string(r) }

func (t *Template) render(messages []Message, end ending) (Conversation, error) {
	if t == nil {
		return Conversation{}, errors.New("the model has no chat template; give it a plain prompt, or use a chat model such as HuggingFaceTB/SmolLM2-135M-Instruct")
	} else if len(messages) == 0 {
		return Conversation{}, errors.New("the conversation is empty; give one message or more")
	}
	for i, message := range messages {
		if err := message.check(); err != nil {
			return Conversation{}, Refusal(fmt.Sprintf("message %d: %v", i+1, err))
		}
	}
	if t.Fault != "" {
		return Conversation{}, errors.New(t.Fault)
	}
	return renderApart(chatJob{Template: *t, Messages: messages, Ending: end})
}

const (
	TemplateFile = "chat_template.jinja"
	Remedy       = "save a sound one in the model's folder, as " + TemplateFile
)

// A Template is parsed only when it is used, so that a bad one costs a model nothing but chat.
type Template struct {
	Source string            `json:"template"`
	Tokens map[string]string `json:"tokens,omitempty"` // bos_token and its kin
	Fault  string            `json:"fault,omitempty"`  // why it can't be used
}
