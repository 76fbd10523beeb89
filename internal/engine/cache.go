package engine

import (
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// A cache is the state of a decoder's mixers: an array [B, places, width] for each of the [nn.Weights.RunningSites].
// A token's vector is in its sequence's row, at its position. A summary has one place, whatever the length.
type cache struct {
	sites  []nn.Site
	arrays []*result
	places int
}

// seat gives the joined sequences slots, and makes room for every sequence's next token. The cache changes its shape
// seldom, because each shape costs a compilation.
func (d *Decoder) seat() {
	const leastPlaces, ahead = 64, 256 // A reply may end long before its limit, so no room is made for all of it.
	digits := 2
	if d.Device.Compiles {
		digits = 1
	}
	count, needed, wanted := 0, 0, leastPlaces
	for _, s := range slices.Concat(d.slots, d.joined) {
		if s != nil {
			count++
			needed = max(needed, len(s.Tokens))
			wanted = max(wanted, len(s.Tokens)+min(s.Steps, ahead))
		}
	}
	fits := needed <= d.cache.places && count <= len(d.slots) && 2*count > len(d.slots)
	if fits && len(d.joined) == 0 {
		return
	}
	d.releaseLayers()
	if fits {
		d.seatInFreeSlots()
	} else {
		d.seatAnew(padded(count, 2), padded(wanted, digits))
	}
}

// seatAnew moves every sequence into a cache of another shape.
func (d *Decoder) seatAnew(height, places int) {
	var seated []*Sequence
	for slot, s := range d.slots {
		if s != nil {
			s.state = d.cache.view(slot, s.cached)
			seated = append(seated, s)
		}
	}
	seated = append(seated, d.joined...)
	g := d.newGatherer()
	defer g.release()
	old := d.cache.arrays
	d.cache = cache{sites: d.RunningSites(0), places: places}
	for i, site := range d.cache.sites {
		var placements []placement
		own, width := site.Kind.Places(places), d.Axes(site, 0).Width()
		for slot, s := range seated {
			placements = append(placements, placement{slot * own, s.state[site]})
		}
		d.cache.arrays = append(d.cache.arrays, d.newResult(g.gather(placements, width, height, own, width)))
		if old != nil {
			old[i].discard()
		}
	}
	for _, s := range seated {
		s.state = nil
	}
	d.slots = padTo(seated, height)
	d.joined = nil
}

// seatInFreeSlots writes each joined sequence over one that has left.
func (d *Decoder) seatInFreeSlots() {
	g := d.newGatherer()
	defer g.release()
	for _, s := range d.joined {
		slot := slices.Index(d.slots, nil)
		for i, site := range d.cache.sites {
			width, c := d.Axes(site, 0).Width(), d.newCall()
			c.borrow(d.cache.arrays[i].array.Donated(), g.upload([]int32{int32(slot)}))
			c.own(g.gather([]placement{{0, s.state[site]}}, width, 1, site.Kind.Places(d.cache.places), width))
			written := c.one(putProgram{})
			c.release()
			d.cache.arrays[i].discard()
			d.cache.arrays[i] = d.newResult(written)
		}
		s.state = nil
		d.slots[slot] = s
	}
	d.joined = nil
}

// A putProgram takes an array, the index of one of its rows, and a row to put there.
type putProgram struct{}

func (putProgram) Build(in *ops.Inputs) []*Node {
	array, index, row := in.Next(), Reshape(in.Next()), in.Next()
	return []*Node{DynamicUpdateSlice(array, row, []*Node{index, ZerosLike(index), ZerosLike(index)})}
}

// view returns the state of a slot's first tokens. It is good until the next step.
func (c *cache) view(slot, length int) map[nn.Site]*nn.Tensor {
	state := map[nn.Site]*nn.Tensor{}
	for i, site := range c.sites {
		state[site] = c.arrays[i].rows(slot*site.Kind.Places(c.places), site.Kind.Places(length))
	}
	return state
}

// take returns the state of a slot's first tokens in a form that lasts, or nil if that fails.
func (c *cache) take(m Model, slot, length int) map[nn.Site]*nn.Tensor {
	if c.arrays == nil {
		return nil
	}
	state := c.view(slot, length)
	if c.arrays[0].array.Shape()[0] == 1 { // No other sequence needs the cache, so it is handed over.
		for _, array := range c.arrays {
			array.published()
		}
		*c = cache{}
		return state
	}
	g := m.newGatherer()
	defer g.release()
	for site, vectors := range state {
		width := vectors.Shape()[1]
		copied := g.gather([]placement{{0, vectors}}, width, 1, padded(vectors.Rows(), 2), width)
		if copied.Err() != nil {
			return nil
		}
		state[site] = m.newResult(copied).published().rows(0, vectors.Rows())
	}
	return state
}

// donate adds a layer's state to a call, which may write over it.
func (c *cache) donate(to *call, layer int) {
	for i, site := range c.sites {
		if site.Layer == layer {
			to.borrow(c.arrays[i].array.Donated())
		}
	}
}

func (c *cache) replace(r *Runtime, arrays []device.Array) {
	for i, array := range arrays {
		c.arrays[i].discard()
		c.arrays[i] = r.newResult(array)
	}
}

func (c *cache) release() {
	for _, array := range c.arrays {
		array.discard()
	}
	*c = cache{}
}
