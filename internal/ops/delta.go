package ops

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
)

// A DeltaRule is the gated delta rule, with all but its values. Each head has a matrix S [K, E]. A token decays the
// matrix, moves what it holds for the token's key towards the token's value, and reads it with the query:
//
//	S ← exp(logDecay)·S
//	S ← S + strength·key ⊗ (value − key·S)
//	output = query·S
type DeltaRule struct {
	Queries, Keys        *Node // [B, T, G, K]; each serves H/G heads in a row
	LogDecays, Strengths *Node // [B, T, H]
}

// deltaChunk is how many tokens are solved for at once. Only the matrices pass from one chunk to the next.
const deltaChunk = 64

// Apply returns the outputs [B, T, H, E] for values of that shape, and the matrices [B, H, K, E] after the last token.
// The matrices before the first may be nil, for zeros. Both results are linear in the values and those matrices.
func (r DeltaRule) Apply(values, before *Node) (outputs, after *Node) {
	rows, length, heads := values.Shape().Dim(0), values.Shape().Dim(1), values.Shape().Dim(2)
	queries, keys := inChunks(r.Queries, heads), inChunks(r.Keys, heads)
	logDecays, strengths := inChunks(InsertAxes(r.LogDecays, -1), heads), inChunks(InsertAxes(r.Strengths, -1), heads)
	values = inChunks(values, heads)

	// A token's write depends on the chunk's earlier writes, which makes a triangular system.
	sinceStart, between := decays(logDecays)
	overlaps := Mul(Mul(timesFlipped(keys, keys), between), strengths)
	solver := Mul(unitLowerInverse(overlaps), flip(strengths))
	reads := Mul(timesFlipped(queries, keys), between)
	keysAtEnd := Mul(keys, flip(SliceAxis(between, 2, AxisElem(-1))))

	state := before
	if state != nil {
		state = Reshape(state, 1, rows*heads, keys.Shape().Dim(3), -1)
	}
	parts := make([]*Node, values.Shape().Dim(0))
	for i := range parts {
		own := func(x *Node) *Node { return SliceAxis(x, 0, AxisElem(i)) }
		missing := own(values)
		if state != nil {
			missing = Sub(missing, Mul(times(own(keys), state), own(sinceStart)))
			parts[i] = Mul(times(own(queries), state), own(sinceStart))
			state = Mul(state, SliceAxis(own(sinceStart), 2, AxisElem(-1)))
		}
		writes := times(own(solver), missing)
		parts[i] = Sum(parts[i], times(own(reads), writes))
		state = Sum(state, times(flip(own(keysAtEnd)), writes))
	}
	width := values.Shape().Dim(3)
	outputs = swapped(Reshape(Concatenate(parts, 2), rows, heads, -1, width))
	return SliceAxis(outputs, 1, AxisRange(0, length)), Reshape(state, rows, heads, -1, width)
}

// Pattern returns the weight that each token's output gives to each token's value, [B, T, H, T].
func (r DeltaRule) Pattern() *Node {
	size := r.Strengths.Shape().Dimensions
	identity := Reshape(DiagonalWithValue(ScalarOne(r.Keys.Graph(), r.Keys.DType()), size[1]), 1, size[1], 1, size[1])
	pattern, _ := r.Apply(BroadcastToDims(identity, size[0], size[1], size[2], size[1]), nil)
	return pattern
}

// Until returns the rule in which the tokens of each row from an int32 index [B, 1] on leave the matrices alone.
func (r DeltaRule) Until(ends *Node) DeltaRule {
	indices := Iota(ends.Graph(), shapes.Make(dtypes.Int32, 1, r.Strengths.Shape().Dim(1)), 1)
	counted := InsertAxes(ConvertDType(LessThan(indices, ends), r.Strengths.DType()), -1)
	r.LogDecays = Mul(r.LogDecays, counted)
	r.Strengths = Mul(r.Strengths, counted)
	return r
}

// inChunks lays x [B, T, G, W] out as [chunks, B·H, C, W]. Zeros fill the last chunk, and they change no matrix.
func inChunks(x *Node, heads int) *Node {
	rows, length, groups, width := x.Shape().Dim(0), x.Shape().Dim(1), x.Shape().Dim(2), x.Shape().Dim(3)
	size := min(length, deltaChunk)
	count := (length + size - 1) / size
	if count*size > length {
		x = Concatenate([]*Node{x, Zeros(x.Graph(), shapes.Make(x.DType(), rows, count*size-length, groups, width))}, 1)
	}
	x = Reshape(swapped(x), rows*groups, 1, -1)
	x = BroadcastToDims(x, rows*groups, heads/groups, count*size*width)
	return Reshape(swapped(Reshape(x, 1, rows*heads, count, -1)), count, rows*heads, size, width)
}

// decays takes logarithms [N, H, C, 1]. It returns how much of the matrices at a chunk's start is left at each token,
// in that shape, and how much of each token's write is left at each token, [N, H, C, C]. Each span is summed apart,
// since a difference of running sums would lose a slow decay after a fast one.
func decays(logDecays *Node) (sinceStart, between *Node) {
	upTo := lowerMask(logDecays, func(row, column int) bool { return column <= row })
	below := lowerMask(logDecays, func(row, column int) bool { return column < row })
	terms := Mul(flip(logDecays), upTo)
	spans := DotGeneral(terms, []int{3}, nil, Squeeze(below, 0, 1), []int{0}, nil)
	return Exp(ReduceAndKeep(terms, ReduceSum, -1)), Mul(Exp(spans), upTo)
}

// unitLowerInverse inverts I + L, where L is what lies below the diagonal of x [N, H, C, C]. It inverts blocks on the
// diagonal, and doubles their size. A power series would be shorter, but its terms grow huge when keys repeat.
func unitLowerInverse(x *Node) *Node {
	identity := lowerMask(x, func(row, column int) bool { return row == column })
	joining := func(size int) *Node { // This has what lies between the two halves of each block of twice the size.
		return Mul(x, lowerMask(x, func(row, column int) bool { return row/size%2 == 1 && column/size == row/size-1 }))
	}
	inverse := Sub(identity, joining(1))
	for size := 2; size < x.Shape().Dim(2); size *= 2 {
		inverse = Sub(inverse, times(times(inverse, joining(size)), inverse))
	}
	return inverse
}

// lowerMask is [1, 1, C, C] for x [N, H, C, ...]. It is 1 at the chosen places on or below the diagonal, and else 0.
func lowerMask(x *Node, chosen func(row, column int) bool) *Node {
	size := x.Shape().Dim(2)
	mask := make([]float32, size*size)
	for row := range size {
		for column := range row + 1 {
			if chosen(row, column) {
				mask[row*size+column] = 1
			}
		}
	}
	return Reshape(Const(x.Graph(), mask), 1, 1, size, size)
}

// CausalConvolution is, for each channel, a weighted sum over a token and the few before it. The input is
// [B, taps−1+T, C], with the tokens before the first. The last of the weights [taps, C] is for a token's own entry.
func CausalConvolution(input, weights *Node) (sum *Node) {
	taps := weights.Shape().Dim(0)
	length := input.Shape().Dim(1) - taps + 1
	for tap := range taps {
		weight := InsertAxes(SliceAxis(weights, 0, AxisElem(tap)), 0)
		sum = Sum(sum, Mul(SliceAxis(input, 1, AxisRange(tap, tap+length)), weight))
	}
	return sum
}
