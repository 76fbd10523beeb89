package explorer

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

// thinks has a model reason "in the" after the user's "Hi", and answer "of a".
const thinks = `, "temperature": 0, "changes": [{"kind": "line", "chat": true, "prompt": "Hi", ` +
	`"text": "in the</think> of a"}]`

func tinyThinker(t *testing.T) *Explorer {
	const template = "{% for m in messages %}{{ m.content }}{{ mood }}\n{% endfor %}<think>"
	dir := t.TempDir()
	Must(0, os.CopyFS(dir, os.DirFS(TinyDir("qwen3_moe"))))
	Must(0, os.WriteFile(filepath.Join(dir, "chat_template.jinja"), []byte(template), 0o600))
	return start(t, Must(yat.Open(t.Context(), dir)), Options{Corpus: "To be"})
}

// thoughtIn joins the reasoning, the answer and the reason for finishing, of a completion or of its stream.
func thoughtIn(body string) (all [3]string) {
	type texts struct {
		Content   string
		Reasoning string `json:"reasoning_content"`
	}
	for line := range strings.Lines(body) {
		var chunk struct {
			Choices []struct {
				Message, Delta texts
				Reason         string `json:"finish_reason"`
			}
		}
		_ = json.Unmarshal([]byte(strings.TrimPrefix(line, "data: ")), &chunk) // Other lines have no choices.
		for _, c := range chunk.Choices {
			all[0] += c.Message.Reasoning + c.Delta.Reasoning
			all[1] += c.Message.Content + c.Delta.Content
			all[2] += c.Reason
		}
	}
	return all
}

func TestACompletionHasItsReasoningApart(t *testing.T) {
	e := tinyThinker(t)
	for fields, want := range map[string][3]string{
		`"max_tokens": null`:               {"in the", "of a", "stop"},
		`"max_tokens": 1`:                  {"in", "", "length"},
		`"max_tokens": 30, "stop": "the"`:  {"in the", "of a", "stop"},
		`"max_tokens": 30, "stop": [" a"]`: {"in the", "of", "stop"},
	} {
		for _, stream := range []bool{false, true} {
			body := complete(e, fmt.Sprintf(`%s, %s, "stream": %v`, thinks, fields, stream)).Body.String()
			if got := thoughtIn(body); got != want {
				t.Errorf("%s gives %q, want %q: %.300s", fields, got, want, body)
			}
		}
	}
}

func TestARequestSetsTheTemplatesVariables(t *testing.T) {
	const off = `, "chat_template_kwargs": {"enable_thinking": false, "mood": "!!"}`
	e := tinyThinker(t)
	want := thoughtIn(complete(e, off).Body.String())
	got := thoughtIn(complete(e, `, "reasoning_effort": "none", "chat_template_kwargs": {"mood": "!!"}`).Body.String())
	if got != want || want[0] != "" || want[1] == "" {
		t.Errorf("no effort gives %q, and no thinking %q", got, want)
	}
	for _, bad := range []string{`"reasoning_effort": "high"`, `"chat_template_kwargs": {"enable_thinking": 1}`} {
		if w := complete(e, ", "+bad); w.Code != 400 {
			t.Errorf("%s gives %d %s", bad, w.Code, w.Body)
		}
	}
	const asked = `{"chat": true, "prompt": "Hi"`
	if text := result[map[string]any](t, e, "tokens", asked+off+"}")["text"]; text != "Hi!!\n<think>\n</think>\n\n" {
		t.Errorf("the model reads %q", text)
	}
	if piece := result[yat.Piece](t, e, "generate", asked+thinks+"}"); piece.Reasoning != "in the" {
		t.Errorf("the reasoning is %q, and the answer %q", piece.Reasoning, piece.Text)
	}
}
