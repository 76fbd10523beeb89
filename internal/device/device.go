// Package device compiles graph functions once per shape and moves arrays to and
// from a backend. GoMLX reports errors by panicking; this is where they are recovered.
package device

import (
	"sync"
	"sync/atomic"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/yat/backend"
)

// A Func builds a program's outputs from its inputs.
type Func = func(inputs []*graph.Node) []*graph.Node

// A Device is a backend and its compiled programs. It is safe for concurrent use.
type Device struct {
	*backend.Backend
	mu       sync.Mutex
	programs map[programKey]func() (*graph.Graph, error)
	compiled atomic.Int64
}

// Open starts the named backend.
func Open(name backend.Name, options backend.Options) (*Device, error) {
	started, err := backend.Open(name, options)
	if err != nil {
		return nil, err
	}
	return &Device{Backend: started, programs: map[programKey]func() (*graph.Graph, error){}}, nil
}

// Compilations counts the programs compiled so far.
func (d *Device) Compilations() int { return int(d.compiled.Load()) }
