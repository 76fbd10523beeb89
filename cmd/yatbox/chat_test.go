package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/verbs"
)

// copyWith copies a tiny checkpoint, and adds files to it. They are given as a name, its content, and so on.
func copyWith(t *testing.T, family string, files ...string) string {
	dir := filepath.Join(t.TempDir(), family)
	Must(0, os.CopyFS(dir, os.DirFS(TinyDir(family))))
	for file := range slices.Chunk(files, 2) {
		Must(0, os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o600))
	}
	return dir
}

// chatModel has a context of 64 tokens.
func chatModel(t *testing.T) string {
	const template = "{{ bos_token }}{% for m in messages %}{{ m.role }}:\n{{ m.content }}\n{% endfor %}" +
		"{% if add_generation_prompt %}reply:{% endif %}"
	return copyWith(t, "gpt2", "chat_template.jinja", template)
}

// refuses checks that a command fails, with some words in its error.
func refuses(t *testing.T, words string, args ...string) {
	t.Helper()
	if _, stderr, status := call("", args...); status != 1 || !strings.Contains(stderr, words) {
		t.Errorf("%.200q gives status %d and %q; want an error with %q", args, status, stderr, words)
	}
}

func TestAChatNeverSlides(t *testing.T) {
	chat := []string{"--model", chatModel(t), "--system", "the code is plum", "--prompt"}
	for _, verb := range []string{"generate", "attribute", "lens"} {
		refuses(t, "the model reads 64", slices.Concat([]string{verb}, chat, []string{strings.Repeat("the ", 60)})...)
	}
	args := slices.Concat([]string{"generate", "--endless"}, chat, []string{"the town"})
	reply := object(t, "context_full", args...)
	if read := len(reply["prompt_tokens"].([]any)) + len(reply["tokens"].([]any)) - 1; read != 64 {
		t.Errorf("the model read %d tokens, and its context is 64", read)
	}
	if _, stderr, _ := call("", args...); !strings.Contains(stderr, "cut short") {
		t.Errorf("the notes are %q", stderr)
	}
}

func TestEveryFileOfMessagesIsRead(t *testing.T) {
	first := File(t, "1.json", `{"role": "user", "content": "a"}`)
	second := File(t, "2.json", `{"prompt": "b", "completion": [{"role": "assistant", "content": "c "}]}`)
	got := object(t, "", "tokens", "--model", chatModel(t), "--messages", first, "--messages", second)["text"]
	if want := "<|endoftext|>user:\na\nuser:\nb\nreply:c "; got != want {
		t.Errorf("the model reads %q, want %q", got, want)
	}
}

func TestAChatIsAPromptInTheModelsTemplate(t *testing.T) {
	model := chatModel(t)
	earlier := File(t, "turns.jsonl", `{"role": "user", "content": "a"}`+"\n"+`{"role": "assistant", "content": "b"}`)
	chat := []string{"--model", model, "--system", "s", "--messages", earlier, "--prompt", "the town"}
	plain := []string{"--model", model, "--prompt", `system:\ns\nuser:\na\nassistant:\nb\nuser:\nthe town\nreply:`}

	got, want := object(t, "turns", append([]string{"tokens"}, chat...)...), object(t, "",
		append([]string{"tokens"}, plain...)...)
	if !alike(got["tokens"], want["tokens"]) {
		t.Errorf("the tokens are %v, want %v", got["tokens"], want["tokens"])
	}
	turn, said := got["turns"].([]any)[3].(map[string]any), ""
	for _, token := range got["tokens"].([]any)[int(turn["first"].(float64)):int(turn["end"].(float64))] {
		said += token.(map[string]any)["token"].(string)
	}
	if turn["role"] != "user" || said != "the town" {
		t.Errorf("the last turn is %v, which says %q", turn, said)
	}
	for _, verb := range []string{"attribute", "lens", "attention", "graph", "generate --tokens 9"} {
		words := strings.Fields(verb)
		if !alike(object(t, "", slices.Concat(words, chat)...), object(t, "", slices.Concat(words, plain)...)) {
			t.Errorf("%s differs from the same text as a prompt", verb)
		}
	}
	for words, args := range map[string][]string{
		"no chat template": {"lens", "--chat", "--prompt", "To"},
		"also an input":    append([]string{"graph", "--out", earlier, "--force"}, chat...),
	} {
		if _, stderr, _ := call("", args...); !strings.Contains(stderr, words) {
			t.Errorf("%q gives %q", args, stderr)
		}
	}
}

func TestEveryVerbWithAPromptTakesAChat(t *testing.T) {
	for _, job := range verbs.All {
		for _, verb := range job.Verbs {
			help, _, _ := call("", verb.Name, "--help")
			for _, flag := range []string{"--chat ", "--system=", "--messages="} {
				if strings.Contains(help, "--prompt=") && !strings.Contains(help, flag) || help == "" {
					t.Errorf("%s lacks %s", verb.Name, flag)
				}
			}
		}
	}
}
