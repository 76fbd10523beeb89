// Package backend starts a GoMLX backend: XLA on CUDA, XLA on CPU, or pure Go.
// It never downloads anything, and a backend asked for by name never gives way
// to another.
package backend

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/cpu"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/gobackend"
)

// A Name says which backend to start.
type Name string

// The backends. Auto takes the first that starts in the order of [Preference].
const (
	Auto Name = "auto"
	CUDA Name = "xla:cuda"
	CPU  Name = "xla:cpu"
	Go   Name = "go"
)

// Names lists the backends.
func Names() []Name { return []Name{CUDA, CPU, Go} }

// Preference is the order in which [Auto] tries the backends, and the reason for its choice on a CPU.
func Preference(training bool) (order []Name, why string) {
	switch {
	case training:
		return Names(), "XLA fuses a step's many small operations, and a long run repays its compilation"
	case simdAdvice != "" || runtime.GOARCH != "arm64" && !cpu.X86.HasAVX2:
		return Names(), "the Go backend has no vector kernels in this build, or for this processor"
	}
	why = "the Go backend needs no compilation, and multiplies weights as they are stored, on every core"
	return []Name{CUDA, Go}, why
}

// Options adjust a backend. The zero value is exact, and uses every core.
type Options struct {
	// Training is for work that takes many steps of descent. It guides [Auto].
	Training bool
	// TF32 lets CUDA round the factors of a matrix product to 10 bits. That is
	// good enough for training, but not for attribution.
	TF32 bool
	// Threads, if set, is how many CPU cores one call may use.
	Threads int
	// Devices, if set, is how many devices the caller will use. xla:cpu then offers so many, on the one processor.
	Devices int
}

// A Backend is a started GoMLX backend. Finalize releases it.
type Backend struct {
	compute.Backend
	Policy
	// Kind is the backend that started, never Auto.
	Kind Name
	// Asked is the name that it was opened by, which may be.
	Asked Name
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
		return &Backend{Backend: started, Policy: policyOf(name), Kind: name, Asked: name}, nil
	case Go:
		// The bandwidth probe would briefly take half a gigabyte. Large operations use every core by
		// themselves, and running others beside them only holds more memory. In compute v0.1.47 an arena
		// fails to unmap what it drops, so passes of changing sizes would leak without end.
		const settings = "no_probe,ops_sequential,activation_arena=false,intra_call_parallelism="
		started, err := gobackend.New(fmt.Sprint(settings, options.Threads))
		return &Backend{Backend: started, Policy: policyOf(Go), Kind: Go, Asked: Go, Advice: simdAdvice}, err
	}
	return nil, fmt.Errorf("unknown backend %q; use auto, xla:cuda, xla:cpu or go", name)
}

func openFirst(options Options) (*Backend, error) {
	var failures []string
	order, _ := Preference(options.Training || options.Devices > 1)
	for _, name := range order {
		started, err := Open(name, options)
		if err == nil {
			if started.Advice != "" {
				failures = append(failures, started.Advice)
			}
			started.Asked = Auto
			started.Advice = strings.Join(failures, "; ")
			return started, nil
		}
		if !errors.Is(err, errNotInstalled) {
			failures = append(failures, err.Error())
		}
	}
	return nil, errors.New(strings.Join(failures, "; "))
}
