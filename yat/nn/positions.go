package nn

import (
	"fmt"
	"math"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"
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

// CosSin returns, for int32 positions [B, T], the cosines of their angles and then the sines: [B, T, Width].
// It is nil if there are no rotary positions.
func (r Rotary) CosSin(positions *Node) *Node {
	if r.Width == 0 {
		return nil
	}
	frequencies := make([]float32, r.Width/2)
	for pair := range frequencies {
		frequencies[pair] = r.frequency(pair)
	}
	// Angles are rounded to float32 as transformers rounds them, which shows at long range. The functions take
	// float64, because not every backend's float32 form is exact for large angles.
	steps := InsertAxes(ConvertDType(positions, dtypes.Float32), -1)
	angles := ConvertDType(Mul(steps, InsertAxes(Const(steps.Graph(), frequencies), 0, 0)), dtypes.Float64)
	return ConvertDType(Concatenate([]*Node{Cos(angles), Sin(angles)}, -1), dtypes.Float32)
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

// Embed returns the stream [B, T, D] that enters layer 0, for int32 tokens [B, T] at positions [B or 1, T].
// The table of positions is nil if they are rotary.
func (f *Forward) Embed(tokenTable, positionTable *Tensor, tokens, positions *Node) *Node {
	x := f.Inputs[tokenTable].Rows(tokens)
	if f.EmbeddingScale != 0 {
		x = MulScalar(x, f.EmbeddingScale)
	}
	if positionTable == nil {
		return x
	}
	// Padding may lie past the context.
	return Add(x, f.Inputs[positionTable].Rows(MinScalar(positions, f.Context-1)))
}
