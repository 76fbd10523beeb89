package yat

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
)

// A program gathers the inputs of one compiled call. Each is added as a value
// and read back, while the graph is built, through the function returned for it.
type program struct {
	runtime *Runtime
	config  Config
	name    strings.Builder
	values  []device.Value
	owned   []device.Value
	weights map[*Tensor]int
	nodes   []*graph.Node
}

type input func() *graph.Node

func (m *Model) newProgram(r *Runtime, name string, variant ...any) *program {
	p := &program{runtime: r, config: m.config, weights: map[*Tensor]int{}}
	fmt.Fprint(&p.name, name, m.config.Heads, m.config.NormEpsilon, variant)
	return p
}

// borrow adds a value that outlives the call.
func (p *program) borrow(value device.Value) input {
	i := len(p.values)
	p.values = append(p.values, value)
	return func() *graph.Node { return p.nodes[i] }
}

func (p *program) floats(values []float32, shape ...int) input {
	p.owned = append(p.owned, p.runtime.device.Floats(values, shape...))
	return p.borrow(p.owned[len(p.owned)-1])
}

func (p *program) ints(values []int32, shape ...int) input {
	p.owned = append(p.owned, p.runtime.device.Ints(values, shape...))
	return p.borrow(p.owned[len(p.owned)-1])
}

// bind adds weights. A tensor that fills two roles is passed once, and the
// program's name records that.
func (p *program) bind(tensors ...*Tensor) {
	for _, t := range tensors {
		if at, twice := p.weights[t]; twice {
			fmt.Fprint(&p.name, " twice ", len(p.values), at)
			continue
		}
		p.weights[t] = len(p.values)
		p.borrow(p.runtime.resident(t)[0])
	}
}

// call runs the program. The caller frees the outputs.
func (p *program) call(build func(f *forward) []*graph.Node) []device.Value {
	defer runtime.KeepAlive(p.weights)
	defer device.Free(p.owned...)
	return p.runtime.device.Call(p.name.String(), func(nodes []*graph.Node) []*graph.Node {
		p.nodes = nodes
		f := &forward{Config: p.config, nodes: map[*Tensor]*graph.Node{}}
		for t, i := range p.weights {
			f.nodes[t] = nodes[i]
		}
		return build(f)
	}, p.values...)
}

// take runs the program and brings its outputs to the host.
func (p *program) take(build func(f *forward) []*graph.Node) []*Tensor {
	values := p.call(build)
	defer device.Free(values...)
	outputs := make([]*Tensor, len(values))
	for i, value := range values {
		outputs[i] = download(value)
	}
	return outputs
}
