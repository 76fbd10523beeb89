package nn

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/vec"
)

// A Buffer holds numbers, perhaps on a device. Values then brings them to the host, once.
type Buffer interface {
	Values() []float32
	Size() int
}

// A Piece is some rows of a buffer, whose rows are as wide as those of the tensor that the piece is part of.
type Piece struct {
	Buffer     Buffer
	From, Rows int
}

// joined is the form of a [Tensor] that is pieces one under another. Slicing and stacking such tensors reads nothing.
type joined struct {
	pieces []Piece
	once   sync.Once
	read   atomic.Bool
	values []float32
}

// FromPieces returns the tensor that is some pieces, one under another.
func FromPieces(pieces []Piece, shape ...int) *Tensor {
	return &Tensor{shape: slices.Clone(shape), joined: &joined{pieces: pieces}}
}

// Stacked returns some tensors, of which there is at least one, one under another. What is on a device stays there.
func Stacked(tensors ...*Tensor) *Tensor {
	var pieces []Piece
	shape := slices.Clone(tensors[0].shape)
	shape[0] = 0
	for _, t := range tensors {
		shape[0] += t.Rows()
		for _, piece := range t.Layout() {
			if last := len(pieces) - 1; last >= 0 && pieces[last].continuesIn(piece) {
				pieces[last].Rows += piece.Rows
			} else {
				pieces = append(pieces, piece)
			}
		}
	}
	return FromPieces(pieces, shape...)
}

// Padded returns a tensor with more rows after its own, up to a count, so that few shapes are compiled. The added rows
// are finite and mean nothing. A recording has such rows on the device already, so padding it usually copies nothing.
func Padded(t *Tensor, rows int) *Tensor {
	pieces := t.Layout()
	if only := pieces[0]; len(pieces) == 1 && (only.From+rows)*t.rowSize() <= only.Buffer.Size() {
		only.Rows = rows
		return FromPieces([]Piece{only}, append([]int{rows}, t.shape[1:]...)...)
	}
	return Stacked(append([]*Tensor{t}, slices.Repeat([]*Tensor{t.Slice(0, 1)}, rows-t.Rows())...)...)
}

// Split is [Tensor.Slice] for consecutive ranges of rows, of the given lengths.
func (t *Tensor) Split(lengths []int) []*Tensor {
	parts := make([]*Tensor, len(lengths))
	if t.OnHost() {
		from := 0
		for i, length := range lengths {
			parts[i] = t.Slice(from, from+length)
			from += length
		}
		return parts
	}
	pieces, from := t.joined.pieces, 0
	for i, length := range lengths {
		for len(pieces) > 0 && from >= pieces[0].Rows {
			from -= pieces[0].Rows
			pieces = pieces[1:]
		}
		parts[i] = FromPieces(sliceOf(pieces, from, from+length), append([]int{length}, t.shape[1:]...)...)
		from += length
	}
	return parts
}

func (p Piece) continuesIn(next Piece) bool {
	return p.Buffer == next.Buffer && p.From+p.Rows == next.From
}

// Layout says where the tensor's rows are. A tensor on the host is its own buffer.
func (t *Tensor) Layout() []Piece {
	if t.OnHost() {
		return []Piece{{Buffer: t, Rows: t.Size() / max(t.rowSize(), 1)}}
	}
	return t.joined.pieces
}

// OnHost reports whether the tensor has been read, or never needed to be.
func (t *Tensor) OnHost() bool { return t.joined == nil || t.joined.read.Load() }

func (t *Tensor) rowSize() int { return vec.Size(t.shape[min(1, len(t.shape)):]) }

func (j *joined) fetch(rowSize, size int) []float32 {
	j.once.Do(func() {
		rowsOf := func(p Piece) []float32 { return slices.Clip(p.Buffer.Values()[p.From*rowSize:][:p.Rows*rowSize]) }
		if len(j.pieces) == 1 {
			j.values = rowsOf(j.pieces[0])
		} else {
			j.values = memory.Make[float32](size)[:0]
			for _, piece := range j.pieces {
				j.values = append(j.values, rowsOf(piece)...)
			}
		}
		j.read.Store(true)
	})
	return j.values
}

// sliceOf returns the pieces that hold a range of the rows of some others.
func sliceOf(all []Piece, from, to int) (pieces []Piece) {
	for _, piece := range all {
		if to <= 0 {
			break
		}
		first, end := max(from, 0), min(to, piece.Rows)
		if first < end {
			pieces = append(pieces, Piece{piece.Buffer, piece.From + first, end - first})
		}
		from -= piece.Rows
		to -= piece.Rows
	}
	return pieces
}
