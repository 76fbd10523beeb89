package yat

import (
	"context"
	"math/bits"
	"slices"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/backend"
)

// A batch is rows padded on the right to one shape, which causal attention
// keeps from affecting them.
type batch struct {
	model          *Model
	runtime        *Runtime
	rows           []Row
	index          []int // each row's place in its pass
	height, length int
}

// batchTokens is few enough for a small model's activations to stay in a core's
// cache, and enough for a large model's weights to be worth fetching.
func (r *Runtime) batchTokens() int {
	if r.device.Kind == backend.CUDA {
		return 16384
	}
	return 1024
}

// padded rounds n up to a number with at most the given count of leading binary
// digits. Every shape costs a compilation, so there must be few.
func padded(n, digits int) int {
	step := 1 << max(bits.Len(uint(n))-digits, 0)
	return (n + step - 1) / step * step
}

// wide reports whether a model's products are large enough to outweigh the cost of a call.
func (m *Model) wide() bool { return m.config.Width >= 512 }

// paddedLength is finer where wasted positions would cost more than compiling.
func (m *Model) paddedLength(length, rows int) int {
	if rows > 1 && m.wide() {
		return min(padded(max(length, 4), 2), m.config.Context)
	}
	return min(padded(max(length, 16), 1), m.config.Context)
}

// eachBatch groups rows of like length into batches of even size, and calls work
// on several at once.
func (m *Model) eachBatch(ctx context.Context, rows []Row, work func(*batch)) {
	r := device.Must(m.Runtime())
	lengthOf := func(i int) int { return m.paddedLength(len(rows[i].Tokens), len(rows)) }
	order := vec.Range(len(rows))
	slices.SortStableFunc(order, func(a, b int) int { return lengthOf(b) - lengthOf(a) })

	var batches []*batch
	for len(order) > 0 {
		length := lengthOf(order[0])
		most := max(r.batchTokens()/length, 1)
		alike := slices.IndexFunc(order, func(i int) bool { return lengthOf(i) != length })
		if alike < 0 || len(order) <= most {
			alike = len(order)
		}
		count := (alike + most - 1) / most
		height := padded((alike+count-1)/count, 3)
		for index := range slices.Chunk(order[:alike], height) {
			b := &batch{model: m, runtime: r, index: index, height: height, length: length}
			for _, i := range index {
				b.rows = append(b.rows, rows[i])
			}
			batches = append(batches, b)
		}
		order = order[alike:]
	}
	r.device.Each(ctx, len(batches), func(i int) { work(batches[i]) })
}

// embed returns the stream entering the first layer that runs, [B, T, D]. Looking
// tokens up on the host spares the device a copy of the table.
func (b *batch) embed() device.Value {
	width := b.model.config.Width
	x := make([]float32, b.height*b.length*width)
	for i, row := range b.rows {
		into := x[i*b.length*width:]
		if row.Input != nil {
			copy(into, row.Input.values)
			continue
		}
		for position, token := range row.Tokens {
			b.model.embedding(into[position*width:], token, position)
		}
	}
	return b.runtime.device.Floats(x, b.height, b.length, width)
}

func (m *Model) embedding(into []float32, token int32, position int) {
	place := m.weights.Positions.Row(position)
	for d, value := range m.weights.Tokens.Row(int(token)) {
		into[d] = value + place[d]
	}
}

// lastPositions returns the position of each row's last token.
func (b *batch) lastPositions() []int32 {
	last := make([]int32, b.height)
	for i, row := range b.rows {
		last[i] = int32(len(row.Tokens) - 1)
	}
	return last
}

// scatter hands each row of recorded [B, T or 1, width] to its place, less its padding.
func (b *batch) scatter(into []*Tensor, recorded *Tensor) {
	length, width := recorded.shape[1], recorded.shape[2]
	flat := NewTensor(recorded.values, b.height*length, width)
	for i, row := range b.rows {
		into[b.index[i]] = flat.Slice(i*length, i*length+min(len(row.Tokens), length))
	}
}
