// Package outfile checks a destination before any work is spent on it, and writes it.
package outfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/natefinch/atomic"
)

// Check returns an error if path can't be written, or exists and replace is false.
func Check(path string, replace bool) error {
	switch info, err := os.Stat(path); {
	case err == nil && !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a plain file; name a file to write", path)
	case err == nil && !replace:
		return fmt.Errorf("%s exists; choose another name, or use --force to replace it", path)
	}
	probe, err := os.CreateTemp(filepath.Dir(target(path)), filepath.Base(path))
	if err != nil {
		return fmt.Errorf("can't write %s (%w); choose a folder that exists and is writable", path, errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// Write replaces the file at path in one step.
func Write(path string, content io.Reader) error { return atomic.WriteFile(target(path), content) }

// target is the file that path links to, or else path. Replacing the link itself
// would leave that file as it was.
func target(path string) string {
	if linked, err := filepath.EvalSymlinks(path); err == nil {
		return linked
	}
	return path
}

// CheckFolder is [Check] for the named files of a folder that may not exist yet.
func CheckFolder(dir string, replace bool, names ...string) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return Check(filepath.Clean(dir), replace)
	}
	for _, name := range names {
		if err := Check(filepath.Join(dir, name), replace); err != nil {
			return err
		}
	}
	return nil
}
