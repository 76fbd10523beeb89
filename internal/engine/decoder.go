package engine

import (
	"context"
	"slices"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat/nn"
)

// recentPlaces is how many tokens' keys and values are copied at each step.
const recentPlaces = 32

// A Decoder extends rows a token at a time, and caches attention's keys and values.
//
// A program's outputs can't reuse its inputs' memory, so to update a cache is to
// copy it. The cache therefore has two parts: a short recent one that each step
// rewrites, and a settled one that steps only read. When the first is full it is
// moved to the second.
type Decoder struct {
	batch
	layers []cachedLayer
	head   []*call
	next   []int32 // each row's next position

	recent, settled         cachePositions
	inRecent, inSettled     int // places used
	most                    int // places that the whole generation needs
	empty, settledPositions device.Array
}

type cachedLayer struct {
	program         layerProgram
	call            *call // the weights and the edits
	cache           cache
	settled, recent []device.Array // keys and values; recent is nil while it is empty
}

// Decode reads rows, whose edits apply everywhere, and returns the logits [B, V]
// after each. There will be at most so many calls of Next, all within the context.
// The caller closes the decoder, also after an error.
func (m Model) Decode(ctx context.Context, rows []nn.Row, steps int) (*Decoder, *nn.Tensor, error) {
	d := &Decoder{batch: batch{Model: m, rows: rows, height: padded(len(rows), 3), length: 1}, head: m.headShares()}
	d.next = make([]int32, d.height)
	longest := len(slices.MaxFunc(rows, func(a, b nn.Row) int { return len(a.Tokens) - len(b.Tokens) }).Tokens)
	d.most = m.paddedLength(longest+steps, 1)

	// Feeding a small model a short prompt token by token takes far less time than
	// compiling the program that would take it whole, and its cache is cheap to copy.
	const shortPrompt, shortText = 32, 256
	read, places := d.prefill, recentPlaces
	if !m.wide() && longest <= shortPrompt && d.most <= shortText {
		read, places = d.feed, d.most
	}
	d.recent = d.newPositions(places)
	empty := d.newCache(places)
	d.empty = m.Device.Share(empty.keysAndValues[0], empty.shape...)
	for layer := range m.Blocks {
		p, c := d.layerCall(layer, false, 0)
		p.recent = true
		d.layers = append(d.layers, cachedLayer{program: p, call: c})
	}
	logits, err := read(ctx, longest)
	return d, logits, err
}

// Close releases the cache.
func (d *Decoder) Close() {
	device.Release(d.empty, d.settledPositions)
	for _, l := range d.layers {
		l.call.release()
		device.Release(slices.Concat(l.settled, l.recent)...)
	}
}

// feed reads the prompts a token at a time. They end together, so a shorter one first waits.
func (d *Decoder) feed(ctx context.Context, longest int) (*nn.Tensor, error) {
	tokens := make([]int32, len(d.rows))
	for i, row := range d.rows {
		d.next[i] = int32(len(row.Tokens) - longest)
	}
	for step := 1; ; step++ {
		for i, row := range d.rows {
			tokens[i] = row.Tokens[max(d.next[i], 0)]
		}
		if step == longest {
			return d.Next(ctx, tokens)
		}
		x, err := d.step(ctx, tokens)
		if device.Release(x); err != nil {
			return nil, err
		}
	}
}

// prefill reads the prompts in one pass, and settles their keys and values.
func (d *Decoder) prefill(ctx context.Context, longest int) (*nn.Tensor, error) {
	output := nn.Residual.At(len(d.Blocks) - 1)
	recording, err := d.Run(ctx, nn.Pass{Rows: d.rows, Record: append(d.Config.PastSites(0), output)})
	if err != nil {
		return nil, err
	}
	d.makeRoom(longest)
	for i, row := range d.rows {
		past := recording.Past(i, len(row.Tokens))
		for layer, l := range d.layers {
			l.cache.put(i, past, layer)
		}
		d.settled.count(i, past.Length)
		d.next[i] = int32(past.Length)
	}
	d.publish(longest)
	return d.Logits(ctx, recording.Last(output))
}

// makeRoom takes the settled cache off the device, and grows it to hold so many
// places. It doubles, since each size costs a compilation and every place is read.
func (d *Decoder) makeRoom(places int) {
	const least = 256
	device.Release(d.settledPositions)
	for _, l := range d.layers {
		device.Release(l.settled...)
	}
	if d.settled != nil && places <= len(d.settled[0]) {
		return
	}
	places = min(padded(max(places, least), 1), d.most)
	grown := d.newPositions(places)
	for i, row := range d.settled {
		copy(grown[i], row)
	}
	d.settled = grown
	for i, l := range d.layers {
		if d.layers[i].cache = d.newCache(places); d.inSettled > 0 {
			d.layers[i].cache.lay(0, l.cache, d.inSettled)
		}
	}
}

// publish puts the settled cache on the device, with so many places used.
func (d *Decoder) publish(used int) {
	d.inSettled, d.settledPositions = used, d.settled.upload(d.Device)
	for i := range d.layers {
		l := &d.layers[i]
		l.settled, l.program.past = l.cache.share(d.Device), true
	}
}

// settle moves the recent cache to the settled one.
func (d *Decoder) settle() error {
	d.makeRoom(d.inSettled + d.inRecent)
	for i := range d.layers {
		l := &d.layers[i]
		recent, err := download(l.recent, nil)
		if l.recent = nil; err != nil {
			return err
		}
		l.cache.lay(d.inSettled, cache{recent[0].Shape(), [2][]float32{recent[0].Values(), recent[1].Values()}}, d.inRecent)
	}
	for i, row := range d.recent {
		copy(d.settled[i][d.inSettled:], row)
	}
	d.publish(d.inSettled + d.inRecent)
	d.recent, d.inRecent = d.newPositions(d.inRecent), 0
	return nil
}

// Next adds a token to each row, and returns the logits [B, V] after it.
func (d *Decoder) Next(ctx context.Context, tokens []int32) (*nn.Tensor, error) {
	x, err := d.step(ctx, tokens)
	defer device.Release(x)
	if err != nil {
		return nil, err
	}
	return d.sharedLogits(ctx, d.head, x, len(d.rows))
}

// step returns the stream after the last layer. It uploads the same few arrays for any depth.
func (d *Decoder) step(ctx context.Context, tokens []int32) (x device.Array, err error) {
	places := len(d.recent[0])
	if err = ctx.Err(); err == nil && d.inRecent == places {
		err = d.settle()
	}
	if err != nil {
		return x, err
	}
	positions, place := make([]int32, d.height), make([]float32, places)
	x = d.stacked(d.Config.Width, func(i int, into []float32) {
		if d.next[i] >= 0 {
			positions[i], d.recent[i][d.inRecent] = d.next[i], d.next[i]
			d.Embed(into, tokens[i], int(d.next[i]))
		}
		d.next[i]++
	})
	place[d.inRecent] = 1
	d.inRecent++
	frame := d.newFrame(positions, make([]int32, 1), 1)
	marks := []device.Array{d.recent.upload(d.Device), device.Upload(d.Device, place, 1, 1, places, 1)}
	defer frame.release()
	defer device.Release(marks...)

	for i := range d.layers {
		l, inputs := &d.layers[i], frame.inputs(d.Blocks[i].Rotary)
		if l.program.past {
			inputs = append(inputs, l.settled[0], l.settled[1], d.settledPositions)
		}
		if inputs = append(inputs, l.recent...); l.recent == nil {
			inputs = append(inputs, d.empty, d.empty)
		}
		outputs, err := l.call.run(l.program, append(inputs, marks[0], marks[1], x)...)
		if err != nil {
			return x, err
		}
		device.Release(append(l.recent, x)...)
		x, l.recent = outputs[0], outputs[1:]
	}
	return x, nil
}
