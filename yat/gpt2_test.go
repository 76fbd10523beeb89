package yat_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
	"github.com/yatbox/yatbox/yat"
)

func TestTinyGPT2MatchesTransformers(t *testing.T) {
	var cases []struct {
		Text   string
		IDs    []int32
		Logits []float32
	}
	if err := data.ReadJSON(filepath.Join(TinyGPT2Dir(), "expected.json"), &cases); err != nil || len(cases) == 0 {
		t.Fatal(err)
	}
	model := TinyGPT2()
	for _, c := range cases {
		if got := Must(model.Tokenizer().Encode(c.Text)); !slices.Equal(got, c.IDs) {
			t.Errorf("%q is %v, want %v", c.Text, got, c.IDs)
		}
		AllNear(t, c.Text, Next(model, c.Text), c.Logits, 1e-4)
	}
}

func TestOtherArchitecturesAreRefused(t *testing.T) {
	open := func(config string) error {
		return Err(yat.Open(t.Context(), filepath.Dir(File(t, "config.json", config))))
	}
	Fails(t, open(`{"model_type": "llama"}`), `"llama"`, "not supported")
	Fails(t, open(`{"model_type": "gpt2", "activation_function": "mish"}`), "mish")
	Fails(t, open(`{"model_type": "gpt2", "scale_attn_by_inverse_layer_idx": true}`), "scale_attn_by_inverse_layer_idx")
}

// fakeHub serves the tiny GPT-2 as acme/tiny, after passing each file through damage.
func fakeHub(t *testing.T, damage func(name string, content []byte) []byte) (stop func()) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		commit := strings.Repeat("a", 40)
		if strings.HasPrefix(r.URL.Path, "/api/models/acme/tiny") {
			fmt.Fprintf(w, `{"id": "acme/tiny", "sha": %q}`, commit)
			return
		}
		name := path.Base(r.URL.Path)
		content, err := os.ReadFile(filepath.Join(TinyGPT2Dir(), name))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(damage(name, content)))
	}))
	t.Cleanup(server.Close)
	for name, value := range map[string]string{"HF_ENDPOINT": server.URL, "HF_HUB_CACHE": "", "HF_HUB_OFFLINE": "", "HF_HUB_DISABLE_PROGRESS_BARS": "1"} {
		t.Setenv(name, value)
	}
	return server.Close
}

func TestDownloadUsesPythonsCache(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HF_HOME", home)
	fakeHub(t, func(name string, content []byte) []byte {
		if name == "model.safetensors" {
			content[len(content)-3]++
		}
		return content
	})
	Fails(t, Err(yat.Open(t.Context(), "acme/tiny")), "corrupt", "in a folder")
	t.Setenv("HF_HUB_OFFLINE", "1")
	Fails(t, Err(yat.Open(t.Context(), "acme/tiny")), "HF_HUB_OFFLINE")

	stop := fakeHub(t, func(_ string, content []byte) []byte { return content })
	Must(yat.Open(t.Context(), "acme/tiny"))
	stop()
	if Must(yat.Open(t.Context(), "acme/tiny")).Fingerprint() != TinyGPT2().Fingerprint() {
		t.Error("the cached model differs")
	}
	Must(os.Stat(filepath.Join(home, "hub", "models--acme--tiny", "refs", "main")))
}
