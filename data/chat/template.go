// Package chat reads conversations, and writes them in a model's Jinja template.
package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/yatbox/yatbox/data/textfile"
)

// A Template writes messages as a model expects them, as transformers' apply_chat_template does. It is parsed only
// when it is used, so that a bad one costs a model nothing but chat. A nil Template is that of a model with none.
//
// A template is a stranger's program. It can't read files or the environment, and is stopped after 5 s,
// 256 MiB of memory or 16 MiB of text. To that end it runs in a second process of this executable, which
// the first call starts, which never reaches main, and which ends with this one.
type Template struct {
	Source string            `json:"template"`
	Tokens map[string]string `json:"tokens,omitempty"` // variables such as bos_token
	Fault  string            `json:"fault,omitempty"`  // why the template can't be used, if it can't

	variables Variables
}

const (
	// TemplateFile is where transformers keeps a template, in a model's folder.
	TemplateFile = "chat_template.jinja"
	// Remedy ends an error about a template that does not work.
	Remedy = "save a sound one in the model's folder, as " + TemplateFile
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

// A Refusal is an error in the messages, and not in the template.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Prompt writes messages for the model to go on from. The text ends where a reply starts. If the last message is the
// assistant's, it is that reply so far, and follows as it stands. The template never sees it, because templates trim
// a finished reply or rewrite its reasoning, and the text would no longer be what the model generated.
func (t *Template) Prompt(messages []Message) (Conversation, error) {
	if err := t.check(messages); err != nil {
		return Conversation{}, err
	}
	last := len(messages) - 1
	if messages[last].Role != Assistant {
		return t.opening(messages)
	}
	c, err := t.opening(messages[:last])
	if err != nil && last == 0 { // Many templates take it for granted that there is a first message.
		return Conversation{}, Refusal("the conversation is only a reply; put the user's message before it")
	}
	if err != nil {
		return Conversation{}, err
	}
	reply := messages[last].Content
	c.Contents = append(c.Contents, Span{len(c.Text), len(c.Text) + len(reply)})
	c.Text += reply
	return c, nil
}

// opening writes messages, and then the start of a reply. Some templates always open the reasoning there, as R1's
// does. If thinking is turned off, it is closed again at once.
func (t *Template) opening(messages []Message) (Conversation, error) {
	c, err := t.render(messages, true)
	if t.variables[Thinking] == false && strings.HasSuffix(strings.TrimSpace(c.Text), ThinkOpen) {
		c.Text += "\n" + ThinkClose + "\n\n"
	}
	return c, err
}

func (t *Template) render(messages []Message, openReply bool) (Conversation, error) {
	variables, err := json.Marshal(t.variables)
	if err != nil {
		return Conversation{}, Refusal("the template's variables must be values of JSON: " + err.Error())
	}
	now, _ := t.variables.day() // It has been checked.
	return renderApart(job{Template: *t, Messages: messages, OpenReply: openReply, Variables: variables, Now: now})
}

// Transcript writes a finished conversation, with its last turn closed, as a model is trained on it.
func (t *Template) Transcript(messages []Message) (string, error) {
	if err := t.check(messages); err != nil {
		return "", err
	}
	c, err := t.render(messages, false)
	return c.Text, err
}

func (t *Template) check(messages []Message) error {
	switch {
	case t == nil:
		return errors.New("the model has no chat template; " +
			"give it a plain prompt, or use a chat model such as HuggingFaceTB/SmolLM2-135M-Instruct")
	case t.Fault != "":
		return errors.New(t.Fault)
	case len(messages) == 0:
		return errors.New("the conversation is empty; give one message or more")
	}
	for i, message := range messages {
		if err := t.checkMessage(message); err != nil {
			return Refusal(fmt.Sprintf("message %d: %v", i+1, err))
		}
	}
	return t.variables.check()
}

func (t *Template) checkMessage(m Message) error {
	switch {
	case m.Role == "":
		return errors.New("it has no role; give system, user or assistant")
	case !utf8.ValidString(m.Role) || !utf8.ValidString(m.Content):
		return textfile.ErrNotUTF8
	case !t.knowsRole(m.Role):
		return fmt.Errorf("the chat template has no role %.40q; give system, user or assistant", m.Role)
	}
	return nil
}

// knowsRole reports whether a role is a usual one, or a string in the template. Most templates would print any other
// as it is, so that a misspelt role would reach the model unnoticed.
func (t *Template) knowsRole(role string) bool {
	if role == System || role == User || role == Assistant {
		return true
	}
	return strings.Contains(t.Source, `'`+role+`'`) || strings.Contains(t.Source, `"`+role+`"`)
}
