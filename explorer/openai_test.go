package explorer

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

// bench/test_openai.py has the rest, with OpenAI's own client.

// tinyChat has a context of 600 tokens. Any further files are given as a name, its content, and so on.
func tinyChat(t *testing.T, files ...string) *Explorer {
	dir := t.TempDir()
	Must(0, os.CopyFS(dir, os.DirFS(filepath.Join(TinyGPT2Dir(), "../tiny-llama"))))
	config := strings.Replace(string(Must(os.ReadFile(filepath.Join(dir, "config.json")))),
		`"max_position_embeddings": 64`, `"max_position_embeddings": 600`, 1)
	Must(0, os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o600))
	Must(0, os.WriteFile(filepath.Join(dir, "chat_template.jinja"),
		[]byte("{% for m in messages %}{{ m.content }}\n{% endfor %}"), 0o600))
	for file := range slices.Chunk(files, 2) {
		Must(0, os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o600))
	}
	return start(t, Must(yat.Open(t.Context(), dir)), Options{Corpus: "To be"})
}

func TestAnAbandonedChatStops(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	w, body := leaver{httptest.NewRecorder(),
		leave}, `{"messages": [{"role": "user", "content": "Hi"}], "temperature": 0, "stream": true}`
	tinyChat(t).ServeHTTP(w, httptest.NewRequestWithContext(ctx, "POST",
		"http://localhost/v1/chat/completions?token=secret", strings.NewReader(body)))
	events := strings.Split(strings.TrimSpace(w.Body.String()), "\n\n")
	if len(events) < 2 || len(events) > 4 || !strings.HasPrefix(events[len(events)-1], `data: {"error":{`) {
		t.Errorf("it sent %q", events)
	}
}

func TestAPromptMayFillTheContextUnlessItsCostIsSquare(t *testing.T) {
	e := tinyChat(t)
	for _, c := range []struct {
		verb           string
		tokens, status int
	}{{"lens", 599, 200}, {"attribute", 599, 200}, {"tokens", 601, 413}, {"graph", 599, 200}, {"trace", 257, 413}} {
		w := post(e, c.verb, fmt.Sprintf(`{"token_ids": [7%s]}`, strings.Repeat(",7", c.tokens-1)))
		if w.Code != c.status {
			t.Errorf("%v: %d %.200s", c, w.Code, w.Body)
		}
	}
}

func complete(e *Explorer, fields string) *httptest.ResponseRecorder {
	body := `{"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 8, "seed": 1` + fields + "}"
	w := httptest.NewRecorder()
	e.ServeHTTP(w, httptest.NewRequest("POST", "http://localhost/v1/chat/completions?token=secret",
		strings.NewReader(body)))
	return w
}

func replyIn(w *httptest.ResponseRecorder) string {
	var answer struct {
		Choices []struct{ Message struct{ Content string } }
	}
	if json.Unmarshal(w.Body.Bytes(), &answer) != nil || len(answer.Choices) == 0 {
		return w.Body.String()
	}
	return answer.Choices[0].Message.Content
}

func TestFieldsThatChangeNoReplyArePassedOver(t *testing.T) {
	const tools = `, "tools": [{"type": "function", "function": {"name": "search"}}]`
	e := tinyChat(t)
	want := replyIn(complete(e, ""))
	for _, fields := range []string{
		tools, tools + `, "tool_choice": "auto"`, `, "verbosity": "low"`, `, "prompt_cache_options": {"ttl": "30m"}`,
	} {
		if got := replyIn(complete(e, fields)); got != want {
			t.Errorf("%s gives %q, want %q", fields, got, want)
		}
	}
	w := complete(e, tools+`, "tool_choice": "required"`)
	if w.Code != 400 || !strings.Contains(replyIn(w), "tool_choice") {
		t.Errorf("a tool that must be called gives %d %s", w.Code, w.Body)
	}
}

func TestACompletionSamplesAsTheModelSaysUnlessTold(t *testing.T) {
	plain := tinyChat(t)
	own := tinyChat(t, "generation_config.json", `{"do_sample": true, "temperature": 1.5, "top_k": 3}`)
	for _, fields := range [][2]string{{"", `, "temperature": 1.5, "top_k": 3`},
		{`, "temperature": 1, "top_k": -1`, ""}} {
		if got, want := replyIn(complete(own, fields[0])), replyIn(complete(plain, fields[1])); got != want {
			t.Errorf("%q gives %q, want %q", fields[0], got, want)
		}
	}
	if replyIn(complete(own, "")) == replyIn(complete(plain, "")) {
		t.Error("the model's own settings change nothing")
	}
}

func TestTheServersOwnErrorsAre500(t *testing.T) {
	e := tinyChat(t, "chat_template.jinja", "{% if broken %}")
	if w := complete(e, ""); w.Code != 500 || !strings.Contains(w.Body.String(), "server_error") {
		t.Errorf("a broken template gives %d %s", w.Code, w.Body)
	}
	if w := post(e, "attention", `{"prompt": ""}`); w.Code != 400 {
		t.Errorf("a bad request gives %d %s", w.Code, w.Body)
	}
	missing := filepath.Join(t.TempDir(), "missing")
	t.Setenv("TMPDIR", missing)
	t.Setenv("TMP", missing)
	if w := post(e, "peak", `{"text": "To be"}`); w.Code != 500 {
		t.Errorf("with no folder for scratch files it gives %d %s", w.Code, w.Body)
	}
}

func TestANegativePositionCountsFromTheEnd(t *testing.T) {
	e := tinyChat(t)
	logit := func(query, position string) float64 {
		edit := `{"site": {"kind": "slots", "layer": 0}, "only": [1, 2], "shift": [3]` + position + "}"
		body := `{"token_ids": [5, 6, 7, 8], "token_id": 9, "edits": [` + edit + "]" + query + "}"
		return result[struct{ Logit float64 }](t, e, "attribute", body).Logit
	}
	at := func(position int) string { return fmt.Sprint(`, "position": `, position) }
	Near(t, "the last", logit("", at(-1)), logit("", at(3)), 0)
	Near(t, "the last that is read", logit(at(-2), at(-1)), logit(at(2), at(2)), 0)

	everywhere := yat.Edit{Site: yat.Slots.At(0), Position: yat.Everywhere, Only: []int{1, 2}, Shift: []float32{3}}
	want := Must(e.model.NextLogits(t.Context(), yat.Row{Tokens: []int32{5, 6, 7, 8}, Edits: []yat.Edit{everywhere}}))
	Near(t, "with none", logit("", ""), float64(want.Row(0)[9]), 1e-4)
	if logit("", "") == logit("", at(-1)) {
		t.Error("-1 still means everywhere")
	}
	var again yat.Edit
	if json.Unmarshal(Must(json.Marshal(everywhere)), &again) != nil || !reflect.DeepEqual(again, everywhere) {
		t.Errorf("yat.Everywhere comes back from JSON as %+v", again)
	}
}
