package data_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/yatbox/yatbox/data"
	. "github.com/yatbox/yatbox/internal/testenv"
)

func TestReadFiles(t *testing.T) {
	dir, files := t.TempDir(), fstest.MapFS{}
	for name, content := range map[string]string{
		"a.txt": "a", "b.go": "\uFEFFb\r\n", "deep/c.go": "c", "empty": "", ".git/HEAD": "\x00",
		"m.safetensors": "\x00", "art/logo.png": "\x89PNG",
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

func TestEveryFileIsReadOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	files := fstest.MapFS{}
	for _, name := range []string{"c/1.txt", "c/a/2.txt", "c/a/b/3.txt", "c/a.txt", "c/.hidden/no.txt", "far/4.txt",
		"odd [x]/5.txt"} {
		files[name] = &fstest.MapFile{Data: []byte(filepath.Base(name)[:1])}
	}
	for _, err := range []error{
		os.CopyFS(".", files), os.Symlink("../far", "c/linked"), os.Symlink("..", "c/a/up"), os.Symlink(".", "c/self"),
		os.Link("c/1.txt", "c/same.txt"),
	} {
		Must(0, err)
	}
	for paths, want := range map[string]string{
		"c": "123a4", "c/**/*.txt": "123a4", "c/**": "123a4", "c/*/b/*.txt": "3", "**/b/*.txt": "3",
		"c/a/b,c,./c/1.txt,far": "312a4",
		"c/linked":              "4", "odd [x]": "5", "c/[1a].txt": "1a",
	} {
		if got := strings.ReplaceAll(Must(data.ReadFiles(strings.Split(paths, ",")...)), "\n", ""); got != want {
			t.Errorf("%s gives %s, want %s", paths, got, want)
		}
	}
}
