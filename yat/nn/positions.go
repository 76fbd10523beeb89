package nn

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"

	"github.com/yatbox/yatbox/internal/memory"
)

// Rotary gives attention its positions by turning queries and keys. Entry i of the
// first Width of a head pairs with entry i + Width/2, and turns by Base^(−2i/Width)
// radians a position. The zero value is none.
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
	// YaRN shares the factor out among the pairs between those by their numbers, and not by their turns.
	// It rounds that range outward to whole pairs, unless it is Unrounded.
	YaRN      bool `json:"yarn,omitzero"`
	Unrounded bool `json:"unrounded,omitzero"`
	// Short and Long are LongRoPE's, and take the place of Factor. Short slows each pair in a row that fits the
	// Original context. Long does so in a longer row, at all of its positions.
	Short Factors `json:"short,omitzero"`
	Long  Factors `json:"long,omitzero"`
	// Gain, if set, multiplies the turned entries.
	Gain float64 `json:"gain,omitzero"`
}

// Factors is a list of float32 numbers. It holds their bytes, so that a [Config] can be compared.
type Factors string

// FactorsOf returns some numbers as factors.
func FactorsOf(values []float32) Factors { return Factors(memory.Recast[byte](values)) }

// Values lists the factors.
func (f Factors) Values() []float32 {
	values := make([]float32, len(f)/4)
	copy(memory.Recast[byte](values), f)
	return values
}

// MarshalJSON writes the factors as a list.
func (f Factors) MarshalJSON() ([]byte, error) { return json.Marshal(f.Values()) }

// UnmarshalJSON reads a list of numbers.
func (f *Factors) UnmarshalJSON(encoded []byte) error {
	var values []float32
	err := json.Unmarshal(encoded, &values)
	*f = FactorsOf(values)
	return err
}

func (r Rotary) check(headWidth int) error {
	switch {
	case r == Rotary{}:
		return nil
	case r.Width < 2 || r.Width > headWidth || r.Width%2 != 0:
		return fmt.Errorf("the rotary width is %d; it must be even, and from 2 to a head's %d", r.Width, headWidth)
	case !(r.Base > 0 && r.Factor >= 0 && r.Gain >= 0), r.Factor != 0 && r.Original != 0 && !(r.Low < r.High),
		r.YaRN && !(r.Base > 1 && r.Low > 0 && r.Original > 0):
		r.Short, r.Long = "", ""
		return fmt.Errorf("the rotary settings %+v are not valid", r)
	case r.Short == "" && r.Long == "":
		return nil
	}
	for _, factors := range [][]float32{r.Short.Values(), r.Long.Values()} {
		if len(factors) != r.Width/2 || !(slices.Min(factors) > 0) || r.Original < 1 {
			return fmt.Errorf("LongRoPE needs an original context, and two lists of %d factors above zero", r.Width/2)
		}
	}
	return nil
}

// IsLong reports whether a row of so many tokens takes the Long factors. It then shares no activations with a row
// that does not, even where their tokens are the same.
func (r Rotary) IsLong(length int) bool { return r.Long != "" && length > r.Original }

// ForLongRows returns the rotary positions of rows that are long.
func (r Rotary) ForLongRows() Rotary {
	r.Short = r.Long
	return r
}

// frequencies returns the radians by which each pair turns in a position, given any factor for each.
func (r Rotary) frequencies(each Factors) []float32 {
	frequencies, factors := make([]float32, r.Width/2), each.Values()
	for pair := range frequencies {
		period := float32(math.Pow(r.Base, float64(2*pair)/float64(r.Width)))
		if each != "" {
			period *= factors[pair]
		}
		frequencies[pair] = 1 / period
		if r.Factor != 0 {
			frequency := float64(frequencies[pair])
			spared := r.spared(pair, frequency)
			frequencies[pair] = float32(frequency * (spared + (1-spared)/r.Factor))
		}
	}
	return frequencies
}

// Slowing returns how many times slower the Factor makes each pair turn.
func (r Rotary) Slowing() []float32 {
	slowing := Rotary{Width: r.Width, Base: r.Base}.frequencies("")
	for pair, frequency := range r.frequencies("") {
		slowing[pair] /= frequency
	}
	return slowing
}

// spared is the share of a pair's frequency that the Factor leaves alone.
func (r Rotary) spared(pair int, frequency float64) float64 {
	if r.Original == 0 {
		return 0
	}
	turns := float64(r.Original) * frequency / (2 * math.Pi)
	share := (turns - r.Low) / (r.High - r.Low)
	if r.YaRN {
		first, last := r.pairThatTurns(r.High), r.pairThatTurns(r.Low)
		if !r.Unrounded {
			first, last = math.Floor(first), math.Ceil(last)
		}
		first, last = max(first, 0), min(last, float64(r.Width-1))
		share = 1 - (float64(pair)-first)/cmp.Or(last-first, 0.001)
	}
	return min(max(share, 0), 1)
}

// pairThatTurns returns the number of the pair that would turn so many times in the Original context.
func (r Rotary) pairThatTurns(times float64) float64 {
	return float64(r.Width) * math.Log(float64(r.Original)/(2*math.Pi*times)) / (2 * math.Log(r.Base))
}

// CosSin returns, for int32 positions [B, T], the cosines of their angles and then the sines: [B, T, Width].
// It is nil if there are no rotary positions.
func (r Rotary) CosSin(positions *Node) *Node {
	if r.Width == 0 {
		return nil
	}
	// Angles are rounded to float32 as transformers rounds them, which shows at long range. The functions take
	// float64, because not every backend's float32 form is exact for large angles.
	steps := InsertAxes(ConvertDType(positions, dtypes.Float32), -1)
	anglesBy := func(each Factors) *Node {
		return Mul(steps, InsertAxes(Const(steps.Graph(), r.frequencies(each)), 0, 0))
	}
	angles := anglesBy(r.Short)
	if r.Short != r.Long { // A token past the original context can only be in a long row.
		past := GreaterOrEqual(BroadcastToShape(steps, angles.Shape()), ConstAs(steps, r.Original))
		angles = Where(past, anglesBy(r.Long), angles)
	}
	angles = ConvertDType(angles, dtypes.Float64)
	table := ConvertDType(Concatenate([]*Node{Cos(angles), Sin(angles)}, -1), dtypes.Float32)
	if r.Gain == 0 {
		return table
	}
	return MulScalar(table, r.Gain)
}

// wholeRows is [Rotary.CosSin] for rows of a length that start at position 0, in the graph of a node.
func (r Rotary) wholeRows(in *Node, length int) *Node {
	if r.IsLong(length) {
		r = r.ForLongRows()
	}
	return r.CosSin(countTo(in, length))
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
