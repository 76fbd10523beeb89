package train

import (
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/yat"
)

// matches gathers, during a forward pass, the inputs that activate each key most.
// They are plain sums, so those of a batch's shards add up.
type matches struct {
	input  *Node // [N, D], of the layer being visited
	layers []*Node
}

func (m *matches) visit(site yat.Site, h *Node) {
	flat := func() *Node { return Reshape(StopGradient(h), -1, h.Shape().Dim(-1)) }
	switch site.Kind {
	case yat.FFNInput:
		m.input = flat()
	case yat.Slots:
		// The eighth power picks out a key's best match or two without sorting. The kernel grows with
		// the width, so dividing by the width and capping the result keep the power within float32.
		weights := Square(Square(Square(MinScalar(DivScalar(flat(), m.input.Shape().Dim(1)), 1000))))
		length := L2Norm(m.input, 1)
		columns := Concatenate([]*Node{m.input, length, OnesLike(length)}, 1)
		m.layers = append(m.layers, Einsum("nd,nu->du", columns, weights))
	}
}

// sums is [layers, D+2, U]: for each key, the weighted sums of the inputs, of their lengths, and of 1.
func (m *matches) sums() *Node { return Stack(m.layers, 0) }

// pulled moves keys [layers, D, U] a share of the way to the mean of their
// matches, and rescales them to the mean length of the matches.
func pulled(keys, sums, share *Node) *Node {
	width := keys.Shape().Dim(1)
	means := Div(sums, MaxScalar(SliceAxis(sums, 1, AxisElem(width+1)), 1e-30))
	input := SliceAxis(means, 1, AxisRange(0, width))
	length := SliceAxis(means, 1, AxisElem(width))
	keys = Add(keys, Mul(Sub(input, keys), share))
	return Mul(keys, Div(length, MaxScalar(L2Norm(keys, 1), 1e-20)))
}
