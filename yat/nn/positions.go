package nn

import (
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

// Turns returns, for each position, the cosines of its angles and then their sines.
// Angles are rounded to float32 as transformers rounds them, which shows at long range.
func (r Rotary) Turns(positions []int32) []float32 {
	pairs, turns := r.Width/2, make([]float32, len(positions)*r.Width)
	for pair := range pairs {
		frequency := r.frequency(pair)
		for i, position := range positions {
			sin, cos := math.Sincos(float64(frequency * float32(position)))
			turns[i*r.Width+pair], turns[i*r.Width+pairs+pair] = float32(cos), float32(sin)
		}
	}
	return turns
}

// turned rotates x [B, T, heads, E] by the turns of its positions.
func (f *Forward) turned(x *Node) *Node {
	pairs := f.Rotary.Width / 2
	if pairs == 0 {
		return x
	}
	half := func(x *Node, i int) *Node { return SliceAxis(x, -1, AxisRange(i*pairs, (i+1)*pairs)) }
	turns := InsertAxes(f.Turns, 2)
	cos, sin, a, b := half(turns, 0), half(turns, 1), half(x, 0), half(x, 1)
	parts := []*Node{Sub(Mul(a, cos), Mul(b, sin)), Add(Mul(b, cos), Mul(a, sin))}
	if f.Rotary.Width < f.HeadWidth() {
		parts = append(parts, SliceAxis(x, -1, AxisRange(f.Rotary.Width)))
	}
	return Concatenate(parts, -1)
}

// Embed writes the stream that enters layer 0 for a token at a position.
func (w *Weights) Embed(into []float32, token int32, position int) {
	copy(into, w.Tokens.Row(int(token)))
	if w.Positions != nil {
		for d, value := range w.Positions.Row(position) {
			into[d] += value
		}
	}
}

// embed is [Weights.Embed] in a graph, for tokens [B, T] from position 0 on. It sets f.Turns.
func (f *Forward) embed(w *Weights, tokens *Node) *Node {
	x, length := Gather(f.Nodes[w.Tokens], InsertAxes(tokens, -1)), tokens.Shape().Dim(1)
	if w.Positions != nil {
		return Add(x, InsertAxes(Slice(f.Nodes[w.Positions], AxisRange(0, length)), 0))
	}
	positions := make([]int32, length)
	for i := range positions {
		positions[i] = int32(i)
	}
	f.Turns = Reshape(Const(x.Graph(), f.Rotary.Turns(positions)), 1, length, f.Rotary.Width)
	return x
}
