// Package stored holds a model's matrices as their files do: in half precision or in
// quantized blocks, a row for each output, and mapped rather than read.
package stored

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/dtypes/float16"

	"github.com/yatbox/yatbox/internal/memory"
)

// A Type is how numbers are laid out in bytes: as floats, or with a DType of Uint8 in GGML's Blocks.
type Type struct {
	DType  dtypes.DType
	Blocks compute.GGMLQuantType
}

// The types of floats.
var (
	F32  = Type{DType: dtypes.Float32}
	F16  = Type{DType: dtypes.Float16}
	BF16 = Type{DType: dtypes.BFloat16}
)

// Q8 is GGML's Q8_0, the one quantized type that can be encoded.
var Q8 = InBlocks(compute.GGMLQ8_0)

// InBlocks is a quantized type.
func InBlocks(blocks compute.GGMLQuantType) Type { return Type{dtypes.Uint8, blocks} }

// Quantized reports whether the numbers are in blocks.
func (t Type) Quantized() bool { return t.DType == dtypes.Uint8 }

// String is the name that safetensors or GGUF has for the type.
func (t Type) String() string {
	if t.Quantized() {
		return t.Blocks.String()
	}
	return strings.ToUpper(strings.Replace(t.DType.String(), "Float", "F", 1))
}

// Block returns how many numbers the smallest decodable unit holds, and its size in bytes.
func (t Type) Block() (numbers, bytes int) {
	if t.Quantized() {
		return t.Blocks.ValuesPerBlock(), t.Blocks.BytesPerBlock()
	}
	return 1, t.DType.Size()
}

// Size is the bytes of so many numbers, which fill whole blocks.
func (t Type) Size(count int) int {
	numbers, bytes := t.Block()
	return count / numbers * bytes
}

// Decode fills into from the start of some bytes.
func (t Type) Decode(into []float32, from []byte) {
	from = from[:t.Size(len(into))]
	switch t {
	case F32:
		copy(memory.Recast[byte](into), from)
	case BF16:
		fours, pairs := memory.Recast[uint64](from), memory.Recast[[2]uint64](into)
		for i, four := range fours[:len(pairs)] {
			pairs[i] = [2]uint64{four<<16&0xffff0000 | four<<32&(0xffff<<48), four>>16&0xffff0000 | four&(0xffff<<48)}
		}
		for i := 4 * len(pairs); i < len(into); i++ {
			into[i] = math.Float32frombits(uint32(memory.Recast[uint16](from)[i]) << 16)
		}
	case F16:
		widened := float16Table()
		for i, half := range memory.Recast[uint16](from) {
			into[i] = widened[half]
		}
	default:
		decodeBlocks(t, into, from)
	}
}

// Encode fills into with finite numbers, rounded to a type of floats or to [Q8].
func (t Type) Encode(into []byte, from []float32) {
	switch halves := memory.Recast[uint16](into); t {
	case BF16:
		for i, x := range from {
			bits := math.Float32bits(x)
			halves[i] = uint16((bits + 0x7fff + bits>>16&1) >> 16) // to the nearest, or the even one of two
		}
	case F16:
		for i, x := range from {
			halves[i] = uint16(float16.FromFloat32(x))
		}
	case Q8:
		encodeQ8(into, from)
	default:
		copy(into, memory.Recast[byte](from))
	}
}

// encodeQ8 gives each block a scale in float16, which makes its largest number ±127, and then a byte for each number.
func encodeQ8(into []byte, from []float32) {
	numbers, size := Q8.Block()
	for block := range slices.Chunk(from, numbers) {
		scale := max(slices.Max(block), -slices.Min(block)) / 127
		binary.LittleEndian.PutUint16(into, uint16(float16.FromFloat32(scale)))
		inverse := float32(0)
		if scale > 1e-30 { // A smaller one is zero in float16, and its inverse may overflow.
			inverse = 1 / scale
		}
		for i, x := range block {
			into[2+i] = byte(int8(math.Round(float64(x * inverse))))
		}
		into = into[size:]
	}
}

var float16Table = sync.OnceValue(func() *[1 << 16]float32 {
	var table [1 << 16]float32
	for bits := range table {
		table[bits] = float16.Float16(bits).Float32()
	}
	return &table
})

// Finite reports whether no float has every bit of its exponent set. Blocks are taken on trust.
func (t Type) Finite(bytes []byte) bool {
	exponents := map[Type]uint64{F32: 0x7f800000_7f800000, F16: 0x7c00_7c00_7c00_7c00, BF16: 0x7f80_7f80_7f80_7f80}[t]
	// Adding 1 to a full exponent carries into the place of the sign.
	ones := exponents &^ (exponents << 1)
	signs := exponents << 1 &^ exponents
	var carried uint64
	var rest [4]uint64
	copy(memory.Recast[byte](rest[:]), bytes[len(bytes)/32*32:])
	for _, words := range [][][4]uint64{memory.Recast[[4]uint64](bytes), {rest}} {
		for i := range words {
			w := &words[i]
			carried |= (w[0]&exponents + ones) | (w[1]&exponents + ones) |
				(w[2]&exponents + ones) | (w[3]&exponents + ones)
		}
	}
	return carried&signs == 0
}
