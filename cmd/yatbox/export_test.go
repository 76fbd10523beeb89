package main

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yatbox/yatbox/explorer"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

func TestExport(t *testing.T) {
	model, dir := TinyOf("llama"), filepath.Join(t.TempDir(), "out")
	object(t, "architecture dtype tensors bytes out", "export", "--model", TinyDir("llama"), "--amplify", "1:3=7.1",
		"--out", dir)
	AllNear(t, "logits", Next(Must(yat.Open(t.Context(), dir)), "Hi"),
		Next(Must(whitebox.Amplify(model, 1, 3, 7.1)), "Hi"), 1e-4)
	for want, args := range map[string][]string{"also an input": {"--model", dir, "--force"},
		"--force": {"--model", TinyGPT2Dir()}} {
		_, stderr, status := call("", append([]string{"export", "--out", dir}, args...)...)
		if status == 0 || !strings.Contains(stderr, want) {
			t.Errorf("%q: status %d, %s", args, status, stderr)
		}
	}

	server, w := Must(explorer.New(model, explorer.Options{Corpus: "To be", Token: "t"})), httptest.NewRecorder()
	defer server.Close()
	if server.ServeHTTP(w, httptest.NewRequest("POST", "http://localhost/api/export?token=t",
		strings.NewReader("{}"))); !strings.Contains(w.Body.String(), `"bfloat16"`) {
		t.Errorf("the route, which only checks, answers %s", w.Body)
	}
}

func TestAModelIsNotSavedOverAGGUFFile(t *testing.T) {
	path := File(t, "blob", string(Must(os.ReadFile(TinyGGUF("llama")))))
	_, stderr, status := call("", "remember", "--model", path, "--prompt", "a", "--text", "b", "--out", path, "--force")
	if status == 0 || !strings.Contains(stderr, "not saved as GGUF") {
		t.Errorf("status %d, %s", status, stderr)
	}
}
