// Package outfile claims a destination before any work is spent on it, and writes it.
package outfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"
)

// Claim is [Check], and also refuses every other claim of path until release is
// called or the process ends. Others are files that only the holder of the claim writes.
func Claim(path string, replace bool, others ...string) (release func(), err error) {
	return claim(path, append(others, path), func() error { return Check(path, replace) })
}

// ClaimFolder is [Claim] for the named files of a folder that may not exist yet.
func ClaimFolder(dir string, replace bool, names ...string) (release func(), err error) {
	var files []string
	for _, name := range names {
		files = append(files, filepath.Join(dir, name))
	}
	return claim(dir, files, func() error { return checkFolder(dir, replace, files) })
}

// claim takes the lock of path, runs the check, and clears the old drafts of the files that will be written.
func claim(path string, written []string, check func() error) (release func(), err error) {
	// The destination itself can't hold the lock: it may not exist, and each save replaces it.
	lock := flock.New(beside(path, "lock"), flock.SetPermissions(0o666))
	locked, err := lock.TryLock()
	if err != nil {
		if err := check(); err != nil {
			return nil, err
		}
		return func() {}, nil // Some network file systems can be written, and have no locks.
	}
	// The run that held the lock may have just removed its file, which leaves this one locking nothing.
	held, _ := lock.Stat()
	named, _ := os.Stat(lock.Path())
	if !locked || !os.SameFile(held, named) {
		_ = lock.Close()
		return nil, fmt.Errorf("another run is writing %s; wait for it, or choose another name", path)
	}
	release = func() {
		// Windows removes only closed files. Elsewhere, closing first would let another run lock a doomed file.
		err := os.Remove(lock.Path())
		_ = lock.Close()
		if err != nil {
			_ = os.Remove(lock.Path())
		}
	}
	if err := check(); err != nil {
		release()
		return nil, err
	}
	for _, path := range written {
		clearDrafts(path)
	}
	return release, nil
}

// clearDrafts removes what runs that were killed while writing path have left beside it.
func clearDrafts(path string) {
	dir, prefix := filepath.Split(beside(path, ""))
	draft := regexp.MustCompile("^" + regexp.QuoteMeta(prefix) + "[A-Z2-7]{8}$")
	entries, _ := os.ReadDir(cmp.Or(dir, "."))
	for _, entry := range entries {
		if draft.MatchString(entry.Name()) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// Check returns an error if path can't be written, or exists and replace is false.
func Check(path string, replace bool) error {
	switch info, err := os.Stat(path); {
	case err == nil && !info.Mode().IsRegular(), err != nil && path != "" && os.IsPathSeparator(path[len(path)-1]):
		return fmt.Errorf("%s is not a plain file; name a file to write", path)
	case err == nil && !replace:
		return fmt.Errorf("%s exists; choose another name, or use --force to replace it", path)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return unwritable(path, err)
	}
	probe, err := createBeside(path)
	if err != nil {
		return unwritable(path, err)
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func unwritable(path string, err error) error {
	return fmt.Errorf("can't write %s (%w); choose a folder that exists and is writable", path, errors.Unwrap(err))
}

func checkFolder(dir string, replace bool, files []string) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return Check(filepath.Clean(dir), replace)
	}
	for _, file := range files {
		if err := Check(file, replace); err != nil {
			return err
		}
	}
	return nil
}

// Write replaces the file at path in one step. The file keeps its mode; a new one obeys the umask.
func Write(path string, content io.Reader) error {
	return WriteWith(path, func(file *os.File) error {
		_, err := io.Copy(file, content)
		return err
	})
}

// WriteWith is [Write] for content that fill streams, or seeks in. If fill fails, path stays as it was.
func WriteWith(path string, fill func(*os.File) error) error {
	draft, err := createBeside(path)
	if err != nil {
		return unwritable(path, err)
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if old, err := os.Stat(path); err == nil {
		_ = draft.Chmod(old.Mode().Perm()) // Not every file system has modes.
	}
	if err := fill(draft); err != nil {
		return err
	}
	if err := errors.Join(draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return atomic.ReplaceFile(draft.Name(), target(path))
}

// createBeside does not use os.CreateTemp, whose files are private whatever the umask.
func createBeside(path string) (*os.File, error) {
	return os.OpenFile(beside(path, rand.Text()[:8]), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
}

// beside names a hidden file in the folder of path's target.
func beside(path, suffix string) string {
	dir, name := filepath.Split(filepath.Clean(target(path)))
	return filepath.Join(dir, "."+name+"."+suffix)
}

// target is the file that path links to, even one yet to be made, or else path.
// Replacing the link itself would leave that file as it was.
func target(path string) string {
	const mostLinks = 40
	for range mostLinks {
		dir, name := filepath.Split(path)
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			dir = resolved
			path = filepath.Join(resolved, name)
		}
		linked, err := os.Readlink(path)
		if err != nil {
			break
		}
		path = linked
		if !filepath.IsAbs(linked) {
			path = dir + string(filepath.Separator) + linked
		}
	}
	return path
}
