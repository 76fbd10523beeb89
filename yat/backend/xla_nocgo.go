//go:build !cgo

package backend

import (
	"fmt"

	"github.com/gomlx/compute"
)

func openXLA(Name, Options) (compute.Backend, error) {
	return nil, fmt.Errorf("%w, and this build could not load one; build with CGO_ENABLED=1 and a C compiler",
		errNotInstalled)
}

// ReleaseFreedMemory does nothing in a build without XLA.
func ReleaseFreedMemory() {}
