package yat

import (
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
