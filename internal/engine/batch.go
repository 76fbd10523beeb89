package engine

import (
	"cmp"
	"math/bits"
	"slices"
	"sort"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// A segment is the part of an experiment's row that really runs. Its edits copy from tensors, and not from rows.
type segment struct {
	nn.Row
	index int // of the row in the experiment
}

// A batch is segments that are padded on the right to one shape. Causal attention keeps that from affecting them.
type batch struct {
	Model
	rows           []segment
	height, length int
	// from is the first layer to run, and keep lists the sites that later rows need of these.
	from int
	keep []nn.Site
	// stepping says that the batch is one token of a generation, whose state is in a decoder's cache.
	stepping bool
	// long says that the rows, in whole, are long; see [nn.Rotary.IsLong].
	long bool

	// These are set while the batch runs.
	*gatherer
	first, last device.Array
}

// padded rounds n up to a number with at most the given count of leading binary digits. Every shape costs a
// compilation, so there must be few.
func padded(n, digits int) int {
	step := 1 << max(bits.Len(uint(n))-digits, 0)
	return (n + step - 1) / step * step
}

func padTo[T any](values []T, size int) []T {
	return append(slices.Clip(values), make([]T, size-len(values))...)
}

// paddedLength is finer where wasted positions would cost more than compiling.
func (m Model) paddedLength(length, rows int) int {
	least, digits := 16, 1
	switch {
	case m.wide() && rows >= 32:
		least, digits = 1, 3
	case m.wide() && (rows > 1 || length > 128):
		least, digits = 4, 2
	}
	return min(padded(max(length, least), digits), m.Config.Context)
}

// cut groups segments by their lengths, into batches that are otherwise like a pattern. All is how many rows there
// are in the whole experiment.
func (m Model) cut(segments []segment, pattern batch, all int, recurring bool) (batches []*batch) {
	slices.SortStableFunc(segments, func(a, b segment) int { return cmp.Compare(b.Running(), a.Running()) })
	for len(segments) > 0 {
		var count int
		if recurring && m.Device.Compiles {
			count, pattern.height, pattern.length = m.recurringCut(segments)
		} else {
			count, pattern.height, pattern.length = m.evenCut(segments, all)
		}
		for rows := range slices.Chunk(segments[:count], pattern.height) {
			b := pattern
			b.rows = rows
			batches = append(batches, &b)
		}
		segments = segments[count:]
	}
	return batches
}

// evenCut takes all the segments that have the padded length of the first, for batches of even height.
func (m Model) evenCut(segments []segment, all int) (count, height, length int) {
	length = m.paddedLength(segments[0].Running(), all)
	most := max(m.Device.BatchTokens/length, 1)
	if m.Config.Recurrent() {
		const mostRecurrent = 64 // However short a row is, each of its heads has a matrix.
		most = min(most, mostRecurrent)
	}
	count = len(segments)
	if count > most {
		count = sort.Search(count, func(i int) bool { return m.paddedLength(segments[i].Running(), all) < length })
	}
	batches := (count + most - 1) / most
	return count, padded((count+batches-1)/batches, 3), length
}

// recurringCut takes one batch, of the tallest of a few heights that is at least half full.
func (m Model) recurringCut(segments []segment) (count, height, length int) {
	for _, height = range []int{96, 48, 16, 6, 2, 1} {
		length = m.paddedLength(segments[0].Running(), height)
		if 2*len(segments) >= height && height*length <= m.Device.BatchTokens {
			break
		}
	}
	return min(len(segments), height), height, length
}

// open sends what the layers share.
func (b *batch) open() {
	first, last := make([]int32, b.height), make([]int32, b.height)
	for i, row := range b.rows {
		first[i] = int32(row.First())
		last[i] = int32(row.Running() - 1)
	}
	if b.pastLength() == 0 {
		first = first[:1] // Every row's is the same.
	}
	b.gatherer = b.newGatherer()
	b.first = device.Upload(b.Device, first, len(first), 1)
	b.last = device.Upload(b.Device, last, len(last), 1)
}

func (b *batch) close() {
	b.release()
	device.Release(b.first, b.last)
}

// input returns the stream [B, T, D] that enters the first layer to run.
func (b *batch) input() device.Array {
	if b.rows[0].Input != nil {
		return b.stacked(b.length, b.Config.Width, func(row segment) *nn.Tensor {
			return row.Input.Slice(row.First(), len(row.Tokens))
		})
	}
	tokens := make([]int32, b.height*b.length)
	for i, row := range b.rows {
		copy(tokens[i*b.length:], row.Tokens[row.First():])
	}
	c := b.newCall()
	defer c.release()
	b.addEmbeddings(c)
	c.borrow(b.first)
	c.own(device.Upload(b.Device, tokens, b.height, b.length))
	return c.one(embedProgram{b.Config})
}

// stacked gathers a matrix for each row, which may be nil, into an array [B, length, width].
func (b *batch) stacked(length, width int, matrixOf func(segment) *nn.Tensor) device.Array {
	var placements []placement
	for i, row := range b.rows {
		if matrix := matrixOf(row); matrix != nil {
			placements = append(placements, placement{i * length, matrix})
		}
	}
	return b.gather(placements, width, b.height, length, width)
}

// editedKinds lists the sites of a layer that any row edits, in order.
func (b *batch) editedKinds(layer int) (kinds []nn.SiteKind) {
	for i, row := range b.rows {
		if i > 0 && row.EditedLike(b.rows[i-1].Row) {
			continue
		}
		for _, edit := range row.Edits {
			if edit.Site.Layer == layer {
				kinds = withKind(kinds, edit.Site.Kind)
			}
		}
	}
	return kinds
}

// withKind adds a kind to a list that is in the order of computation, unless it is there.
func withKind(kinds []nn.SiteKind, kind nn.SiteKind) []nn.SiteKind {
	at, found := slices.BinarySearchFunc(kinds, kind, func(a, b nn.SiteKind) int { return a.Order() - b.Order() })
	if found {
		return kinds
	}
	return slices.Insert(kinds, at, kind)
}

// blockFor returns a layer's block, which is the padded one unless any of the sites would show its slots.
func (m Model) blockFor(layer int, seen []nn.SiteKind) *nn.Block {
	if slices.ContainsFunc(seen, nn.SiteKind.BySlot) {
		return &m.Blocks[layer]
	}
	return &m.Padded()[layer]
}

// layerCall fills in a layer's program, and returns its call with every input but the stream.
// Seen lists the sites that this program taps, or its twin in the other direction.
func (b *batch) layerCall(layer int, p *layerProgram, seen []nn.SiteKind) *call {
	edited := b.editedKinds(layer)
	block := b.blockFor(layer, slices.Concat(edited, seen))
	c := b.newCall()
	c.blockWeights(block, b.Config, b.use(b.height*b.length, layer))

	var layouts []editLayout
	for _, kind := range edited {
		edits := b.foldEdits(kind.At(layer), p.narrow && afterNarrowing(kind))
		layouts = append(layouts, edits.editLayout)
		c.own(edits.upload(b.gatherer)...)
	}
	p.Layout = block.Layout(b.Config)
	if b.long {
		p.Spec.Rotary = p.Spec.Rotary.ForLongRows()
	}
	p.edits = ops.ListOf(layouts...)

	p.resumed = b.pastLength() > 0
	if p.resumed {
		c.own(b.state(layer)...)
	}
	c.borrow(b.first, b.last)
	return c
}

// afterNarrowing reports whether a narrow layer computes a site at each row's last position only.
func afterNarrowing(kind nn.SiteKind) bool { return kind.Order() >= nn.Pattern.Order() }
