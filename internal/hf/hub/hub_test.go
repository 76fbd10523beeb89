package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

var (
	commit, older = strings.Repeat("c", 40), strings.Repeat("d", 40)
	// The older commit is from before the weights were converted.
	commits = map[string]string{"main": commit, commit: commit, "step1000": commit, "refs%2Fpr%2F1": commit,
		"old": older, older: older}
	files = map[string]string{"config.json": "{}", "model.safetensors": "the weights"}
)

// A standIn answers as the Hub does: a small file by a redirect within the host, and a
// large one by a redirect to a CDN with an ETag of its own.
type standIn struct {
	*httptest.Server
	requests atomic.Int32
	corrupt  atomic.Bool
	behind   atomic.Bool // Every revision is at the older commit.
	mirror   atomic.Bool // It serves large files itself, and gives no error codes.
	cache    string
}

func newStandIn(t *testing.T) *standIn {
	s := &standIn{}
	storage := func(w http.ResponseWriter, r *http.Request) {
		content := files[path.Base(r.URL.Path)]
		if s.corrupt.Load() {
			content = strings.ToUpper(content)
		}
		w.Header().Set("ETag", `"`+strings.Repeat("e", 64)+`"`)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
	}
	cdn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the CDN was sent the token")
		}
		storage(w, r)
	}))
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		name, header := path.Base(r.URL.Path), w.Header()
		content, exists := files[name]
		served, large := commits[path.Base(path.Dir(r.URL.EscapedPath()))], path.Ext(name) == ".safetensors"
		if s.behind.Load() {
			served = older
		}
		exists = exists && (!large || served == commit)
		header.Set("X-Repo-Commit", served)
		switch {
		case path.Dir(r.URL.Path) == "/storage":
			storage(w, r)
		case s.mirror.Load() && (served == "" || !exists):
			header.Del("X-Repo-Commit")
			w.WriteHeader(http.StatusNotFound)
		case served == "":
			header.Set("X-Error-Code", "RevisionNotFound")
			w.WriteHeader(http.StatusNotFound)
		case strings.HasPrefix(r.URL.Path, "/acme/gated/") && r.Header.Get("Authorization") != "Bearer let-me-in":
			header.Set("X-Error-Code", "GatedRepo")
			header.Set("X-Error-Message", "Access to model acme/gated is restricted.")
			w.WriteHeader(http.StatusUnauthorized)
		case !exists:
			header.Set("X-Error-Code", "EntryNotFound")
			w.WriteHeader(http.StatusNotFound)
		case large:
			header.Set("X-Linked-Size", fmt.Sprint(len(content)))
			header.Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(content))))
			http.Redirect(w, r, map[bool]string{false: cdn.URL, true: "/storage"}[s.mirror.Load()]+"/"+name,
				http.StatusFound)
		case !strings.HasPrefix(r.URL.Path, "/api/"):
			http.Redirect(w, r, "/api/resolve-cache/"+served+"/"+name, http.StatusTemporaryRedirect)
		default:
			header.Set("ETag", fmt.Sprintf(`W/"%x"`,
				sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content))))
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
		}
	}))
	t.Cleanup(cdn.Close)
	t.Cleanup(s.Close)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "HF_") ||
			strings.HasPrefix(name, "HUGGING") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("TRANSFORMERS_OFFLINE", "")
	user := t.TempDir()
	t.Setenv("HOME", user)
	t.Setenv("HF_HOME", "~/hf")
	t.Setenv("HF_ENDPOINT", s.URL+"/")
	s.cache = filepath.Join(user, "hf", "hub")
	return s
}

// at reads NAME or NAME@REVISION.
func at(text string) Source {
	name, revision, _ := strings.Cut(text, "@")
	return Source{name, revision}
}

func fetchAll(t *testing.T, name string) (dir string, err error) {
	if _, err := FetchOptional(t.Context(), at(name), "tokenizer_config.json", "config.json"); err != nil {
		return "", err
	}
	return Fetch(t.Context(), at(name), "config.json", "model.safetensors")
}

func wantModel(t *testing.T, name string) (dir string) {
	t.Helper()
	dir, err := fetchAll(t, name)
	if err != nil {
		t.Fatal(err)
	}
	for file, want := range files {
		if got, _ := os.ReadFile(filepath.Join(dir, file)); string(got) != want {
			t.Errorf("%s holds %q", file, got)
		}
	}
	return dir
}

func wantFailure(t *testing.T, name string, words ...string) {
	t.Helper()
	_, err := fetchAll(t, name)
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("the error is %v; want %q", err, word)
		}
	}
}

func TestACachedModelNeedsNoNetwork(t *testing.T) {
	s := newStandIn(t)
	dir := wantModel(t, "gpt2")
	if want := filepath.Join(s.cache, "models--gpt2", "snapshots", commit); dir != want {
		t.Errorf("the model is in %s, want %s", dir, want)
	}
	s.requests.Store(0)
	if wantModel(t, "gpt2") != dir || wantModel(t, "openai-community/gpt2") != dir || s.requests.Load() > 0 {
		t.Errorf("%d more requests", s.requests.Load())
	}
	if _, err := Fetch(t.Context(), at("gpt2"), "tokenizer_config.json"); err == nil {
		t.Error("a file that is needed may be absent")
	}

	// Another program may have cached it without asking for the same optional files.
	err := os.Remove(filepath.Join(s.cache, "models--gpt2", ".no_exist", commit, "tokenizer_config.json"))
	if err != nil {
		t.Fatal(err)
	}
	s.Close()
	wantModel(t, "gpt2")
	wantFailure(t, "acme/other", "no connection", "in a folder")
}

func TestNothingBadIsCached(t *testing.T) {
	s := newStandIn(t)
	s.corrupt.Store(true)
	wantFailure(t, "acme/tiny", "model.safetensors", "corrupt", "in a folder")
	if blobs, _ := os.ReadDir(filepath.Join(s.cache, "models--acme--tiny", "blobs")); len(blobs) != 1 {
		t.Errorf("the blobs are %v; want only the config's", blobs)
	}
	s.corrupt.Store(false)
	t.Setenv("HF_HUB_OFFLINE", "1")
	wantFailure(t, "acme/tiny", "HF_HUB_OFFLINE")
	t.Setenv("HF_HUB_OFFLINE", "")
	t.Setenv("TRANSFORMERS_OFFLINE", "yes")
	wantFailure(t, "acme/tiny", "TRANSFORMERS_OFFLINE")
	t.Setenv("HF_HUB_OFFLINE", "0") // This one wins, as in Python.
	wantModel(t, "acme/tiny")
	if _, err := Fetch(t.Context(), at("acme/tiny"), "../config.json"); err == nil {
		t.Error("a file was saved outside the snapshot")
	}
}

func TestAGatedModelSaysWhatToDo(t *testing.T) {
	newStandIn(t)
	wantFailure(t, "acme/gated", "Access to model acme/gated is restricted.", "accept its terms", "HF_TOKEN")
	t.Setenv("HF_TOKEN", " let-me-in\n")
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
	wantFailure(t, "acme/gated", "restricted")
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "")
	wantModel(t, "acme/gated")
}

func TestAMirrorMayServeLargeFilesItselfOrHandOver(t *testing.T) {
	s := newStandIn(t)
	s.mirror.Store(true)
	wantModel(t, "acme/tiny")

	s.mirror.Store(false)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, s.URL+r.URL.EscapedPath(), http.StatusPermanentRedirect)
	}))
	defer front.Close()
	t.Setenv("HF_ENDPOINT", front.URL)
	wantModel(t, "acme/other")
}

func TestRevisionsAreCachedApart(t *testing.T) {
	s := newStandIn(t)
	refs := filepath.Join(s.cache, "models--acme--tiny", "refs")
	wantModel(t, "acme/tiny@"+commit)
	if _, err := os.Stat(refs); err == nil {
		t.Error("a commit was given a ref")
	}
	for _, revision := range []string{"step1000", "refs/pr/1"} {
		wantModel(t, "acme/tiny@"+revision)
		if got, _ := os.ReadFile(filepath.Join(refs, revision)); string(got) != commit {
			t.Errorf("refs/%s holds %q", revision, got)
		}
	}
	wantFailure(t, "acme/tiny@old", "model.safetensors", "revision old")
	wantFailure(t, "acme/tiny@step7", "revision step7", "check the name and the revision")
	wantFailure(t, "acme/tiny@../main", "not a revision")

	t.Setenv("HF_HUB_OFFLINE", "1")
	for _, revision := range []string{"step1000", "refs/pr/1", commit} {
		wantModel(t, "acme/tiny@"+revision)
	}
	wantFailure(t, "acme/tiny", "revision main", "HF_HUB_OFFLINE")
}

func TestARefusalLastsOnlyUntilTheModelIsMended(t *testing.T) {
	s := newStandIn(t)
	s.behind.Store(true)
	wantFailure(t, "acme/tiny", "no such file")
	s.behind.Store(false)
	wantModel(t, "acme/tiny")
}

func TestAMirrorThatLacksACommitSpoilsNothing(t *testing.T) {
	s := newStandIn(t)
	s.behind.Store(true)
	wantFailure(t, "acme/tiny@"+commit, "asked for commit "+commit, "gave "+older)
	s.behind.Store(false)
	s.mirror.Store(true)
	wantFailure(t, "acme/tiny@"+strings.Repeat("f", 40), "check the name and the revision")
	if kept, _ := os.ReadDir(s.cache); len(kept) > 0 {
		t.Errorf("the cache holds %v", kept)
	}
}
