package engine

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/yat/nn"
)

// A mark is a hash of some tokens and edits. It finds the work that rows have in common.
type mark uint64

func markOfTokens(tokens []int32) mark { return mark(xxhash.Sum64(memory.Recast[byte](tokens))) }

func (m mark) with(numbers ...uint64) mark {
	bytes := binary.LittleEndian.AppendUint64(make([]byte, 0, 128), uint64(m))
	return mark(xxhash.Sum64(append(bytes, memory.Recast[byte](numbers)...)))
}

func (m mark) withEdit(e nn.Edit) mark {
	m = m.with(uint64(e.Site.Layer), xxhash.Sum64String(string(e.Site.Kind)), uint64(e.Position),
		hashOf(e.Scale), hashOf(e.Shift), hashOf(e.Remove), hashOf(e.Only))
	switch {
	case e.CopiesRow():
		return m.with(uint64(e.Copy.Row), uint64(e.Copy.Offset))
	case e.Copy != nil: // Comparing its vectors would fetch them, so it is like no other edit.
		return m.with(uniqueNumbers.Add(1))
	}
	return m
}

var uniqueNumbers atomic.Uint64

func hashOf[T float32 | int](values []T) uint64 {
	if values == nil {
		return 0
	}
	return xxhash.Sum64(memory.Recast[byte](values))
}

// marksOf gives each of a row's first tokens a mark of all that its activations depend on, other than the tokens
// before it.
func marksOf(row nn.Row, length int) []mark {
	marks := make([]mark, length)
	var everywhere mark
	for _, e := range row.Edits {
		switch {
		case e.Position == nn.Everywhere:
			everywhere = everywhere.withEdit(e)
		case e.Position < length: // The order of edits matters, so this counts those that came before it.
			marks[e.Position] = marks[e.Position].withEdit(e).with(uint64(everywhere))
		}
	}
	for t := range marks {
		marks[t] = marks[t].with(uint64(everywhere), uint64(row.Tokens[t]))
	}
	return marks
}

// commonLength is how many items two lists begin with alike.
func commonLength[T comparable](a, b []T) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}
