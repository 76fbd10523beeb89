package data

import (
	"cmp"
	"container/heap"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// EndOfText is GPT-2's only special token, which also starts a text.
const EndOfText = "<|endoftext|>"

// BPE is GPT-2's byte-level byte-pair encoding.
type BPE struct {
	tokens, merges []string // as spelt in vocab.json and merges.txt
	byteIDs        [256]int32
	joins          map[[2]int32]join
	endOfText      int32
}

type join struct{ rank, id int32 }

// words is the pattern that keeps merges from crossing words. Go's regexp has no lookahead.
var words = regexp2.MustCompile(`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`)

// The vocabulary spells each byte as a printable character.
var byteSpelling, spelledByte = func() (spelling [256]rune, inverse map[rune]byte) {
	inverse = map[rune]byte{}
	spare := rune(256)
	for b := range rune(256) {
		spelling[b] = b
		if b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			spelling[b] = spare
			spare++
		}
		inverse[spelling[b]] = byte(b)
	}
	return spelling, inverse
}()

// NewBPE builds a tokenizer from its tokens in the order of their ids, and its
// merges, such as "Ġ t", from the first to the last.
func NewBPE(tokens, merges []string) (*BPE, error) {
	ids := make(map[string]int32, len(tokens))
	for id, token := range tokens {
		if token == "" || strings.ContainsFunc(token, func(r rune) bool { _, ok := spelledByte[r]; return !ok }) {
			return nil, fmt.Errorf("token %d, %q, is not spelt in byte-level characters", id, token)
		}
		ids[token] = int32(id)
	}
	var missing error
	idOf := func(token string) int32 {
		id, ok := ids[token]
		if !ok && missing == nil {
			missing = fmt.Errorf("the vocabulary lacks the token %q", token)
		}
		return id
	}
	bpe := &BPE{tokens: slices.Clone(tokens), merges: slices.Clone(merges), joins: make(map[[2]int32]join, len(merges))}
	bpe.endOfText = idOf(EndOfText)
	for b, r := range byteSpelling {
		bpe.byteIDs[b] = idOf(string(r))
	}
	for rank, merge := range merges {
		left, right, _ := strings.Cut(merge, " ")
		bpe.joins[[2]int32{idOf(left), idOf(right)}] = join{int32(rank), idOf(left + right)}
	}
	if missing != nil {
		return nil, missing
	}
	return bpe, nil
}

// Tables returns copies of the arguments of [NewBPE].
func (b *BPE) Tables() (tokens, merges []string) {
	return slices.Clone(b.tokens), slices.Clone(b.merges)
}

// Size is the number of tokens.
func (b *BPE) Size() int { return len(b.tokens) }

// StartToken is the id of [EndOfText].
func (b *BPE) StartToken() int32 { return b.endOfText }

// Encode returns the ids of text. [EndOfText] in it becomes that one token.
func (b *BPE) Encode(text string) ([]int32, error) {
	if !utf8.ValidString(text) {
		return nil, errNotUTF8
	}
	var ids []int32
	for i, document := range strings.Split(text, EndOfText) {
		if i > 0 {
			ids = append(ids, b.endOfText)
		}
		word, err := words.FindStringMatch(document)
		for ; word != nil; word, err = words.FindNextMatch(word) {
			ids = b.appendWord(ids, word.String())
		}
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// appendWord merges the best-ranked, leftmost pair until none is left. The
// heap keeps a word of n bytes, such as a long run of spaces, at n log n.
func (b *BPE) appendWord(ids []int32, word string) []int32 {
	type piece struct {
		id             int32 // -1 once merged into its left neighbour
		previous, next int
	}
	pieces := make([]piece, len(word))
	for i := range pieces {
		pieces[i] = piece{b.byteIDs[word[i]], i - 1, i + 1}
	}
	joinAt := func(i int) (join, bool) {
		if i < 0 || pieces[i].next == len(pieces) {
			return join{}, false
		}
		j, ok := b.joins[[2]int32{pieces[i].id, pieces[pieces[i].next].id}]
		return j, ok
	}
	var queue candidates
	offer := func(i int) {
		if j, ok := joinAt(i); ok {
			heap.Push(&queue, candidate{j.rank, i})
		}
	}
	for i := range pieces {
		offer(i)
	}
	for len(queue) > 0 {
		best := heap.Pop(&queue).(candidate)
		j, ok := joinAt(best.at)
		if !ok || j.rank != best.rank {
			continue // An earlier merge took one of its halves.
		}
		left := &pieces[best.at]
		right := &pieces[left.next]
		left.id, left.next, right.id = j.id, right.next, -1
		if left.next < len(pieces) {
			pieces[left.next].previous = best.at
		}
		offer(left.previous)
		offer(best.at)
	}
	for i := 0; i < len(pieces); i = pieces[i].next {
		ids = append(ids, pieces[i].id)
	}
	return ids
}

// Decode joins the tokens' bytes. A token may hold part of a character, so the
// text of a single token need not be valid UTF-8.
func (b *BPE) Decode(ids ...int32) string {
	var text strings.Builder
	for _, id := range ids {
		for _, r := range b.tokens[id] {
			text.WriteByte(spelledByte[r])
		}
	}
	return text.String()
}

type candidate struct {
	rank int32
	at   int
}

type candidates []candidate

func (c candidates) Len() int      { return len(c) }
func (c candidates) Swap(i, j int) { c[i], c[j] = c[j], c[i] }
func (c candidates) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(c[i].rank, c[j].rank), cmp.Compare(c[i].at, c[j].at)) < 0
}
func (c *candidates) Push(x any) { *c = append(*c, x.(candidate)) }
func (c *candidates) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}
