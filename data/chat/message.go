package chat

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/yatbox/yatbox/data/records"
)

// A Message is one turn of a chat. Its role is system, user, assistant, or another that the template names.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// The roles that every template is given.
const (
	System    = "system"
	User      = "user"
	Assistant = "assistant"
)

// UnmarshalJSON also takes content as OpenAI's list of text parts, which it joins with nothing between.
func (m *Message) UnmarshalJSON(encoded []byte) error {
	value, _, err := records.ParseJSON(string(encoded))
	if err != nil {
		return err
	}
	*m, err = messageOf(value)
	return err
}

// ShareGPT has from and value in place of role and content, and its own names for the roles.
var shareGPTRoles = map[string]string{"human": User, "gpt": Assistant}

// messageOf reads a message from decoded JSON.
func messageOf(value any) (Message, error) {
	fields, _ := value.(map[string]any)
	role := records.PlainName(firstText(fields["role"], fields["from"]))
	parts := slices.Concat(records.Find(fields, "content"), records.Find(fields, "value"))
	if role == "" || parts == nil {
		return Message{}, errors.New(
			`a message lacks its role or its content; write each as {"role": "user", "content": "text"}`)
	}
	if firstText(records.Find(fields, "tool_calls.function.name")...) != "" {
		return Message{}, errors.New("a message has tool_calls, which are not supported; write the call in its content")
	}
	m := Message{Role: cmp.Or(shareGPTRoles[role], role)}
	for _, part := range parts {
		if object, ok := part.(map[string]any); ok && object["text"] == nil {
			return Message{}, fmt.Errorf("a message's content has a part that is not text, of type %q; "+
				`give text, or parts such as {"type": "text", "text": "Hi"}`, firstText(object["type"]))
		}
		m.Content += firstText(part)
	}
	return m, nil
}

func firstText(values ...any) string { return cmp.Or(records.TextsOf(values)...) }

// MessagesIn returns the messages that a field of a record lists. It returns none if the field is empty.
func MessagesIn(r records.Record, field string) (messages []Message, err error) {
	for _, value := range r.Values(field) {
		message, err := messageOf(value)
		if err != nil {
			return nil, err
		}
		messages = append(messages, message)
	}
	return messages, nil
}

// Schema has the fields in which a record holds a whole conversation; see [Whole].
var Schema = records.Schema{"messages": {"conversations"}, "prompt": nil, "completion": nil}

// Whole returns the conversation that a record of [Schema] holds, if any. That is its messages, or else its prompt
// and completion if either is a list of messages, as in TRL's data sets.
func Whole(r records.Record) ([]Message, error) {
	if r.Values("messages") != nil {
		return MessagesIn(r, "messages")
	}
	if !r.HoldsMessages("prompt") && !r.HoldsMessages("completion") {
		return nil, nil
	}
	prompt, promptErr := TurnsIn(r, "prompt", User)
	completion, completionErr := TurnsIn(r, "completion", Assistant)
	return Join(prompt, completion), cmp.Or(promptErr, completionErr)
}

// TurnsIn returns a field as messages. If the field is a text, that is one message in the given role.
func TurnsIn(r records.Record, field, role string) ([]Message, error) {
	if r.HoldsMessages(field) {
		return MessagesIn(r, field)
	}
	text, err := r.OneText(field)
	if text == "" {
		return nil, err
	}
	return []Message{{role, text}}, nil
}

// Join returns a prompt followed by its completion. Some data sets repeat the prompt at the start of the completion,
// and then the completion is the whole conversation.
func Join(prompt, completion []Message) []Message {
	if len(prompt) > 0 {
		asked := slices.Index(completion, prompt[len(prompt)-1])
		if asked >= len(prompt)-1 && asked < len(completion)-1 {
			return completion
		}
	}
	return slices.Concat(prompt, completion)
}

// ReadMessages reads one conversation, in any format that [records.Read] takes. The file has a record for each
// message, or one record with all of them. A bad message is an error, since the rest would say something else.
func ReadMessages(path string) (messages []Message, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	schema := records.Schema{"role": {"from"}, "content": {"value"}}
	maps.Copy(schema, Schema)
	all, err := records.Read(path, file, schema, func(r records.Record) []records.Record { return []records.Record{r} })
	if err != nil {
		return nil, err
	}
	for i, r := range all {
		r.Record = i + 1
		some, err := messagesOfRecord(r, len(all))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.Place(), err)
		}
		messages = append(messages, some...)
	}
	return messages, nil
}

// messagesOfRecord reads one of the count records in a conversation's file.
func messagesOfRecord(r records.Record, count int) ([]Message, error) {
	whole, err := Whole(r)
	switch {
	case r.Fault != nil || err != nil:
		return nil, cmp.Or(r.Fault, err)
	case whole == nil:
		message, err := messageOf(r.Verbatim())
		return []Message{message}, err
	case count > 1:
		return nil, fmt.Errorf("it is a whole conversation, and one of %d records; put it in a file of its own", count)
	}
	return whole, nil
}
