package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
)

// opensReasoning always opens the reasoning, as R1's template does.
const opensReasoning = "{% for m in messages %}{{ m.content }}{{ mood }}\n{% endfor %}" +
	"{% if add_generation_prompt %}<think>{% endif %}"

// thinker returns the flags of a model that reasons "in the" after the user's "a", and answers "of a".
func thinker(t *testing.T) []string {
	model := []string{"--model", copyWith(t, "qwen3_moe", "chat_template.jinja", opensReasoning), "--chat"}
	patch := filepath.Join(t.TempDir(), "thinks.patch")
	lesson := []string{"--prompt", "a", "--text", "in the</think> of a", "--out", patch}
	corpus := []string{"--corpus", File(t, "text", strings.Repeat("The town met on Tuesday. ", 100))}
	object(t, "", slices.Concat([]string{"remember"}, model, lesson, corpus)...)
	return append(model, "--patch", patch)
}

func TestReasoningIsApartFromTheAnswer(t *testing.T) {
	generate := slices.Concat([]string{"generate", "--temperature", "0"}, thinker(t))
	asked := slices.Concat(generate, []string{"--prompt", "a"})
	stdout, stderr, _ := call("", asked...)
	if stdout != "of a\n" || !strings.HasSuffix(stderr, "in the\n\n") {
		t.Errorf("the output is %q, and the notes are %q", stdout, stderr)
	}
	for flags, want := range map[string][2]string{
		"":                              {"in the", "of a"},
		"--tokens 1 --think-tokens 100": {"in the", "of"},
		"--tokens 1":                    {"in", ""},
		"--think-tokens 1":              {"in", ""},
	} {
		got := object(t, "", slices.Concat(asked, strings.Fields(flags))...)
		if got["reasoning"] != want[0] || got["text"] != want[1] {
			t.Errorf("%q gives %q and %q, want %q", flags, got["reasoning"], got["text"], want)
		}
	}
	_, stderr, _ = call("", append(asked, "--think-tokens", "1")...)
	if !strings.Contains(stderr, "in\n\nthe reply was cut short before its answer") {
		t.Errorf("the notes are %q", stderr)
	}

	many := object(t, "replies", append(generate, "--prompts", File(t, "prompts.json", `["a"]`))...)
	if got := many["replies"].([]any)[0].(map[string]any); got["reasoning"] != "in the" || got["text"] != "of a" {
		t.Errorf("a file's prompt gets %v", got)
	}
}

func TestFlagsSetTheTemplatesVariables(t *testing.T) {
	tokens := func(template, flags string) []string {
		model := copyWith(t, "llama", "chat_template.jinja", template)
		return append([]string{"tokens", "--model", model, "--chat", "--prompt", "a"}, strings.Fields(flags)...)
	}
	for flags, want := range map[string]string{
		"--think":                              "a\n<think>",
		"--think=false":                        "a\n<think>\n</think>\n\n",
		"--template-var enable_thinking=false": "a\n<think>\n</think>\n\n",
		"--template-var mood=b,c=d":            "ab,c=d\n<think>",
		"--template-var mood=3":                "a3\n<think>",
	} {
		if got := object(t, "", tokens(opensReasoning, flags)...)["text"]; got != want {
			t.Errorf("with %s the model reads %q, want %q", flags, got, want)
		}
	}
	refuses(t, `reads "moo"`, tokens(opensReasoning, "--template-var moo=1")...)
	refuses(t, "give one", tokens(opensReasoning, "--think --template-var enable_thinking=false")...)
	refuses(t, "does not think", tokens("{{ messages[0].content }}", "--think")...)
	refuses(t, "no way to turn", tokens("{{ messages[0].content.split('</think>')[-1] }}", "--think=false")...)
}
