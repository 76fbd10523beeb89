// Package backend starts a GoMLX backend: XLA on CUDA, XLA on CPU, or pure Go.
// It never downloads anything, and a backend asked for by name never gives way
// to another.
package backend

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/gobackend"
)

// A Name says which backend to start.
type Name string

// The backends. Auto takes the first of the others that starts.
const (
	Auto Name = "auto"
	CUDA Name = "xla:cuda"
	CPU  Name = "xla:cpu"
	Go   Name = "go"
)

// Names lists the backends in the order that [Auto] tries them.
func Names() []Name { return []Name{CUDA, CPU, Go} }

// Options adjust a backend. The zero value is exact, and uses every core.
type Options struct {
	// TF32 lets CUDA round the factors of a matrix product to 10 bits. That is
	// good enough for training, but not for attribution.
	TF32 bool
	// Threads, if set, is how many CPU cores one call may use.
	Threads int
}

// A Backend is a started GoMLX backend. Finalize releases it.
type Backend struct {
	compute.Backend
	// Kind is the backend that started, never Auto.
	Kind Name
	// Advice says why this is not a faster backend, when the user can mend that.
	Advice string
}

// String names the backend, with any advice.
func (b *Backend) String() string {
	if b.Advice == "" {
		return string(b.Kind)
	}
	return fmt.Sprintf("%s (%s)", b.Kind, b.Advice)
}

// errNotInstalled marks the failures that Auto passes over in silence.
var errNotInstalled = errors.New("its plugin is not installed")

// Open starts the named backend. An empty name means $YATBOX_BACKEND, or else [Auto].
func Open(name Name, options Options) (*Backend, error) {
	name = cmp.Or(name, Name(os.Getenv("YATBOX_BACKEND")), Auto)
	switch name {
	case Auto:
		return openFirst(options)
	case CUDA, CPU:
		started, err := openXLA(name, options)
		if err != nil {
			return nil, fmt.Errorf("backend %s can't start: %w", name, err)
		}
		return &Backend{Backend: started, Kind: name}, nil
	case Go:
		// The bandwidth probe would briefly take half a gigabyte.
		started, err := gobackend.New(fmt.Sprint("no_probe,intra_call_parallelism=", options.Threads))
		return &Backend{Backend: started, Kind: Go, Advice: simdAdvice}, err
	}
	return nil, fmt.Errorf("unknown backend %q; use auto, xla:cuda, xla:cpu or go", name)
}

func openFirst(options Options) (*Backend, error) {
	var failures []string
	for _, name := range Names() {
		started, err := Open(name, options)
		if err == nil {
			if started.Advice != "" {
				failures = append(failures, started.Advice)
			}
			started.Advice = strings.Join(failures, "; ")
			return started, nil
		}
		if !errors.Is(err, errNotInstalled) {
			failures = append(failures, err.Error())
		}
	}
	return nil, errors.New(strings.Join(failures, "; "))
}
