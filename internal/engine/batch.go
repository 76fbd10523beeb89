package engine

import (
	"context"
	"maps"
	"math/bits"
	"slices"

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
	past           int // the padded length of the rows' pasts
	frame          frame
	tape           *tape // nil unless a backward pass follows
}

// running is how many of a row's tokens are run.
func running(row nn.Row) int { return len(row.Tokens) - row.First() }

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

// batches groups the chosen rows by length, in batches of even size.
func (m Model) batches(rows []nn.Row, chosen []int) (batches []*batch) {
	lengthOf := func(i int) int { return m.paddedLength(running(rows[i]), len(chosen)) }
	order := slices.SortedStableFunc(slices.Values(chosen), func(a, b int) int { return lengthOf(b) - lengthOf(a) })
	for len(order) > 0 {
		length := lengthOf(order[0])
		most := max(m.BatchTokens()/length, 1)
		alike := slices.IndexFunc(order, func(i int) bool { return lengthOf(i) != length })
		if alike < 0 || len(order) <= most {
			alike = len(order)
		}
		count := (alike + most - 1) / most
		height := padded((alike+count-1)/count, 3)
		for index := range slices.Chunk(order[:alike], height) {
			b := &batch{Model: m, index: index, height: height, length: length}
			for _, i := range index {
				if b.rows = append(b.rows, rows[i]); rows[i].First() > 0 {
					b.past = max(b.past, padded(max(rows[i].First(), 16), 1))
				}
			}
			batches = append(batches, b)
		}
		order = order[alike:]
	}
	return batches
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
		last[i] = int32(running(row) - 1)
		for t := range b.length {
			positions[i*b.length+t] = int32(row.First() + t)
		}
	}
	if b.past == 0 {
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
		own := flat.Slice(i*length, i*length+min(running(row), length))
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
