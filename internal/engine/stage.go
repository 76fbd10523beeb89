package engine

import (
	"cmp"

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
	whole   call    // is kept for its memory
}

// A stageProgram is a list of layers. Its inputs are the stream, what the layers share, and then each layer's own:
// its weights and edits, any cosines and sines, and its cache. Its outputs are the stream, and then each layer's cache.
type stageProgram struct {
	layerProgram
	weightsAndEdits int // how many inputs they are
	rest            any // a stageProgram, linked through an interface so that == follows it
}

func (p stageProgram) Build(inputs []*Node) []*Node {
	in, cosSin := queue(inputs), map[nn.Rotary]*Node{}
	outputs, positions, last, places, place := []*Node{in.next()}, in.next(), in.next(), in.next(), in.next()
	for more := true; more; p, more = p.rest.(stageProgram) {
		own := append(in.take(p.weightsAndEdits), positions)
		if rotary := p.Spec.Rotary; rotary.Width > 0 { // With one node for all layers, the backend does their like work once.
			cosSin[rotary] = cmp.Or(cosSin[rotary], in.next())
			own = append(own, cosSin[rotary])
		}
		l, _ := p.forward(append(own, last, in.next(), in.next(), places, place), outputs[0], nil)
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
			p, s.calls[i] = b.layerCall(from+i, b.length > 1 && from+i == len(d.Blocks)-1, 0, d.use(b.height*b.length, from+i))
			s.program = stageProgram{p, len(s.calls[i].inputs), rest}
			rest = s.program
		}
		stages = append(stages, s)
	}
	return stages
}

// run takes the stream x through the stage, which writes to the cache.
func (s *stage) run(b *batch, cache *kvCache, marks []device.Array, x *device.Array) error {
	whole := &s.whole
	whole.runtime, whole.tensors, whole.twice = b.Runtime, whole.tensors[:0], whole.twice[:0]
	whole.inputs = append(whole.inputs[:0], *x, b.frame.positions, b.frame.last, marks[0], marks[1])
	for i, c := range s.calls {
		if c.err != nil {
			return c.err
		}
		held := cache.layers[s.from+i]
		whole.tensors, whole.twice = append(whole.tensors, c.tensors...), append(whole.twice, c.twice...)
		whole.borrow(c.inputs...)
		if cosSin, rotary := b.frame.cosSin[b.Blocks[s.from+i].Rotary]; rotary {
			whole.borrow(cosSin)
		}
		whole.borrow(held[0].Donated(), held[1].Donated())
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
