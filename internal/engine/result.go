package engine

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"weak"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// A result is an array that a program has made, as an [nn.Buffer]. It moves to the host when it is first read.
//
// A new result belongs to its maker, who discards it. Once published, it lasts while any tensor refers to it.
type result struct {
	runtime *Runtime
	*resultState
	public bool
	values []float32 // once it has been read
}

// A resultState is kept apart, so that the store can free the array after the result has been collected.
type resultState struct {
	mu      sync.Mutex
	array   device.Array
	users   int  // the launches that have the array as an input
	dropped bool // the array is freed, or will be when its last user is done
}

func (r *Runtime) newResult(array device.Array) *result {
	return &result{runtime: r, resultState: &resultState{array: array}}
}

// published hands the result over to the garbage collector.
func (h *result) published() *result {
	if !h.public {
		h.public = true
		h.runtime.results.add(h)
	}
	return h
}

// discard frees the result, unless it is nil or was published.
func (h *result) discard() {
	if h != nil && !h.public {
		h.drop()
	}
}

// rows returns some of the result's vectors, which lie along its last axis, as a matrix.
func (h *result) rows(from, count int) *nn.Tensor {
	shape := h.array.Shape()
	return nn.FromPieces([]nn.Piece{{Buffer: h, From: from, Rows: count}}, count, shape[len(shape)-1])
}

// whole returns the result as a tensor of its own shape.
func (h *result) whole() *nn.Tensor {
	shape, rows := h.array.Shape(), 1
	if len(shape) > 0 {
		rows = shape[0]
	}
	return nn.FromPieces([]nn.Piece{{Buffer: h, Rows: rows}}, shape...)
}

// Size is the count of the result's numbers.
func (h *result) Size() int { return vec.Size(h.array.Shape()) }

// Values moves the result to the host. It panics if the device has been lost.
func (h *result) Values() []float32 {
	if err := h.fetch(); err != nil {
		panic(fmt.Errorf("reading a result from the device: %w", err))
	}
	return h.values
}

func (h *result) fetch() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.values != nil {
		return nil
	}
	if h.dropped {
		return errors.New("it has been freed")
	}
	values, err := h.array.Floats()
	if err != nil {
		return err
	}
	h.values = values
	h.dropLocked()
	return nil
}

// pin keeps the array on the device until unpin is called. It reports false if the array has left already.
func (s *resultState) pin() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.dropped {
		s.users++
	}
	return !s.dropped
}

func (s *resultState) unpin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users--
	if s.dropped && s.users == 0 {
		device.Release(s.array)
	}
}

func (s *resultState) drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropLocked()
}

func (s *resultState) dropLocked() {
	if !s.dropped && s.users == 0 {
		device.Release(s.array)
	}
	s.dropped = true
}

func (s *resultState) onDevice() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.dropped
}

// A resultStore frees the published results that nothing refers to any more. Go's collector can't see a device's
// memory, so the store runs it when that memory has grown.
type resultStore struct {
	mu      sync.Mutex
	results map[*resultState]weak.Pointer[result]
	bytes   int // of their arrays
	swept   int // what bytes was after the last sweep
}

func (s *resultStore) add(h *result) {
	const leastGarbage = 64 << 20
	runtime.AddCleanup(h, s.collected, h.resultState)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.results == nil {
		s.results = map[*resultState]weak.Pointer[result]{}
	}
	s.results[h.resultState] = weak.Make(h)
	s.bytes += h.array.Bytes()
	allowed := s.swept + max(leastGarbage, s.swept/2)
	if s.bytes <= allowed {
		return
	}
	s.sweep()
	if s.bytes > (s.swept+allowed)/2 { // Reading has not made room, so collecting must.
		runtime.GC()
		s.sweep()
	}
	s.swept = s.bytes
}

func (s *resultStore) collected(state *resultState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, held := s.results[state]; held {
		s.remove(state)
	}
}

func (s *resultStore) remove(state *resultState) {
	state.drop()
	delete(s.results, state)
	s.bytes -= state.array.Bytes()
	s.swept = min(s.swept, s.bytes)
}

// sweep removes the results that have been collected, without waiting for their cleanups, and those that were read.
func (s *resultStore) sweep() {
	for state, result := range s.results {
		if result.Value() == nil || !state.onDevice() {
			s.remove(state)
		}
	}
}

// close moves the results that are still in use to the host.
func (s *resultStore) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.results) > 0 {
		runtime.GC()
	}
	for state, result := range s.results {
		if h := result.Value(); h != nil {
			_ = h.fetch() // Whoever reads the result gets the error.
		}
		s.remove(state)
	}
}
