// Package fault tells errors that a caller's input did not cause from those that it did, so that a server can
// answer 500 for the first kind and 400 for the second.
package fault

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
)

type internal struct{ error }

func (i internal) Unwrap() error { return i.error }

// Internal marks an error as a failure of yatbox, of its backend or of the model's own files. Its text stays the same.
func Internal(err error) error {
	if err == nil {
		return nil
	}
	return internal{err}
}

// IsInternal reports whether an error was marked, or is a recovered panic or a failure of the file system.
// No request over HTTP can name a file, so the last kind is never a client's doing.
func IsInternal(err error) bool {
	return is[internal](err) || is[runtime.Error](err) || is[*fs.PathError](err) || is[*os.LinkError](err)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
