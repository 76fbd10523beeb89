package yat

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
)

// A layerStep says how one layer of a batch is run.
type layerStep struct {
	layer      int
	record     []SiteKind
	recordLast bool // record only each row's last position
	narrow     bool // after the keys and values, compute only that position
}

// A layerProgram is a layer with its edits, as a compiled call.
type layerProgram struct {
	*program
	layerStep
	block    Block
	x, last  input
	edits    map[SiteKind]siteEdits
	cache    *layerCache
	past     []input
	present  []*Node
	recorded map[SiteKind]map[int]*Node // by first slot
}

func (b *batch) layerProgram(name string, step layerStep, x device.Value, cache *layerCache) *layerProgram {
	m := b.model
	l := &layerProgram{
		program:   m.newProgram(b.runtime, name, step.record, step.recordLast, step.narrow),
		layerStep: step, block: m.weights.Blocks[step.layer], cache: cache,
		edits: map[SiteKind]siteEdits{},
	}
	for _, memory := range l.block.Memories {
		fmt.Fprint(&l.name, memory.Kind, memory.Reads, memory.K, memory.Decoder != nil)
	}
	for _, weight := range l.block.weights(m.config) {
		l.bind(*weight.field)
	}
	l.x, l.last = l.borrow(x), l.ints(b.lastPositions(), b.height, 1)
	for _, kind := range siteKinds {
		l.edits[kind] = b.packEdits(l.program, kind.At(step.layer))
	}
	if cache != nil {
		fmt.Fprint(&l.name, " cache ", cache.capacity)
		for _, value := range cache.keysAndValues {
			l.past = append(l.past, l.borrow(value))
		}
	}
	return l
}

// runLayer returns the stream leaving a layer, and the sites that step records.
// It brings cache, which may be nil, up to date.
func (b *batch) runLayer(step layerStep, x device.Value, cache *layerCache) (device.Value, []*Tensor) {
	l := b.layerProgram("layer", step, x, cache)
	// The stream is an output already, unless only a part of it is recorded.
	streamRecorded := slices.Contains(step.record, Residual) && step.recordLast == step.narrow
	sites := step.record
	if streamRecorded {
		sites = sites[:len(sites)-1]
	}
	outputs := l.call(func(f *forward) []*Node {
		outputs := []*Node{l.build(f)}
		for _, kind := range sites {
			outputs = append(outputs, l.site(kind))
		}
		return append(outputs, l.present...)
	})
	stream, values := outputs[0], outputs[1:1+len(sites)]
	defer device.Free(values...)
	if cache != nil {
		cache.replace(outputs[1+len(sites):])
	}
	var recorded []*Tensor
	for _, value := range values {
		recorded = append(recorded, download(value))
	}
	if streamRecorded {
		recorded = append(recorded, download(stream))
	}
	return stream, recorded
}

// build returns the stream leaving the layer.
func (l *layerProgram) build(f *forward) *Node {
	x := l.x()
	positions := Iota(x.Graph(), shapes.Make(dtypes.Int32, x.Shape().Dim(0), x.Shape().Dim(1)), 1)
	if l.past != nil {
		positions = l.last() // x holds only the newest token of each row.
	}
	l.recorded = map[SiteKind]map[int]*Node{}
	f.visit = func(kind SiteKind, h *Node, first int) *Node {
		h = l.edits[kind].apply(h, positions, first)
		if l.recorded[kind] == nil {
			l.recorded[kind] = map[int]*Node{}
		}
		l.recorded[kind][first] = h
		return h
	}
	f.attend = func(x, q, k, v *Node) (*Node, *Node) {
		if l.cache != nil {
			l.present = l.cache.extended(l.past, positions, k, v)
		}
		switch {
		case l.past != nil:
			return x, ops.Attention(q, l.present[0], l.present[1], positions)
		case l.narrow:
			positions = l.last()
			return l.atLast(x), ops.Attention(l.atLast(q), k, v, positions)
		}
		return x, ops.CausalAttention(q, k, v)
	}
	return f.block(l.block, x)
}

func (l *layerProgram) site(kind SiteKind) *Node {
	var parts []*Node
	for _, first := range slices.Sorted(maps.Keys(l.recorded[kind])) {
		parts = append(parts, l.recorded[kind][first])
	}
	if l.recordLast {
		return l.atLast(Concatenate(parts, -1))
	}
	return Concatenate(parts, -1)
}

// atLast narrows h [B, T, ...] to each row's last position, [B, 1, ...].
func (l *layerProgram) atLast(h *Node) *Node {
	if h.Shape().Dim(1) == 1 {
		return h
	}
	last := l.last()
	return InsertAxes(Gather(h, Concatenate([]*Node{IotaLike(last, 0), last}, 1)), 1)
}
