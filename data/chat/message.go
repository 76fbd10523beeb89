package chat

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"unicode/utf8"

	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/data/textfile"
)

// A Message is one turn of a chat. Its role is usually system, user or assistant.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// UnmarshalJSON also takes content as OpenAI's list of text parts, which it joins with nothing between.
func (m *Message) UnmarshalJSON(encoded []byte) error {
	value, _, err := records.ParseJSON(string(encoded))
	if err == nil {
		*m, err = messageOf(value)
	}
	return err
}

func (m Message) check() error {
	if m.Role == "" {
		return errors.New("it has no role; give system, user or assistant")
	} else if !utf8.ValidString(m.Role) || !utf8.ValidString(m.Content) {
		return textfile.ErrNotUTF8
	}
	return nil
}

// ShareGPT has from and value for role and content, and its own names for roles.
var shareGPTRoles = map[string]string{"human": "user", "gpt": "assistant"}

func messageOf(value any) (Message, error) {
	fields, _ := value.(map[string]any)
	role := records.PlainName(cmp.Or(records.TextsOf([]any{fields["role"], fields["from"]})...))
	m, parts := Message{Role: cmp.Or(shareGPTRoles[role], role)}, slices.Concat(records.Find(fields, "content"), records.Find(fields, "value"))
	if role == "" || parts == nil {
		return m, errors.New(`a message lacks its role or its content; write each as {"role": "user", "content": "text"}`)
	} else if cmp.Or(records.Find(fields, "tool_calls.function.name")...) != nil {
		return m, errors.New("a message has tool_calls, which are not supported; write the call in its content")
	}
	for _, part := range parts {
		if object, ok := part.(map[string]any); ok && object["text"] == nil {
			return m, fmt.Errorf(`a message's content has a part that is not text, of type %q; give text, or parts such as {"type": "text", "text": "Hi"}`, cmp.Or(records.TextsOf(records.Find(object, "type"))...))
		}
		m.Content += cmp.Or(records.TextsOf([]any{part})...)
	}
	return m, nil
}

// MessagesIn returns the messages that a record lists, if any.
func MessagesIn(r records.Record) (messages []Message, err error) {
	for _, value := range r.Values("messages") {
		if value != nil && value != "" {
			message, fault := messageOf(value)
			messages, err = append(messages, message), cmp.Or(err, fault)
		}
	}
	return messages, err
}

var messageSchema = records.Schema{"messages": {"conversations"}, "role": {"from"}, "content": {"value"}}

// ReadMessages reads one conversation: records of a role and a content, in any format that [records.Read]
// takes, or one record with a list of messages. A bad one is an error, since the rest would say something else.
func ReadMessages(path string) (messages []Message, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	records, err := records.Read(path, file, messageSchema, func(r records.Record) []records.Record { return []records.Record{r} })
	if err != nil {
		return nil, err
	}
	for i, r := range records {
		listed, err := MessagesIn(r)
		if listed == nil {
			listed = make([]Message, 1)
			listed[0], err = messageOf(r.Verbatim())
		} else if len(records) > 1 {
			err = fmt.Errorf("it is a whole conversation, and one of %d records; put it in a file of its own", len(records))
		}
		if r.Record = i + 1; r.Fault != nil || err != nil {
			return nil, fmt.Errorf("%s: %w", r.Place(), cmp.Or(r.Fault, err))
		}
		messages = append(messages, listed...)
	}
	return messages, nil
}
