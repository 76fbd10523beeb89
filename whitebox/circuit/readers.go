package circuit

import "github.com/yatbox/yatbox/yat/nn"

// readers are a graph's targets as linear functions of what they read. They are found before the
// walk of [carry], so that each head can be credited with what it delivers to them as the walk passes it.
type readers struct {
	*promptRun
	layer     int
	nodes     []GraphNode
	functions map[int]nn.Affine // by node
	// listening has, for each layer, the nodes that read its attention's output directly, and the direction of each.
	listening [][]listener
}

type listener struct {
	node      int
	direction []float32
}

// A pull takes the direction along which a node reads a site back to each attention that wrote there.
type pull func(node int, direction []float32)

func nowhere(int, []float32) {}

func readersOf(run *promptRun, nodes []GraphNode) *readers {
	r := &readers{promptRun: run, nodes: nodes, functions: map[int]nn.Affine{}, listening: make([][]listener, run.layers())}
	stream := pull(nowhere)
	for ; r.layer < run.layers(); r.layer++ {
		stream = nn.Wire(run.Blocks[r.layer], r, stream)
	}
	if run.answer != nil {
		r.functions[0] = run.FinalNorm.Through(nn.Affine{Direction: run.readout()}, run.final)
		stream(0, r.functions[0].Direction)
	}
	return r
}

func (r *readers) Site(_ nn.SiteKind, h pull) pull { return h }

func (r *readers) Add(a, b pull) pull {
	return func(node int, direction []float32) { a(node, direction); b(node, direction) }
}

func (r *readers) Norm(n nn.Norm, kind nn.SiteKind, x pull) pull {
	site := kind.At(r.layer)
	return func(node int, direction []float32) {
		x(node, n.Through(nn.Affine{Direction: direction}, r.at(site, r.nodes[node].Position)).Direction)
	}
}

func (r *readers) Attention(pull) pull {
	listening := &r.listening[r.layer]
	return func(node int, direction []float32) { *listening = append(*listening, listener{node, direction}) }
}

func (r *readers) Memory(m nn.Located, x pull) pull {
	for i, n := range r.nodes {
		if n.in(r.layer, m) {
			r.functions[i] = m.Frozen(n.Slot-m.First, r.readBy(r.layer, m, n.Position), n.Activation)
			x(i, r.functions[i].Direction)
		}
	}
	return nowhere
}

func (r *readers) Replace(m nn.Located, x, _ pull) pull { return r.Memory(m, x) }

func (n GraphNode) in(layer int, m nn.Located) bool {
	return n.Kind == SlotNode && n.Layer == layer && m.First <= n.Slot && n.Slot < m.First+m.Slots()
}
