package nn

import (
	"cmp"
	"math"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/ops"
)

// View says what attention looks from and at. The zero value is plain causal
// attention over rows that start at position 0.
type View struct {
	// Positions is the int32 position of each token of the stream, [B, T].
	Positions *Node
	// Last, if set, is an int32 index into each row, [B, 1]. Only that token asks,
	// so from the pattern on T is 1.
	Last *Node
	// Recall, if set, takes the stream's own keys and values and returns all that
	// can be attended to.
	Recall func(own ops.KV) []ops.KV
	// ShowPattern has the [Pattern] visited, which takes a slower form of attention.
	ShowPattern bool
	// ForwardOnly says that no gradient will be taken, which allows a faster form.
	ForwardOnly bool
}

// attend returns each head's mixture of values, [B, T, H, E].
func (f *Forward) attend(q, k, v *Node, window int) *Node {
	positions := f.Positions
	if positions == nil {
		positions = Iota(k.Graph(), shapes.Make(dtypes.Int32, 1, k.Shape().Dim(1)), 1)
	}
	seen := []ops.KV{ops.NewKV(k, v, positions)}
	if f.Recall != nil {
		seen = f.Recall(seen[0])
	}
	asking := ops.Queries{Vectors: q, Positions: f.queried(positions), Window: window, Scale: cmp.Or(f.ScoreScale, 1/math.Sqrt(float64(f.HeadWidth())))}
	if f.ForwardOnly && !f.ShowPattern && ops.Fuses(q) {
		return ops.FusedAttention(asking, seen)
	}
	if len(seen) == 1 && !f.ShowPattern && !f.Frozen {
		return ops.Attention(asking, seen[0])
	}
	pattern := f.freeze(ops.Pattern(asking, seen)) // [B, H, T, S]
	if f.ShowPattern {
		pattern = Transpose(f.visitHeads(Pattern, Transpose(pattern, 1, 2)), 1, 2)
	}
	return ops.Mixture(pattern, seen)
}

// queried narrows h [B, T, ...] to the tokens that ask.
func (s View) queried(h *Node) *Node {
	if s.Last == nil {
		return h
	}
	return ops.PickInRows(h, s.Last)
}

func (f *Forward) byHead(qkv *Node) (q, k, v *Node) {
	part := func(from, heads int) *Node {
		part := SliceAxis(qkv, -1, AxisRange(from*f.HeadWidth(), (from+heads)*f.HeadWidth()))
		return Reshape(part, qkv.Shape().Dim(0), qkv.Shape().Dim(1), heads, f.HeadWidth())
	}
	return part(0, f.Heads), part(f.Heads, f.KVHeads()), part(f.Heads+f.KVHeads(), f.KVHeads())
}

func sideBySide(heads *Node) *Node {
	return Reshape(heads, heads.Shape().Dim(0), heads.Shape().Dim(1), -1)
}

func (f *Forward) visitHeads(kind SiteKind, heads *Node) *Node {
	flat := sideBySide(heads)
	if visited := f.Visit(kind, flat, 0); visited != flat {
		return ReshapeWithShape(visited, heads.Shape())
	}
	return heads
}
