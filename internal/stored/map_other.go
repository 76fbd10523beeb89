//go:build !cgo || !unix

package stored

import "os"

// Without a handler in C, reading past the end of a file that was cut short would end the process.
func (*File) mapIn(*os.File) bool { return false }

func (*File) faulted() bool { return false }

// Rest does nothing to a file that was read.
func (Part) Rest() {}
