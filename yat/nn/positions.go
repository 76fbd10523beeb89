package nn

import (
	"github.com/gomlx/gomlx/ml/nn"
	"github.com/yatbox/yatbox/internal/vec"

	"fmt"
	"math"

	. "github.com/gomlx/gomlx/core/graph"
)

// Rotary gives attention its positions by turning queries and keys. Entry i of the
// first Width of a head pairs with entry i + Width/2, and turns by Base^(−2i/Width)
// radians a position. The zero value is none: positions are learned, and embedded.
type Rotary struct {
	Width int     `json:"width"`
	Base  float64 `json:"base"`
	// Factor, if set, slows the turning. As in Llama 3, it may spare the pairs that
	// turn more than High times in the Original context, and apply in full only to
	// those that turn less than Low times.
	Factor   float64 `json:"factor,omitzero"`
	Low      float64 `json:"low,omitzero"`
	High     float64 `json:"high,omitzero"`
	Original int     `json:"original,omitzero"`
}

func (r Rotary) check(headWidth int) error {
	switch {
	case r == Rotary{}:
		return nil
	case r.Width < 2 || r.Width > headWidth || r.Width%2 != 0:
		return fmt.Errorf("the rotary width is %d; it must be even, and from 2 to a head's %d", r.Width, headWidth)
	case !(r.Base > 0 && r.Factor >= 0) || r.Original != 0 && !(r.Low < r.High):
		return fmt.Errorf("the rotary settings %+v are not valid", r)
	}
	return nil
}

func (r Rotary) frequency(pair int) float32 {
	frequency := float64(1 / float32(math.Pow(r.Base, float64(2*pair)/float64(r.Width))))
	if r.Factor == 0 {
		return float32(frequency)
	}
	spared := 0.0
	if r.Original != 0 {
		turns := float64(r.Original) * frequency / (2 * math.Pi)
		spared = min(max((turns-r.Low)/(r.High-r.Low), 0), 1)
	}
	return float32(frequency * (spared + (1-spared)/r.Factor))
}

// CosSin returns, for each position, the cosines of its angles and then their sines.
// Angles are rounded to float32 as transformers rounds them, which shows at long range.
func (r Rotary) CosSin(positions []int32) []float32 {
	pairs, table := r.Width/2, make([]float32, len(positions)*r.Width)
	for pair := range pairs {
		frequency := r.frequency(pair)
		for i, position := range positions {
			sin, cos := math.Sincos(float64(frequency * float32(position)))
			table[i*r.Width+pair], table[i*r.Width+pairs+pair] = float32(cos), float32(sin)
		}
	}
	return table
}

// fromStart is [Rotary.CosSin] in the graph of x [B, T, D], whose rows start at position 0.
func (r Rotary) fromStart(x *Node) *Node {
	if r.Width == 0 {
		return nil
	}
	positions := make([]int32, x.Shape().Dim(1))
	for i := range positions {
		positions[i] = int32(i)
	}
	return Reshape(Const(x.Graph(), r.CosSin(positions)), 1, len(positions), r.Width)
}

// rotated turns x [B, T, heads, E] by the angles of its positions.
func (f *Forward) rotated(x *Node) *Node {
	table := f.CosSin
	if table == nil {
		return x
	}
	if table.Shape().Dim(0) == 1 {
		table = Squeeze(table, 0)
	}
	halves := Split(table, -1, 2)
	return nn.RoPE(x, halves[0], halves[1], nn.RoPEConfig{SeqAxis: 1})
}

// Embed writes the stream that enters layer 0 for a token at a position.
func (w *Weights) Embed(into []float32, token int32, position int) {
	if copy(into, w.Tokens.Row(int(token))); w.Config.EmbeddingScale != 0 {
		vec.Scale(into[:w.Config.Width], w.Config.EmbeddingScale)
	}
	if w.Positions != nil {
		for d, value := range w.Positions.Row(position) {
			into[d] += value
		}
	}
}

// embed is [Weights.Embed] in a graph, for tokens [B, T] from position 0 on.
func (f *Forward) embed(w *Weights, tokens *Node) *Node {
	x := Gather(f.Nodes[w.Tokens], InsertAxes(tokens, -1))
	if f.EmbeddingScale != 0 {
		x = MulScalar(x, f.EmbeddingScale)
	}
	if w.Positions == nil {
		return x
	}
	return Add(x, InsertAxes(Slice(f.Nodes[w.Positions], AxisRange(0, tokens.Shape().Dim(1))), 0))
}
