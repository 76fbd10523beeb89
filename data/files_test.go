package data_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestReadFiles(t *testing.T) {
	dir, files := t.TempDir(), fstest.MapFS{}
	for name, content := range map[string]string{
		"a.txt": "a", "b.go": "\uFEFFb\r\n", "deep/c.go": "c", "empty": "", ".git/HEAD": "\x00", "m.safetensors": "\x00", "art/logo.png": "\x89PNG",
	} {
		files[name] = &fstest.MapFile{Data: []byte(content)}
	}
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	in := func(name string) string { return filepath.Join(dir, name) }
	Fails(t, Err(data.ReadFiles(dir)), "logo.png", "not valid UTF-8", in("**/*.go"))
	Fails(t, Err(data.ReadFiles(in("*.md"))), "no text file")
	Fails(t, Err(data.ReadFiles(in("a.txt"), in("missing"))), "missing")
	if err := os.Remove(in("art/logo.png")); err != nil {
		t.Fatal(err)
	}
	for want, paths := range map[string][]string{
		"a\nb\nc": {dir}, "b\nc": {in("**/*.go")}, "b\n": {in("*.go")}, "c\na": {in("deep"), in("a.txt")},
	} {
		if got := Must(data.ReadFiles(paths...)); got != want {
			t.Errorf("%v gives %q, want %q", paths, got, want)
		}
	}
}
