package tokenizers

import (
	"container/heap"
	"fmt"
	"unicode/utf8"
)

// none stands for no token, and for no position.
const none = -1

// A pair is two adjacent tokens, packed into one integer so that a map hashes it quickly.
type pair uint64

func pairOf(left, right int32) pair        { return pair(uint32(left))<<32 | pair(uint32(right)) }
func (p pair) tokens() (left, right int32) { return int32(p >> 32), int32(p) }

// A mergeTable says how a word becomes tokens.
type mergeTable struct {
	byteIDs     [256]int32 // none where the vocabulary lacks the byte
	unknown     int32
	fuseUnknown bool
	wholeWords  map[string]int32 // taken before any merge, under ignore_merges
	joins       map[pair]join

	// With byte_fallback a word starts as characters. Only one that the vocabulary lacks is spelt as bytes.
	characters  map[rune]int32
	beforeSpace map[rune]bool // the characters that some merge joins to a space after them
}

// A join is a merge: its place in the list, and the token that it makes.
type join struct{ rank, id int32 }

func newMergeTable(model bpeModel) (*mergeTable, error) {
	var missing error
	idOf := func(token string) int32 {
		id, ok := model.Vocab[token]
		if !ok && missing == nil {
			missing = fmt.Errorf("the vocabulary lacks the token %q, which the merges or unk_token name", token)
		}
		return id
	}
	t := &mergeTable{unknown: none, fuseUnknown: model.FuseUnknown, joins: make(map[pair]join, len(model.Merges))}
	if model.Unknown != "" {
		t.unknown = idOf(model.Unknown)
	}
	if model.IgnoreMerges {
		t.wholeWords = model.Vocab
	}
	for b, r := range byteSpelling {
		id, ok := model.Vocab[string(r)]
		if model.ByteFallback {
			id, ok = model.Vocab[bytePiece(byte(b))]
		}
		if !ok {
			id = none
		}
		t.byteIDs[b] = id
	}
	if model.ByteFallback {
		t.findCharacters(model)
	}
	for rank, m := range model.Merges {
		t.joins[pairOf(idOf(m[0]), idOf(m[1]))] = join{int32(rank), idOf(m[0] + m[1])}
	}
	return t, missing
}

// A merger gathers the tokens of one text.
type merger struct {
	*mergeTable
	ids     []int32
	seen    map[string][2]int // where in ids a word's tokens already are
	symbols symbols
	queue   mergeQueue
}

// maxSeenWords bounds the memory that a text of ever new words takes.
const maxSeenWords = 1 << 17

func (m *merger) addToken(id int32) { m.ids = append(m.ids, id) }

func (m *merger) addWord(word string) {
	if span, ok := m.seen[word]; ok {
		m.ids = append(m.ids, m.ids[span[0]:span[1]]...)
		return
	}
	start := len(m.ids)
	if id, ok := m.wholeWord(word); ok {
		m.addToken(id)
	} else {
		m.addMerged(word)
	}
	if m.seen == nil {
		m.seen = map[string][2]int{}
	}
	if len(m.seen) < maxSeenWords {
		m.seen[word] = [2]int{start, len(m.ids)}
	}
}

func (t *mergeTable) wholeWord(word string) (id int32, ok bool) {
	if t.wholeWords != nil && t.characters == nil {
		word = spell(word)
	}
	id, ok = t.wholeWords[word]
	return id, ok
}

// addMerged merges the best-ranked, leftmost pair until none is left. The queue
// keeps a word of n bytes, such as a long run of spaces, at n log n.
func (m *merger) addMerged(word string) {
	m.symbols = m.symbols[:0]
	m.addSymbols(word)
	offer := func(at int32) {
		if j, ok := m.joins[m.symbols.pairAt(at)]; ok {
			m.queue.push(j.rank, at)
		}
	}
	for at := range m.symbols {
		offer(int32(at))
	}
	for len(m.queue) > 0 {
		rank, at := m.queue.pop()
		// An earlier merge may have taken one of the halves.
		if j, ok := m.joins[m.symbols.pairAt(at)]; ok && j.rank == rank {
			m.symbols.join(at, j.id)
			offer(m.symbols[at].previous)
			offer(at)
		}
	}
	for _, s := range m.symbols {
		if s.id != none {
			m.addToken(s.id)
		}
	}
}

// addSymbols adds a word's bytes or characters. As in Hugging Face's library, an unknown
// token waits for the next one that is known, and comes after any fallback bytes in between.
func (m *merger) addSymbols(word string) {
	add := func(id int32) { m.symbols.add(id, len(m.symbols) > 0) }
	waiting := false // whether an unknown token is yet to be added
	for word != "" {
		id, size := m.firstSymbol(word)
		symbol := word[:size]
		word = word[size:]
		if id == none && m.characters != nil && m.fallBack(symbol, add) {
			continue
		}
		if waiting && (id != none || !m.fuseUnknown) {
			add(m.unknown)
		}
		waiting = id == none && m.unknown != none
		if id != none {
			add(id)
		}
	}
	if waiting {
		add(m.unknown)
	}
}

// firstSymbol returns the token of a word's first byte or character, which may be none, and its size in bytes.
func (t *mergeTable) firstSymbol(word string) (id int32, size int) {
	if t.characters == nil {
		return t.byteIDs[word[0]], 1
	}
	r, size := utf8.DecodeRuneInString(word)
	return t.character(r), size
}

// symbols are words as linked lists of tokens, so that a merge moves nothing.
type symbols []symbol

type symbol struct {
	id             int32 // none once merged into its left neighbour
	previous, next int32 // none at the ends of a word
}

// add appends a token, which continues the last word or starts one.
func (s *symbols) add(id int32, continues bool) {
	at := int32(len(*s))
	previous := int32(none)
	if continues {
		previous = at - 1
		(*s)[previous].next = at
	}
	*s = append(*s, symbol{id, previous, none})
}

const noPair = ^pair(0)

// pairAt returns the pair that starts at a position, or noPair.
func (s symbols) pairAt(at int32) pair {
	if at == none || s[at].next == none {
		return noPair
	}
	return pairOf(s[at].id, s[s[at].next].id)
}

// join replaces the pair that starts at a position with one token.
func (s symbols) join(at, id int32) {
	right := s[at].next
	after := s[right].next
	s[at].id = id
	s[at].next = after
	s[right] = symbol{none, none, none}
	if after != none {
		s[after].previous = at
	}
}

// A mergeQueue is a heap of a merge's rank above its position. push and pop
// avoid the allocation that heap.Push and heap.Pop make for each entry.
type mergeQueue []pair

func (q *mergeQueue) push(rank, at int32) {
	*q = append(*q, pairOf(rank, at))
	heap.Fix(q, len(*q)-1)
}

func (q *mergeQueue) pop() (rank, at int32) {
	best := (*q)[0]
	heap.Pop(q)
	return best.tokens()
}

func (q *mergeQueue) Len() int           { return len(*q) }
func (q *mergeQueue) Less(i, j int) bool { return (*q)[i] < (*q)[j] }
func (q *mergeQueue) Swap(i, j int)      { (*q)[i], (*q)[j] = (*q)[j], (*q)[i] }
func (q *mergeQueue) Push(x any)         { *q = append(*q, x.(pair)) }
func (q *mergeQueue) Pop() any {
	*q = (*q)[:len(*q)-1]
	return nil
}
