package testenv

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
)

// Hub stands in for Hugging Face during a test, and returns the empty cache that downloads go into. PathOf says where
// a repository's file is on this machine. Asked for a repository's files, it names those that are listed.
func Hub(t *testing.T, pathOf func(repository, file string) string, listed ...string) string {
	var siblings []map[string]string
	for _, file := range listed {
		siblings = append(siblings, map[string]string{"rfilename": file})
	}
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Repo-Commit", strings.Repeat("c", 40))
		if strings.HasPrefix(r.URL.Path, "/api/") {
			Must(0, json.NewEncoder(w).Encode(map[string]any{"siblings": siblings}))
			return
		}
		repository, rest, _ := strings.Cut(r.URL.Path[1:], "/resolve/")
		_, file, _ := strings.Cut(rest, "/")
		content, err := os.ReadFile(pathOf(repository, file))
		if err != nil {
			w.Header().Set("X-Error-Code", "EntryNotFound")
			http.NotFound(w, r)
			return
		}
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}))
	t.Cleanup(hub.Close)
	cache := t.TempDir()
	for name, value := range map[string]string{
		"HF_ENDPOINT": hub.URL, "HF_HOME": t.TempDir(), "HF_HUB_CACHE": cache,
		"HF_TOKEN": "", "HF_HUB_OFFLINE": "", "TRANSFORMERS_OFFLINE": "",
	} {
		t.Setenv(name, value)
	}
	return cache
}
