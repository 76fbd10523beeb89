package yat_test

import (
	"encoding/json"
	"flag"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/chat"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

var allChats = flag.Bool("all-chats", false, "compare every recorded reply, and not only two of Granite's")

func TestChatModelsReplyAsTransformersDoes(t *testing.T) {
	names := []string{"ibm-granite/granite-3.1-1b-a400m-instruct"}
	if *allChats {
		names = append(names, "HuggingFaceTB/SmolLM3-3B") // It is a download of 6 GB.
	}
	for _, name := range names {
		t.Run(path.Base(name), func(t *testing.T) { repliesAsRecorded(t, name) })
	}
}

// repliesAsRecorded compares a model's replies with those that tools/make_real_replies.py recorded.
func repliesAsRecorded(t *testing.T, name string) {
	const tokens = 24
	GoBackendOnly(t)
	model := Real(t, name)
	var cases []struct {
		Messages     []data.Message
		Variables    chat.Variables
		PromptTokens int `json:"prompt_tokens"`
		IDs          []int32
	}
	file := filepath.Join(filepath.Dir(TinyDir("llama")), path.Base(name)+".json")
	Must(0, json.Unmarshal(Must(os.ReadFile(file)), &cases))
	if !*allChats {
		cases = slices.Delete(cases, 1, len(cases)-1)
	}
	var rows []yat.Row
	for _, c := range cases {
		prompt := Must(model.Tokenize(yat.Text{Messages: c.Messages, Variables: c.Variables})).IDs
		if len(prompt) != c.PromptTokens {
			t.Errorf("%q takes %d tokens, want %d", c.Messages, len(prompt), c.PromptTokens)
		}
		rows = append(rows, yat.Row{Tokens: prompt})
	}
	for i, added := range Must(model.Continue(t.Context(), rows, yat.Sampling{Tokens: tokens})) {
		if decode := model.Tokenizer().Decode; !slices.Equal(added, cases[i].IDs) {
			t.Errorf("the reply to %q is %q, want %q", cases[i].Messages, decode(added...), decode(cases[i].IDs...))
		}
	}
}
