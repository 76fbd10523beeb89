package tokenizers

import (
	"container/heap"
	"context"
	"fmt"
	"unicode/utf8"

	"github.com/yatbox/yatbox/data/textfile"
)

// LearnBPE learns a vocabulary of size tokens from text: the 256 bytes, so that any text can be encoded,
// and then, again and again, the pair of tokens that is most often adjacent inside GPT-2's words. Ties
// go to the lower ids. It has no special tokens. The cost is about linear in the text.
func LearnBPE(ctx context.Context, text string, size int) (*BPE, error) {
	if size < 256 {
		return nil, fmt.Errorf("a vocabulary of %d tokens can't hold the 256 bytes; ask for 256 or more", size)
	}
	if len(text) > textfile.MaxBytes {
		return nil, textfile.ErrTooLarge
	}
	if !utf8.ValidString(text) {
		return nil, textfile.ErrNotUTF8
	}
	learner, err := newLearner(ctx, text)
	if err != nil {
		return nil, err
	}
	var (
		tokens []string
		merges []merge
	)
	for _, r := range byteSpelling {
		tokens = append(tokens, string(r))
	}
	for len(tokens) < size {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		best := learner.commonest()
		if best == noPair {
			return nil, fmt.Errorf("the text can fill a vocabulary of only %d tokens, not %d; "+
				"ask for at most that, or give more text", len(tokens), size)
		}
		learner.merge(best, int32(len(tokens)))
		left, right := best.tokens()
		merges = append(merges, merge{tokens[left], tokens[right]})
		tokens = append(tokens, tokens[left]+tokens[right])
	}
	return newBPE(gpt2Spec(tokens, merges), Special{})
}

// A learner holds each distinct word once, and knows where each pair is, so a merge visits only its own places.
type learner struct {
	symbols symbols
	weights []int32 // how often each symbol's word occurs
	pairs   map[pair]*pairUses
	fresh   []pair // not yet in the queue
	queue   pairQueue
}

type pairUses struct {
	count  int
	places []int32 // ascending; a later merge may have taken some
}

func newLearner(ctx context.Context, text string) (*learner, error) {
	var words []string // in the order of their first use
	counts := map[string]int32{}
	for n := 0; text != ""; n++ {
		if n%(1<<16) == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		word := text[:gpt2Word(text)]
		text = text[len(word):]
		counts[word]++
		if len(counts) > len(words) {
			words = append(words, word)
		}
	}
	l := &learner{pairs: map[pair]*pairUses{}}
	for _, word := range words {
		count := counts[word]
		for j := range len(word) {
			l.symbols.add(int32(word[j]), j > 0)
			l.weights = append(l.weights, count)
		}
	}
	for at := range l.symbols {
		l.count(int32(at))
	}
	return l, nil
}

// count notes the pair that starts at a position, and discount takes it back.
func (l *learner) count(at int32) {
	p := l.symbols.pairAt(at)
	if p == noPair {
		return
	}
	uses := l.pairs[p]
	if uses == nil {
		uses = &pairUses{}
		l.pairs[p] = uses
		l.fresh = append(l.fresh, p)
	}
	uses.count += int(l.weights[at])
	uses.places = append(uses.places, at)
}

func (l *learner) discount(at int32) {
	if p := l.symbols.pairAt(at); p != noPair {
		l.pairs[p].count -= int(l.weights[at])
	}
}

// merge replaces every use of a pair with a new token, and counts the pairs that this makes and breaks.
func (l *learner) merge(p pair, id int32) {
	for _, at := range l.pairs[p].places {
		if l.symbols.pairAt(at) != p {
			continue
		}
		before := l.symbols[at].previous
		l.discount(before)
		l.discount(l.symbols[at].next)
		l.symbols.join(at, id)
		l.count(before)
		l.count(at)
	}
	delete(l.pairs, p)
}

// commonest takes the most frequent pair off the queue, or returns noPair if none occurs twice. A pair's
// count only falls once it is queued, so an entry that is out of date is put right when it comes to the top.
func (l *learner) commonest() pair {
	enqueue := func(p pair) {
		if count := l.pairs[p].count; count >= 2 {
			heap.Push(&l.queue, countedPair{p, count})
		}
	}
	for _, p := range l.fresh {
		enqueue(p)
	}
	l.fresh = l.fresh[:0]
	for len(l.queue) > 0 {
		top := heap.Pop(&l.queue).(countedPair)
		if top.count == l.pairs[top.pair].count {
			return top.pair
		}
		enqueue(top.pair)
	}
	return noPair
}

type countedPair struct {
	pair  pair
	count int
}

type pairQueue []countedPair

func (q pairQueue) Len() int      { return len(q) }
func (q pairQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q pairQueue) Less(i, j int) bool {
	return q[i].count > q[j].count || q[i].count == q[j].count && q[i].pair < q[j].pair
}
func (q *pairQueue) Push(x any) { *q = append(*q, x.(countedPair)) }
func (q *pairQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
