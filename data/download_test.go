package data

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDownload(t *testing.T) {
	const content = "the whole file"
	var serve http.HandlerFunc
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(w, r) }))
	defer server.Close()
	cache := t.TempDir()
	t.Setenv("YATBOX_CACHE", cache)
	file := published{"book.txt", server.URL, fmt.Sprintf("%x", sha256.Sum256([]byte(content))), int64(len(content))}

	for name, handler := range map[string]http.HandlerFunc{
		"corrupt":  func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "the wrong file") },
		"missing":  http.NotFound,
		"too long": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, content, content) },
	} {
		serve = handler
		if _, err := file.fetch(t.Context()); err == nil || !strings.Contains(err.Error(), "save "+server.URL) {
			t.Errorf("%s: the error is %v; want the manual remedy", name, err)
		}
		if left, _ := filepath.Glob(filepath.Join(cache, "book*")); len(left) > 0 {
			t.Errorf("%s: %v was cached", name, left)
		}
	}

	serve = func(w http.ResponseWriter, _ *http.Request) { // Cut short once.
		serve = func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, content) }
		w.Header().Set("Content-Length", "14")
		fmt.Fprint(w, content[:5])
	}
	path, err := file.fetch(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	server.Close()
	if again, err := file.fetch(t.Context()); again != path {
		t.Errorf("offline, the cached copy is not used: %v", err)
	}
	if err := os.WriteFile(path, []byte("damaged"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := file.fetch(t.Context()); err == nil {
		t.Error("a damaged copy was used")
	}
}
