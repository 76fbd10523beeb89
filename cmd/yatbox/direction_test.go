package main

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/explorer"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

const examples = `[{"text": "To be", "label": 1}, {"text": "or not", "label": 0}, {"text": "the", "label": true},
{"text": "that", "label": "No"}, {"text": "take", "label": "Yes"}, {"text": "heart", "label": 0},
{"text": "die", "label": 1}, {"text": "thought", "label": false}, {"text": "more", "label": 1},
{"text": "what", "label": 0}]`

func TestADirectionSteersCommandsAndRoutesAlike(t *testing.T) {
	t.Chdir(t.TempDir())
	table := "Text;Label\nTo be;1\nor not;0\nthe;TRUE\nthat;No\ntake;Yes\n\nheart;0\n" +
		"die;1\nunlabelled;\nthought;false\nmore;1\nwhat;0\n"
	found := object(t, "layer accuracy control layers", "direction", "--examples", File(t, "e.json", examples),
		"--out", "e.patch", "--png", "e.png")
	fromTable := object(t, "", "direction", "--examples", File(t, "e.csv", table), "--vector")
	skipped := fromTable["skipped"].([]any)
	if !alike(found["direction"], fromTable["direction"]) || len(skipped) != 1 ||
		skipped[0].(map[string]any)["line"] != 10.0 {
		t.Errorf("a table gives another direction, or leaves out %v", skipped)
	}

	generate := func(flags ...string) map[string]any {
		return object(t, "", append([]string{"generate", "--prompt", "To", "--tokens", "12"}, flags...)...)
	}
	sweep := generate("--steer", "e.patch=0,1,-3")["sweep"].([]any)
	for i, flags := range [][]string{nil, {"--patch", "e.patch"}, {"--patch", "e.patch", "--steer", "e=-3"}} {
		got, want := sweep[i].(map[string]any)["text"], generate(flags...)["text"]
		if got != want || i > 0 && got == generate()["text"] {
			t.Errorf("the sweep has %q, and %v gives %q", got, flags, want)
		}
	}

	server := Must(explorer.New(Must(yat.Shakespeare()), explorer.Options{Corpus: "To be", Token: "t"}))
	defer server.Close()
	post := func(steering string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		body := `{"prompt": "To", "tokens": 12, "steer": [{` + steering + `, "strengths": [0, 1, -3]}]}`
		server.ServeHTTP(w, httptest.NewRequest("POST", "http://localhost/api/generate?token=t",
			strings.NewReader(body)))
		return w
	}
	var served map[string]any
	w := post(fmt.Sprintf(`"direction": %s`, Must(json.Marshal(found["direction"]))))
	if json.Unmarshal(w.Body.Bytes(), &served) != nil || !alike(served["sweep"], sweep) {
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
		_, stderr, status := call("", strings.Fields(command)...)
		if status != 1 || !strings.Contains(stderr, words) || string(Must(os.ReadFile("e.patch"))) != string(saved) {
			t.Errorf("%s gives %q", command, stderr)
		}
	}
}

// lines returns a record for each of five words, by a format that takes the word.
func lines(format string) (text string) {
	for _, word := range strings.Fields("town road mill farm well") {
		text += fmt.Sprintf(format, word) + "\n"
	}
	return text
}

func TestExamplesInEveryLayoutGiveOneDirection(t *testing.T) {
	model := chatModel(t)
	find := func(formats ...string) any {
		args := []string{"direction", "--model", model, "--chat", "--layer", "1", "--vector", "--name", "d"}
		for _, format := range formats {
			args = append(args, "--examples", File(t, "e.jsonl", lines(format)))
		}
		return object(t, "direction", args...)["direction"]
	}
	const asked = `[{"role": "system", "content": "s"}, {"role": "user", "content": "the %s"}]`
	const replies = `"chosen": [{"role": "assistant", "content": "a"}], ` +
		`"rejected": [{"role": "assistant", "content": "b"}]`
	if !alike(find(`{"messages": `+asked+`, "positive": "a", "negative": "b"}`),
		find(`{"prompt": `+asked+", "+replies+"}")) {
		t.Error("TRL's lists of messages give another direction")
	}
	const yes, no = `{"text": "in %s", "label": 1}`, `{"text": "to %[1]s?", "label": 0}`
	want := find(yes + "\n" + no)
	for _, files := range [][]string{{yes, no}, {`{"instruction": "in %s"}`, `{"instruction": "to %s?"}`}} {
		if got := find(files...); !alike(got.(map[string]any)["value"], want.(map[string]any)["value"]) {
			t.Errorf("the files %q give another direction", files)
		}
	}
}

func TestAControlVectorSteersInEachOfItsLayers(t *testing.T) {
	// llama.cpp's gguf package wrote this file. Entry i of layer n is sin(n·i)/4.
	vector := filepath.Join(TinyDir("control-vector"), "two.gguf")
	model := Must(yat.Shakespeare())
	row := yat.Row{Tokens: Must(model.Encode("To"))}
	for layer := 1; layer <= 2; layer++ {
		edit := yat.Edit{Site: yat.Residual.At(layer), Position: yat.Everywhere}
		for i := range 128 {
			edit.Shift = append(edit.Shift, 3*float32(math.Sin(float64(layer*i)))/4)
		}
		row.Edits = append(row.Edits, edit)
	}
	logits := Must(model.NextLogits(t.Context(), row)).Row(0)
	got := object(t, "", "attribute", "--prompt", "To", "--token", "id:1", "--steer", vector+"=3")["logit"]
	Near(t, "the steered logit", got.(float64), float64(logits[1]), 1e-4)

	want := model.Tokenizer().Decode(Must(model.Continue(t.Context(), []yat.Row{row}, yat.Sampling{Tokens: 20}))[0]...)
	sweep := object(t, "", "generate", "--prompt", "To", "--tokens", "20", "--temperature", "0",
		"--steer", vector+"=0,3")
	text := func(i int) any { return sweep["sweep"].([]any)[i].(map[string]any)["text"] }
	if text(1) != want || text(0) == want {
		t.Errorf("the sweep has %q and %q; want %q at strength 3", text(0), text(1), want)
	}
	refuses(t, "width 128", "tokens", "--prompt", "To", "--steer", vector+"=1", "--model", TinyGPT2Dir())
	refuses(t, "not a control vector", "tokens", "--prompt", "To", "--steer", TinyGGUF("gpt2")+"=1")
	refuses(t, "no probe", "direction", "--examples", File(t, "e.json", examples), "--gate", vector)
}

func TestADirectionOfAnotherModelIsNoted(t *testing.T) {
	patch := filepath.Join(t.TempDir(), "d.patch")
	object(t, "", "direction", "--model", TinyDir("llama"), "--examples", File(t, "e.json", examples), "--out", patch)
	notes := func(model string) string {
		_, stderr, _ := call("", "tokens", "--prompt", "To", "--steer", patch+"=1", "--model", model)
		return stderr
	}
	if got := notes(TinyDir("mistral")); !strings.Contains(got, "made for tiny-llama, and this model is tiny-mistral") {
		t.Errorf("on another model of the same shape the notes are %q", got)
	}
	if got := notes(copyWith(t, "llama")); strings.Contains(got, "made for") {
		t.Errorf("on a copy of its own model the notes are %q", got)
	}
}
