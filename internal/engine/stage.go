package engine

import (
	"context"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// A stage is the layers that a decoder runs as one program. On the Go backend that is all
// of them. XLA would take seconds to compile that, so there it is one, which serves for all.
type stage struct {
	program stageProgram
	from    int
	calls   []*call // each layer's weights and edits
}

// A stageProgram is a list of layers. Its inputs are those of each layer in turn, less the stream, with the stream first.
// Its outputs are the stream, and then each layer's cache.
type stageProgram struct {
	layerProgram
	rest any // a stageProgram, linked through an interface so that == follows it
}

func (p stageProgram) Build(inputs []*Node) []*Node {
	outputs, in := inputs[:1:1], queue(inputs[1:])
	for more := true; more; p, more = p.rest.(stageProgram) {
		var l *builtLayer
		l, in = p.forward(in, outputs[0], nil)
		outputs = append(outputs, l.cache...)
		outputs[0] = l.output
	}
	return outputs
}

func (d *Decoder) stages(b *batch) (stages []stage) {
	each := 1
	if d.Device.Kind == backend.Go {
		each = len(d.Blocks)
	}
	for from := 0; from < len(d.Blocks); from += each {
		s, rest := stage{from: from, calls: make([]*call, each)}, any(nil)
		for i := each - 1; i >= 0; i-- {
			var p layerProgram
			p, s.calls[i] = b.layerCall(from+i, b.length > 1 && from+i == len(d.Blocks)-1, 0, d.packs)
			s.program = stageProgram{p, rest}
			rest = s.program
		}
		stages = append(stages, s)
	}
	return stages
}

// run takes the stream x through the stage, which writes to the cache.
func (s stage) run(b *batch, cache *kvCache, marks []device.Array, x *device.Array) error {
	whole := call{runtime: b.Runtime, inputs: []device.Array{*x}}
	for i, c := range s.calls {
		if c.err != nil {
			return c.err
		}
		held := cache.layers[s.from+i]
		whole.tensors = append(whole.tensors, c.tensors...)
		whole.borrow(c.inputs...)
		whole.borrow(b.frame.inputs(b.Blocks[s.from+i].Rotary)...)
		whole.borrow(held[0].Donated(), held[1].Donated(), marks[0], marks[1])
	}
	outputs, err := whole.run(s.program)
	if err != nil {
		return err
	}
	device.Release(*x)
	*x = outputs[0]
	for i := range s.calls {
		device.Release(cache.layers[s.from+i][:]...)
		cache.layers[s.from+i] = [2]device.Array(outputs[1+2*i:])
	}
	return nil
}

func release(stages []stage) {
	for _, s := range stages {
		for _, c := range s.calls {
			c.release()
		}
	}
}

// pack lays out for the Go backend's fastest kernels the matrices for which that pays, and readies the head.
//
// Those kernels round what a quantized matrix multiplies. That could put an input out of reach of
// a memory that fires only near its key, so the layers up to the last such memory stay exact.
func (d *Decoder) pack(ctx context.Context, steps int) error {
	var matrices []*nn.Tensor
	worth := func(t *nn.Tensor, transposed bool) bool {
		if t.Widened() || d.Device.Kind != backend.Go || t.Stored().Transposed != transposed {
			return false
		}
		return t.Stored().Parts[0].Type.Quantized()
	}
	for _, block := range slices.Backward(d.Blocks) {
		if slices.ContainsFunc(block.Memories, nn.Memory.Sharp) {
			break
		}
		ffn := block.Memories[0]
		for _, t := range []*nn.Tensor{block.QKV.Weight, block.Mix.Weight, ffn.Keys, ffn.Gates, ffn.Values} {
			if t != nil && ffn.Kind != nn.Yat && worth(t, true) {
				matrices = append(matrices, t)
			}
		}
	}
	if worth(d.Unembedding, false) {
		matrices = append(matrices, d.Unembedding)
	}
	d.packs = map[*nn.Tensor]bool{}
	for _, t := range matrices {
		d.packs[t] = true
	}
	err := d.Device.Each(ctx, len(matrices), func(i int) error {
		_, err := d.resident(matrices[len(matrices)-1-i], true)
		return err
	})
	d.head = d.headShares(d.packs)
	return err
}
