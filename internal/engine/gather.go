package engine

import (
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// A placement puts the rows of a tensor into a larger matrix, from one of its rows on.
type placement struct {
	at   int
	rows *nn.Tensor
}

// A gatherer builds arrays from the rows of tensors. Rows that are on the device don't leave it: only their indices
// are sent, and indices that recur, as they do from layer to layer, are sent once.
type gatherer struct {
	runtime *Runtime
	indices map[string]device.Array
}

func (r *Runtime) newGatherer() *gatherer { return &gatherer{r, map[string]device.Array{}} }

func (g *gatherer) release() {
	for _, array := range g.indices {
		device.Release(array)
	}
}

// copyOf returns a tensor as one new array.
func (r *Runtime) copyOf(t *nn.Tensor) device.Array {
	g := r.newGatherer()
	defer g.release()
	shape := t.Shape()
	return g.gather([]placement{{0, t}}, vec.Size(shape[min(1, len(shape)):]), shape...)
}

// gather returns a new array of a shape, which has the placed rows of a width, and zeros elsewhere.
func (g *gatherer) gather(placements []placement, width int, shape ...int) device.Array {
	pins := g.runtime.newCall()
	defer pins.release()
	rows := vec.Size(shape) / width
	indices := map[*result][]int32{} // for each row, where it is in that result, or −1
	var fromHost []float32
	for _, p := range placements {
		at := p.at
		for _, piece := range p.rows.Layout() {
			h, ok := piece.Buffer.(*result)
			if ok && h.array.Err() != nil {
				return device.Failed(h.array.Err())
			}
			if ok && indices[h] == nil && pins.pin(h) {
				indices[h] = slices.Repeat([]int32{-1}, rows)
			}
			if index := indices[h]; index != nil {
				for i := range piece.Rows {
					index[at+i] = int32(piece.From + i)
				}
			} else {
				if fromHost == nil {
					fromHost = make([]float32, rows*width)
				}
				copy(fromHost[at*width:], piece.Buffer.Values()[piece.From*width:][:piece.Rows*width])
			}
			at += piece.Rows
		}
	}

	var gathered []device.Array // none, or what has been gathered so far
	if fromHost != nil {
		gathered = append(gathered, g.runtime.Device.Share(fromHost, shape...))
	} else if len(indices) == 0 {
		return g.runtime.Device.Share(make([]float32, rows*width), shape...)
	}
	for _, h := range pins.pinned {
		c := g.runtime.newCall()
		c.borrow(h.array, g.upload(indices[h]))
		c.own(gathered...)
		gathered = []device.Array{c.one(gatherProgram{width, ops.ListOf(shape...)})}
		c.release()
	}
	return gathered[0]
}

func (g *gatherer) upload(index []int32) device.Array {
	key := string(memory.Recast[byte](index))
	if _, sent := g.indices[key]; !sent {
		g.indices[key] = device.Upload(g.runtime.Device, index, len(index), 1)
	}
	return g.indices[key]
}

// A gatherProgram takes a source, an index into its rows for each row of the output, and perhaps an earlier output.
// Where the index is negative, it keeps that earlier row, or else gives zeros.
type gatherProgram struct {
	width int
	shape ops.List[int]
}

func (p gatherProgram) Build(in *ops.Inputs) []*Node {
	source, index := Reshape(in.Next(), -1, p.width), in.Next()
	rows := Gather(source, MaxScalar(index, 0))
	others := ZerosLike(rows)
	if len(*in) > 0 {
		others = ReshapeWithShape(in.Next(), rows.Shape())
	}
	wanted := BroadcastToDims(GreaterOrEqual(index, ZerosLike(index)), rows.Shape().Dimensions...)
	return []*Node{Reshape(Where(wanted, rows, others), slices.Collect(p.shape.All())...)}
}
