package data

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
)

// A Corpus is a tokenized text: the first 90% trains and the rest validates.
type Corpus struct {
	Tokenizer         Tokenizer
	Train, Validation []int32
}

// NewCorpus tokenizes and splits text. Pass [CharsOf] the text for a new
// model, and the model's own tokenizer for an existing one.
func NewCorpus(text string, tokenizer Tokenizer) (*Corpus, error) {
	ids, err := tokenizer.Encode(text)
	if err != nil {
		return nil, err
	}
	cut := int(int64(len(ids)) * 9 / 10)
	return &Corpus{tokenizer, ids[:cut:cut], ids[cut:]}, nil
}

// ValidationWindows returns [Windows] of the validation split, or an error if
// it is too short for one.
func (c *Corpus) ValidationWindows(length int) ([][]int32, error) {
	if len(c.Validation) <= length {
		return nil, fmt.Errorf("the corpus is too short: it has %d tokens, and one validation window needs %d in all; use a longer text",
			len(c.Train)+len(c.Validation), 10*length+1)
	}
	return Windows(c.Validation, length), nil
}

// Windows cuts ids into as many non-overlapping windows of length as fit. Each
// carries one more token, the target of its last position. They share ids' memory.
func Windows(ids []int32, length int) [][]int32 {
	var windows [][]int32
	for start := 0; start+length < len(ids); start += length {
		windows = append(windows, ids[start:start+length+1])
	}
	return windows
}

// Batch draws rows training windows of length+1 tokens. The result depends on
// its arguments alone, so a resumed run sees the batches it would have seen.
// The training split must be longer than length.
//
// Windows are drawn without replacement: each pass over the text cuts it at a
// fresh offset and visits the cuts in a fresh order.
func (c *Corpus) Batch(seed uint64, step, rows, length int) [][]int32 {
	perPass := max(len(c.Train)/length-1, 1)
	batch := make([][]int32, rows)
	for row := range batch {
		drawn := step*rows + row
		pass := rand.New(rand.NewPCG(seed, uint64(drawn/perPass)))
		offset := pass.IntN(len(c.Train) - perPass*length)
		start := offset + shuffled(pass, drawn%perPass, perPass)*length
		batch[row] = c.Train[start : start+length+1]
	}
	return batch
}

// shuffled returns entry i of a random permutation of n without building it:
// it scrambles within the next power of two until the result falls below n.
func shuffled(rng *rand.Rand, i, n int) int {
	width := bits.Len(uint(n))
	keys := [...]uint64{rng.Uint64(), rng.Uint64(), rng.Uint64(), rng.Uint64()}
	for x := uint64(i); ; {
		for _, key := range keys {
			x = (x*(key|1) + key>>32) & (1<<width - 1)
			x ^= x >> (width/2 + 1)
		}
		if x < uint64(n) {
			return int(x)
		}
	}
}
