package yat

import (
	"slices"

	"github.com/gomlx/compute"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
)

// A layerCache keeps attention's keys and values, each [B, capacity, H, D/H],
// so that a new token costs one position and not a whole row.
type layerCache struct {
	capacity      int
	keysAndValues []device.Value // nil until the prompt has run
}

// extended returns the cache with k and v written at positions.
func (c *layerCache) extended(past []input, positions, k, v *Node) []*Node {
	present := []*Node{k, v}
	for i, fresh := range present {
		if past == nil {
			room := compute.PadAxis{End: c.capacity - fresh.Shape().Dim(1)}
			present[i] = Pad(fresh, ScalarZero(k.Graph(), k.DType()), compute.PadAxis{}, room, compute.PadAxis{}, compute.PadAxis{})
			continue
		}
		at := Concatenate([]*Node{IotaLike(positions, 0), positions}, 1)
		present[i] = ScatterUpdate(past[i](), at, Squeeze(fresh, 1), true, true)
	}
	return present
}

func (c *layerCache) replace(keysAndValues []device.Value) {
	device.Free(c.keysAndValues...)
	c.keysAndValues = keysAndValues
}

// prime starts the caches empty, and runs up to so many tokens of each row, one at a time.
func (b *batch) prime(caches []layerCache, tokens int) {
	c := b.model.config
	for layer := range caches {
		empty := Filled(0, b.height, caches[layer].capacity, c.Heads, c.Width/c.Heads)
		caches[layer].replace([]device.Value{b.runtime.upload(empty), b.runtime.upload(empty)})
	}
	begun := *b
	begun.rows = slices.Clone(b.rows)
	for seen := 1; seen <= tokens; seen++ {
		for i, row := range b.rows {
			begun.rows[i].Tokens = row.Tokens[:min(seen, len(row.Tokens))]
		}
		begun.advance(caches)
	}
}

// advance runs what the caches have not seen, and returns each row's last output, [B, D].
func (b *batch) advance(caches []layerCache) *Tensor {
	m := b.model
	var x device.Value
	defer func() { device.Free(x) }()
	if caches[0].keysAndValues == nil {
		x = b.embed()
	} else {
		newest := Filled(0, b.height, m.config.Width)
		for i, row := range b.rows {
			m.embedding(newest.Row(i), row.Tokens[len(row.Tokens)-1], len(row.Tokens)-1)
		}
		x = b.runtime.device.Floats(newest.values, b.height, 1, m.config.Width)
	}
	for layer := range caches {
		narrow := layer == m.LastLayer() && x.Shape().Dim(1) > 1
		next, _ := b.runLayer(layerStep{layer: layer, narrow: narrow}, x, &caches[layer])
		device.Free(x)
		x = next
	}
	return NewTensor(device.Read(x), b.height, m.config.Width).Slice(0, len(b.rows))
}
