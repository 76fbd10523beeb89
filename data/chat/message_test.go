package chat_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/chat"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestMessagesInEveryLayout(t *testing.T) {
	const user, reply = `{"role": "user", "content": "A café?"}`, `{"role": "assistant", "content": "[\"a\", \"b\"]"}`
	const parts = `{"role": "user", "content": [{"type": "text", "text": "A c"}, {"type": "text", "text": "afé?"}]}`
	const empty = `{"role": "user", "content": null, "tool_calls": []}`
	const list = "[" + parts + "," + reply + "," + empty + "]"
	want := []chat.Message{{Role: "user", Content: "A café?"}, {Role: "assistant", Content: `["a", "b"]`},
		{Role: "user"}}
	for _, content := range []string{
		list,
		`{"model": "m", "messages": ` + list + "}",
		"\ufeff" + user + "\r\n\r\n" + reply + "\r\n" + empty,
		"Role;Content\nUser;A café?\nAssistant;\"[\"\"a\"\", \"\"b\"\"]\"\nuser;\n",
		`{"conversations": [{"from": "human", "value": "A café?"}, {"from": "gpt", "value": "[\"a\", \"b\"]"}, ` +
			empty + "]}",
	} {
		if got, err := chat.ReadMessages(File(t, "chat", content)); !slices.Equal(got, want) {
			t.Errorf("%s gives %q, %v", content, got, err)
		}
	}
	for _, encoded := range [][]byte{[]byte(list), Must(json.Marshal(want))} {
		var got []data.Message
		if err := json.Unmarshal(encoded, &got); !slices.Equal(got, want) {
			t.Errorf("%s decodes as %q, %v", encoded, got, err)
		}
	}
	for second, cause := range map[string]string{
		`{"role": "user", "contnet": "a"}`:                     "lacks its role or its content",
		`{"content": "a"}`:                                     "lacks its role or its content",
		`{"role": "user", "content": "a"`:                      "cut short",
		`{"role": "user", "content": [{"type": "image_url"}]}`: "image_url",
		`{"messages": [` + user + "]}":                         "a file of its own",

		`{"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "f"}}]}`: "tool_calls",
	} {
		Fails(t, Err(chat.ReadMessages(File(t, "chat", user+"\n"+second))), "chat, line 2", cause)
	}
}
