package engine

import (
	"encoding/binary"
	"fmt"
	"slices"
	"weak"

	"github.com/cespare/xxhash/v2"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// A kvCache is a decoder's keys and values on the device. All rows write at the same
// places, and a row that had fewer tokens to write leaves some of them empty.
type kvCache struct {
	layers    [][2]device.Array // each [B, G, S, E]
	positions cachePositions
	used      int
	torn      bool // a read has begun, and not ended

	// Once its decoder is closed, a cache of one row says what it holds.
	weights weak.Pointer[nn.Weights]
	marks   []uint64
}

// open makes room for a batch, of at most so many places in all, and returns the positions with its own and its first place.
func (c *kvCache) open(b *batch, most int) ([]device.Array, error) {
	if c.torn = true; len(c.positions) != b.height || c.used+b.length > len(c.positions[0]) {
		if err := c.grow(b, most); err != nil {
			return nil, err
		}
	}
	for i, positions := range c.positions {
		first := 0
		if i < len(b.rows) {
			first = b.rows[i].First()
		}
		for t := range b.length { // Padding too, so that every query sees some key.
			positions[c.used+t] = int32(first + t)
		}
	}
	return []device.Array{c.positions.upload(b.Device), device.Upload(b.Device, []int32{int32(c.used)})}, nil
}

// settle ends a read of at most so many tokens a row, and empties the places of its padding.
func (c *kvCache) settle(pieces []nn.Row, count int) {
	for i, piece := range pieces {
		empty(c.positions[i][c.used+piece.Running():])
	}
	c.used, c.torn = c.used+count, false
}

func empty(positions []int32) {
	for i := 0; i < len(positions) && positions[i] != never; i++ {
		positions[i] = never
	}
}

// grow gives every row a copy of a cache of one. It goes in few steps, since each size costs a compilation. A reply may end long before its limit, so that is not made room for at once.
func (c *kvCache) grow(b *batch, most int) error {
	const least, ahead = 64, 256
	digits := 1
	if b.Device.Kind == backend.Go {
		digits = 3
	}
	prompt := len(b.rows[0].Tokens)
	places := padded(max(c.used+b.length, min(max(c.used, prompt)+ahead, most), least), digits)
	grown := b.newPositions(places)
	for i := 0; i < len(grown) && c.used > 0; i++ {
		copy(grown[i], c.positions[i%len(c.positions)][:c.used])
	}
	if c.positions = grown; c.layers == nil {
		c.layers = make([][2]device.Array, len(b.Blocks))
	}
	shape := []int{b.height, b.Config.KVHeads(), places, b.Config.HeadWidth()}
	values := make([]float32, shape[0]*shape[1]*places*shape[3])
	for layer := range c.layers {
		for i, old := range c.layers[layer] {
			if c.used > 0 {
				held, err := old.Floats()
				if err != nil {
					return err
				}
				for head, each := 0, old.Shape()[2]*shape[3]; head < shape[0]*shape[1]; head++ {
					copy(values[head*places*shape[3]:], held[head*each%len(held):][:c.used*shape[3]])
				}
			}
			device.Release(old)
			c.layers[layer][i] = device.Upload(b.Device, values, shape...)
		}
	}
	return nil
}

func (c *kvCache) release() {
	for _, layer := range c.layers {
		device.Release(layer[:]...)
	}
}

// marksOf gives each token of a row a hash of all that its keys and values depend on, but for the tokens before it.
func marksOf(row nn.Row) []uint64 {
	digests, always := make([]uint64, len(row.Tokens)), uint64(0)
	for _, e := range row.Edits {
		into := &always
		if e.Position != nn.Everywhere {
			into = &digests[e.Position]
		}
		*into = xxhash.Sum64(fmt.Append(nil, *into, e.Site, e.Only == nil, e.Only, len(e.Scale), xxhash.Sum64(memory.Recast[byte](slices.Concat(e.Scale, e.Shift)))))
	}
	for t, token := range row.Tokens {
		digests[t] = xxhash.Sum64(binary.LittleEndian.AppendUint32(memory.Recast[byte]([]uint64{always, digests[t]}), uint32(token)))
	}
	return digests
}

// sharedLength is how many of a row's first marks are those of a start. Its last token is left out, as that must be read.
func sharedLength(start, row []uint64) (shared int) {
	for shared < min(len(start), len(row)-1) && start[shared] == row[shared] {
		shared++
	}
	return shared
}

// Limits on the caches that a runtime keeps. A shorter start is read again as quickly as it is found.
const mostKept, mostKeptBytes, leastShared = 4, 1 << 30, 32

// recallCache takes the kept cache that shares the longest start with the decoder's one row, or else makes an empty one.
func (d *Decoder) recallCache() *kvCache {
	if len(d.rows) > 1 {
		return &kvCache{}
	}
	marks, weights := marksOf(d.rows[0]), weak.Make(d.Weights)
	d.mu.Lock()
	defer d.mu.Unlock()
	best, most := -1, leastShared-1
	for i, c := range d.kept {
		if shared := sharedLength(c.marks, marks); c.weights == weights && shared > most {
			best, most = i, shared
		}
	}
	if best < 0 {
		return &kvCache{}
	}
	c := d.kept[best]
	d.kept, c.used = slices.Delete(d.kept, best, best+1), most
	empty(c.positions[0][most:])
	return c
}

// keepCache leaves the cache with the runtime, which drops its oldest, and those of models that are gone.
func (d *Decoder) keepCache() {
	c := d.cache
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.rows) > 1 || c.torn || c.used < leastShared || d.residents == nil {
		c.release()
		return
	}
	c.weights, c.marks = weak.Make(d.Weights), marksOf(d.rows[0])[:c.used]
	kept, bytes := []*kvCache{c}, 0
	for _, old := range d.kept {
		for _, layer := range old.layers {
			bytes += 2 * layer[0].Bytes()
		}
		if len(kept) == mostKept || bytes > mostKeptBytes || old.weights.Value() == nil {
			old.release()
		} else {
			kept = append(kept, old)
		}
	}
	d.kept = kept
}
