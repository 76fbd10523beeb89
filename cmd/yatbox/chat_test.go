package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/internal/verbs"
)

func TestAChatIsAPromptInTheModelsTemplate(t *testing.T) {
	model := t.TempDir()
	Must(0, os.CopyFS(model, os.DirFS(TinyGPT2Dir())))
	const template = "{{ bos_token }}{% for m in messages %}{{ m.role }}:\n{{ m.content }}\n{% endfor %}{% if add_generation_prompt %}reply:{% endif %}"
	Must(0, os.WriteFile(filepath.Join(model, "chat_template.jinja"), []byte(template), 0o600))
	earlier := File(t, "turns.jsonl", `{"role": "user", "content": "a"}`+"\n"+`{"role": "assistant", "content": "b"}`)
	chat := []string{"--model", model, "--system", "s", "--messages", earlier, "--prompt", "the town"}
	plain := []string{"--model", model, "--prompt", `system:\ns\nuser:\na\nassistant:\nb\nuser:\nthe town\nreply:`}

	got, want := object(t, "turns", append([]string{"tokens"}, chat...)...), object(t, "", append([]string{"tokens"}, plain...)...)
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
	for _, verb := range []string{"attribute", "lens", "attention", "graph", "generate"} {
		if !alike(object(t, "", append([]string{verb}, chat...)...), object(t, "", append([]string{verb}, plain...)...)) {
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
