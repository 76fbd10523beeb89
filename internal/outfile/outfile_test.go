//go:build unix

package outfile

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestAClaimRefusesAnotherUntilReleased(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Symlink("new", "link"); err != nil {
		t.Fatal(err)
	}
	release, err := Claim("new", false)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"new", "./new", "link"} {
		if _, err := Claim(path, true); err == nil || !strings.Contains(err.Error(), "another run") {
			t.Errorf("a second claim, as %s: %v", path, err)
		}
	}
	release()
	if release, err = ClaimFolder("new/", false, "a"); err != nil {
		t.Fatal(err)
	}
	release()
	if _, err := Claim("no/such", false); err == nil {
		t.Error("a missing folder was claimed")
	}
	if left, _ := os.ReadDir("."); len(left) != 1 {
		t.Errorf("claims left %v", left)
	}
}

func TestNewFilesObeyTheUmaskAndOldOnesKeepTheirMode(t *testing.T) {
	t.Chdir(t.TempDir())
	defer syscall.Umask(syscall.Umask(0o027))
	for _, want := range []os.FileMode{0o640, 0o604} {
		if err := Write("file", strings.NewReader("text")); err != nil {
			t.Fatal(err)
		}
		if info, _ := os.Stat("file"); info.Mode() != want {
			t.Errorf("the mode is %v, want %v", info.Mode(), want)
		}
		_ = os.Chmod("file", 0o604)
	}
}

func TestAFailedWriteLosesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.Symlink("file", "link"), Write("link", strings.NewReader("good"))); err != nil {
		t.Fatal(err)
	}
	err := WriteWith("link", func(file *os.File) error { _, _ = file.WriteString("half"); return syscall.ENOSPC })
	kept, _ := os.ReadFile("file")
	if left, _ := os.ReadDir("."); err == nil || string(kept) != "good" || len(left) != 2 {
		t.Errorf("%v; the file holds %q, in %v", err, kept, left)
	}
}
