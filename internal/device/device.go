// Package device compiles programs once for each shape, and moves arrays to and from a backend.
// GoMLX reports errors by panicking, and this is where those panics become errors.
package device

import (
	"fmt"
	"sync"

	"github.com/gomlx/gomlx/core/graph"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/yatbox/yatbox/internal/fault"
	"github.com/yatbox/yatbox/yat/backend"
)

// A Device is a backend and its compiled programs. It may stand for several of the backend's devices; see
// [Device.Over]. It is safe for concurrent use.
type Device struct {
	*backend.Backend
	mesh
	traffic *counters

	mu       sync.Mutex
	programs *simplelru.LRU[programKey, func() (*graph.Graph, error)]
}

// Open starts the named backend.
func Open(name backend.Name, options backend.Options) (*Device, error) {
	started, err := backend.Open(name, options)
	if err != nil {
		return nil, err
	}
	return newDevice(started)
}

func newDevice(started *backend.Backend) (*Device, error) {
	programs, err := simplelru.NewLRU[programKey, func() (*graph.Graph, error)](started.MostPrograms, nil)
	alone := mesh{launching: &sync.Mutex{}}
	return &Device{Backend: started, mesh: alone, traffic: &counters{}, programs: programs}, err
}

// guard turns a panic into an error. Input is checked before it gets here, so that error is marked as internal.
func guard(work func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case error:
			err = fault.Internal(cause)
		default:
			err = fault.Internal(fmt.Errorf("%v", cause))
		}
	}()
	return work()
}
