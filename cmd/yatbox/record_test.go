package main

import (
	"bytes"
	"fmt"
	"image/png"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/explorer"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

func TestRecordTakesEverySite(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, kind := range nn.SiteKinds() {
		saved := object(t, "out site shape window", "record", "--model", TinyGPT2Dir(), "--site", string(kind),
			"--out", "r", "--force", "--backend", "go")
		if size := Must(os.Stat("r")).Size(); saved["bytes"] != float64(size) {
			t.Errorf("%s: the file has %d bytes, not %v", kind, size, saved["bytes"])
		}
	}
	text := File(t, "text", "To be")
	_, stderr, status := call("", "record", text, "--site", "slots", "--out", text, "--force")
	if status == 0 || string(Must(os.ReadFile(text))) != "To be" {
		t.Errorf("recording onto its own text gives %q", stderr)
	}
}

func TestAttentionSavesAFigure(t *testing.T) {
	t.Chdir(t.TempDir())
	patterns := object(t, "prompt tokens heads", "attention", "--prompt", "To be", "--layer", "1", "--png", "a.png",
		"--backend", "go")
	if heads := patterns["heads"].([]any); len(heads) != 4 || len(heads[0].(map[string]any)["pattern"].([]any)) != 5 {
		t.Errorf("the heads are %v", heads)
	}
	Must(png.Decode(bytes.NewReader(Must(os.ReadFile("a.png")))))
	_, stderr, _ := call("", "attention", "--prompt", "To be", "--head", "4", "--backend", "go")
	if !strings.Contains(stderr, "0 to 3") {
		t.Errorf("a head out of range gives %q", stderr)
	}
}

func TestRecordTakesPromptsAndLayersFromFilesAndRequests(t *testing.T) {
	t.Chdir(t.TempDir())
	server := Must(explorer.New(Must(yat.Shakespeare()), explorer.Options{Corpus: "To be", Token: "t"}))
	defer server.Close()
	for flag, field := range map[string]string{"all": `"all"`, "2,0": "[2, 0]", "1": "1"} {
		w, body := httptest.NewRecorder(), `{"prompts": ["To be", "or, not"], "layer": `+field+`}`
		server.ServeHTTP(w, httptest.NewRequest("POST", "http://localhost/api/record?token=t&file=out",
			strings.NewReader(body)))
		for name, content := range map[string]string{"p.txt": "To be\r\n\nor, not",
			"p.csv": "Prompt,n\nTo be,1\n\"or, not\",2\n", "p": "{\"text\": \"To be\"}\n{\"text\": \"or, not\"}"} {
			saved := object(t, "", "record", "--prompts", File(t, name, content), "--layer", flag, "--position", "last",
				"--out", "r", "--force")
			shape := fmt.Sprint(saved["shape"])
			if shape != fmt.Sprintf("[2 %d 128]", map[string]int{"all": 3, "2,0": 2, "1": 1}[flag]) ||
				!bytes.Equal(Must(os.ReadFile("r")), w.Body.Bytes()) {
				t.Errorf("%s in layers %s has shape %s, and the route gives %.80q", name, flag, shape, w.Body)
			}
		}
	}
}

func TestRecordNamesTheStartToken(t *testing.T) {
	for flag, want := range map[string]string{
		"--bos":       `with the start token "<|endoftext|>" (id 0)`,
		"--bos=false": "with no start token",
	} {
		for _, input := range []string{"-", "--prompts=-"} {
			out := filepath.Join(t.TempDir(), "out")
			stdout, stderr, _ := call("The town", "record", input, "--model", TinyGPT2Dir(), flag, "--out", out)
			if !strings.Contains(stdout, want) {
				t.Errorf("%s %s prints %q, and %q", input, flag, stdout, stderr)
			}
		}
	}
}
