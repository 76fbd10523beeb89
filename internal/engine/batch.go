package engine

import (
	"context"
	"maps"
	"math/bits"
	"slices"
	"sort"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// A batch is rows padded on the right to one shape, which causal attention
// keeps from affecting them.
type batch struct {
	Model
	rows           []nn.Row
	index          []int // each row's place in its pass
	height, length int
	past           int  // the padded length of the rows' pasts
	cached         bool // their pasts are in a decoder's cache instead
	frame          frame
	tape           *tape // nil unless a backward pass follows
}

// padded rounds n up to a number with at most the given count of leading binary
// digits. Every shape costs a compilation, so there must be few.
func padded(n, digits int) int {
	step := 1 << max(bits.Len(uint(n))-digits, 0)
	return (n + step - 1) / step * step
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

// batches groups the chosen rows of a pass by length.
func (m Model) batches(pass nn.Pass, chosen []int) (batches []*batch) {
	order := slices.SortedStableFunc(slices.Values(chosen), func(a, b int) int { return pass.Rows[b].Running() - pass.Rows[a].Running() })
	for len(order) > 0 {
		cut := m.evenCut
		if pass.Recurring {
			cut = m.recurringCut
		}
		rows, height, length := cut(func(i int) int { return pass.Rows[order[i]].Running() }, len(order), len(chosen))
		for index := range slices.Chunk(order[:rows], height) {
			b := &batch{Model: m, index: index, height: height, length: length}
			for _, i := range index {
				row := pass.Rows[i]
				if b.rows = append(b.rows, row); row.First() > 0 {
					b.past = max(b.past, padded(max(row.First(), 16), 1))
				}
			}
			batches = append(batches, b)
		}
		order = order[rows:]
	}
	return batches
}

// evenCut takes the first of the rows that are left and all of its padded length, for batches of even height.
func (m Model) evenCut(lengthOf func(int) int, left, all int) (rows, height, length int) {
	length = m.paddedLength(lengthOf(0), all)
	most, rows := max(m.BatchTokens()/length, 1), left
	if left > most {
		rows = sort.Search(left, func(i int) bool { return m.paddedLength(lengthOf(i), all) < length })
	}
	count := (rows + most - 1) / most
	return rows, padded((rows+count-1)/count, 3), length
}

// recurringCut takes one batch, of the tallest of a few heights that is at least half full.
func (m Model) recurringCut(lengthOf func(int) int, left, _ int) (rows, height, length int) {
	for _, height = range []int{96, 48, 16, 6, 2, 1} {
		if length = m.paddedLength(lengthOf(0), height); 2*left >= height && height*length <= m.BatchTokens() {
			break
		}
	}
	return min(left, height), height, length
}

// each calls work on several batches at once.
func (m Model) each(ctx context.Context, batches []*batch, work func(*batch) error) error {
	return m.Device.Each(ctx, len(batches), func(i int) error {
		b := batches[i]
		b.uploadFrame()
		defer b.frame.release()
		return work(b)
	})
}

func (b *batch) uploadFrame() {
	last, positions := make([]int32, b.height), make([]int32, b.height*b.length)
	for i, row := range b.rows {
		last[i] = int32(max(row.Running()-1, 0))
		for t := range b.length {
			positions[i*b.length+t] = int32(row.First() + t)
		}
	}
	if b.past == 0 && !b.cached {
		positions = positions[:b.length] // Every row's are the same.
	}
	b.frame = b.newFrame(positions, last, b.length)
}

// A frame is the inputs that layers share.
type frame struct {
	positions, last device.Array
	cosSin          map[nn.Rotary]device.Array
}

// newFrame uploads the positions of rows of one length, and each row's last index.
func (m Model) newFrame(positions, last []int32, length int) frame {
	rows := len(positions) / length
	f := frame{device.Upload(m.Device, positions, rows, length), device.Upload(m.Device, last, len(last), 1), map[nn.Rotary]device.Array{}}
	for _, block := range m.Blocks {
		if _, done := f.cosSin[block.Rotary]; !done && block.Rotary.Width > 0 {
			f.cosSin[block.Rotary] = device.Upload(m.Device, block.Rotary.CosSin(positions), rows, length, block.Rotary.Width)
		}
	}
	return f
}

func (f frame) inputs(rotary nn.Rotary) []device.Array {
	if rotary.Width == 0 {
		return []device.Array{f.positions, f.last}
	}
	return []device.Array{f.positions, f.cosSin[rotary], f.last}
}

func (f frame) release() {
	device.Release(append(slices.Collect(maps.Values(f.cosSin)), f.positions, f.last)...)
}

// embed returns the stream entering the first layer that runs, [B, T, D]. Looking
// tokens up on the host spares a GPU a copy of the table.
func (b *batch) embed() device.Array {
	width := b.Config.Width
	return b.stacked(width, func(i int, into []float32) {
		row := b.rows[i]
		if row.Input != nil {
			copy(into, row.Input.Values()[row.First()*width:])
			return
		}
		for t, token := range row.Tokens[row.First():] {
			b.Embed(into[t*width:], token, row.First()+t)
		}
	})
}

// gather uploads the batch's share of one matrix for each row of the pass.
func (b *batch) gather(matrices []*nn.Tensor) device.Array {
	return b.stacked(matrices[0].Shape()[1], func(i int, into []float32) { copy(into, matrices[b.index[i]].Values()) })
}

func (b *batch) stacked(width int, fill func(row int, into []float32)) device.Array {
	values := make([]float32, b.height*b.length*width)
	for i := range b.rows {
		fill(i, values[i*b.length*width:])
	}
	return b.Device.Share(values, b.height, b.length, width)
}

// scatter hands each row of a site [B, T or 1, width] to its place, less its padding.
func (b *batch) scatter(into []*nn.Tensor, kind nn.SiteKind, recorded *nn.Tensor) {
	length, width := recorded.Shape()[1], recorded.Shape()[2]
	flat := nn.NewTensor(recorded.Values(), b.height*length, width)
	for i, row := range b.rows {
		own := flat.Slice(i*length, i*length+min(row.Running(), length))
		if kind == nn.Pattern {
			shape := []int{own.Rows(), b.Config.Heads, len(row.Tokens)}
			cropped := make([]float32, 0, vec.Size(shape))
			for head := range slices.Chunk(own.Values(), b.length) {
				cropped = append(cropped, head[:len(row.Tokens)]...)
			}
			own = nn.NewTensor(cropped, shape...)
		}
		into[b.index[i]] = own
	}
}
