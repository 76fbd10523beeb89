package engine

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/yat/nn"
)

// A hash stands for some tokens and edits. It finds the work that rows have in common.
type hash uint64

func hashOfTokens(tokens []int32) hash { return hash(xxhash.Sum64(memory.Recast[byte](tokens))) }

func (m hash) with(numbers ...uint64) hash {
	bytes := binary.LittleEndian.AppendUint64(make([]byte, 0, 128), uint64(m))
	return hash(xxhash.Sum64(append(bytes, memory.Recast[byte](numbers)...)))
}

func (m hash) withEdit(e nn.Edit) hash {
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

// hashesOf gives each of a row's first tokens a hash of all that its activations depend on, other than the tokens
// before it.
func hashesOf(row nn.Row, length int) []hash {
	hashes := make([]hash, length)
	var everywhere hash
	for _, e := range row.Edits {
		switch {
		case e.Position == nn.Everywhere:
			everywhere = everywhere.withEdit(e)
		case e.Position < length: // The order of edits matters, so this counts those that came before it.
			hashes[e.Position] = hashes[e.Position].withEdit(e).with(uint64(everywhere))
		}
	}
	for t := range hashes {
		hashes[t] = hashes[t].with(uint64(everywhere), uint64(row.Tokens[t]))
	}
	return hashes
}

// commonLength is how many items two lists begin with alike.
func commonLength[T comparable](a, b []T) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}
