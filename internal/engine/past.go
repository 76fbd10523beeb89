package engine

import (
	"math"
	"slices"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/yat/nn"
)

// never is the position of an empty place, which no query has reached.
const never = math.MaxInt32

// A cache is one layer's keys and values on the host, each [B, G, S, E].
type cache struct {
	shape         []int
	keysAndValues [2][]float32
}

func (b *batch) newCache(places int) cache {
	size := b.height * b.Config.KVHeads() * places * b.Config.HeadWidth()
	return cache{[]int{b.height, b.Config.KVHeads(), places, b.Config.HeadWidth()}, [2][]float32{memory.Make[float32](size), memory.Make[float32](size)}}
}

// put lays a layer of a row's past in its first places.
func (s cache) put(row int, past *nn.Past, layer int) {
	groups, places, width := s.shape[1], s.shape[2], s.shape[3]
	for i, recorded := range []*nn.Tensor{past.Keys[layer], past.Values[layer]} {
		for position := range past.Length {
			for g := range groups {
				copy(s.keysAndValues[i][((row*groups+g)*places+position)*width:], recorded.Row(position)[g*width:][:width])
			}
		}
	}
}

func (s cache) share(d *device.Device) []device.Array {
	return []device.Array{d.Share(s.keysAndValues[0], s.shape...), d.Share(s.keysAndValues[1], s.shape...)}
}

// cachePositions is the position of the token in each place of a cache, [B, S].
type cachePositions [][]int32

func (b *batch) newPositions(places int) cachePositions {
	l := make(cachePositions, b.height)
	for i := range l {
		l[i] = slices.Repeat([]int32{never}, places)
	}
	return l
}

// count enters a row's first tokens, in order.
func (l cachePositions) count(row, tokens int) {
	for position := range tokens {
		l[row][position] = int32(position)
	}
}

func (l cachePositions) upload(d *device.Device) device.Array {
	return device.Upload(d, slices.Concat(l...), len(l), len(l[0]))
}

// frameCall is [batch.layerCall] with all but the stream.
func (b *batch) frameCall(layer int, narrow bool, recorded []nn.Site) (layerProgram, *call) {
	p, c := b.layerCall(layer, narrow, sitesIn(layer, recorded), b.passUse())
	p.taped = b.tape.holds(layer) && b.tape.products
	c.borrow(b.frame.inputs(p.Spec.Rotary)...)
	if p.past {
		past, positions := b.newCache(b.past), b.newPositions(b.past)
		for i, row := range b.rows {
			if row.First() > 0 {
				past.put(i, row.Past, layer)
				positions.count(i, row.First())
			}
		}
		c.own(append(past.share(b.Device), positions.upload(b.Device))...)
	}
	return p, c
}
