package main

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/explorer"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

const examples = `[{"text": "To be", "label": 1}, {"text": "or not", "label": 0}, {"text": "the", "label": true}, {"text": "that", "label": "No"},
{"text": "take", "label": "Yes"}, {"text": "heart", "label": 0}, {"text": "die", "label": 1}, {"text": "thought", "label": false},
{"text": "more", "label": 1}, {"text": "what", "label": 0}]`

func TestADirectionSteersCommandsAndRoutesAlike(t *testing.T) {
	t.Chdir(t.TempDir())
	table := "Text;Label\nTo be;1\nor not;0\nthe;TRUE\nthat;No\ntake;Yes\n\nheart;0\ndie;1\nunlabelled;\nthought;false\nmore;1\nwhat;0\n"
	found := object(t, "layer accuracy control layers", "direction", "--examples", File(t, "e.json", examples), "--out", "e.patch", "--png", "e.png")
	fromTable := object(t, "", "direction", "--examples", File(t, "e.csv", table), "--vector")
	if skipped := fromTable["skipped"].([]any); !alike(found["direction"], fromTable["direction"]) || len(skipped) != 1 || skipped[0].(map[string]any)["line"] != 10.0 {
		t.Errorf("a table gives another direction, or leaves out %v", skipped)
	}

	generate := func(flags ...string) map[string]any {
		return object(t, "", append([]string{"generate", "--prompt", "To", "--tokens", "12"}, flags...)...)
	}
	sweep := generate("--steer", "e.patch=0,1,-3")["sweep"].([]any)
	for i, flags := range [][]string{nil, {"--patch", "e.patch"}, {"--patch", "e.patch", "--steer", "e=-3"}} {
		if got, want := sweep[i].(map[string]any)["text"], generate(flags...)["text"]; got != want || i > 0 && got == generate()["text"] {
			t.Errorf("the sweep has %q, and %v gives %q", got, flags, want)
		}
	}

	server := Must(explorer.New(Must(yat.Shakespeare()), explorer.Options{Corpus: "To be", Token: "t"}))
	defer server.Close()
	post := func(steering string) *httptest.ResponseRecorder {
		w, body := httptest.NewRecorder(), `{"prompt": "To", "tokens": 12, "steer": [{`+steering+`, "strengths": [0, 1, -3]}]}`
		server.ServeHTTP(w, httptest.NewRequest("POST", "http://localhost/api/generate?token=t", strings.NewReader(body)))
		return w
	}
	var served map[string]any
	if w := post(fmt.Sprintf(`"direction": %s`, Must(json.Marshal(found["direction"])))); json.Unmarshal(w.Body.Bytes(), &served) != nil || !alike(served["sweep"], sweep) {
		t.Errorf("the route gives %s", w.Body)
	}
	for _, steering := range []string{`"name": "e.patch"`, `"name": "e.patch", "File": true`} {
		if w := post(steering); w.Code != 400 {
			t.Errorf("a request read a file: %s", w.Body)
		}
	}

	saved := Must(os.ReadFile("e.patch"))
	for command, words := range map[string]string{
		"tokens --prompt To --steer e.patch":                             "DIRECTION=STRENGTH",
		"tokens --prompt To --steer e.patch=1,2":                         "only generate",
		"tokens --prompt To --steer f=1":                                 "no file f",
		"tokens --prompt To --steer e.patch=1 --steer e.patch=2":         "two directions",
		"tokens --prompt To --steer e.patch=1 --model " + TinyGPT2Dir():  "another shape",
		"record --prompts e.csv --steer e.patch=1 --out e.patch --force": "also an input",
		"direction --examples e.csv --gate self --control-vector e.gguf": "can't hold a gate",
	} {
		if _, stderr, status := call("", strings.Fields(command)...); status != 1 || !strings.Contains(stderr, words) || string(Must(os.ReadFile("e.patch"))) != string(saved) {
			t.Errorf("%s gives %q", command, stderr)
		}
	}
}
