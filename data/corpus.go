package data

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"strings"

	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/memory"
)

// A Corpus is a tokenized text, of which nine tenths train and one validates.
type Corpus struct {
	Tokenizer         Tokenizer
	Train, Validation []int32
	Source            Source

	text string
}

// A Source identifies a corpus, and is what a model file records of it.
type Source struct {
	// Name is for messages, such as the path that the text was read from. It may be empty.
	Name   string `json:"name,omitempty"`
	SHA256 string `json:"sha256"` // of the text
	Split  Split  `json:"split"`
}

// Holds reports whether the corpus is this text.
func (s Source) Holds(text string) bool { return s.SHA256 == digestOf(text) }

func digestOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// IsShakespeare reports whether the text is tinyshakespeare.
func (s Source) IsShakespeare() bool { return s.SHA256 == tinyShakespeare.sha256 }

// NewCorpus tokenizes text and holds a tenth of it out, as [Spread] says.
// tinyshakespeare has the post's split, [Tail]. Pass [CharsOf] the text for a new
// model, and the model's own tokenizer for an existing one.
func NewCorpus(text string, tokenizer Tokenizer) (*Corpus, error) {
	return newCorpus(text, tokenizer, sourceOf(text))
}

// LearnCorpus is [NewCorpus] with a vocabulary of size tokens from [tokenizers.LearnBPE], which is learned only
// from the training text.
func LearnCorpus(ctx context.Context, text string, size int) (*Corpus, error) {
	source := sourceOf(text)
	var train string
	if source.Split == Spread {
		train, _ = spread(text)
	} else {
		train = strings.ToValidUTF8(text[:int64(len(text))*9/10], "")
	}
	tokenizer, err := tokenizers.LearnBPE(ctx, train, size)
	if err != nil {
		return nil, err
	}
	return newCorpus(text, tokenizer, source)
}

func sourceOf(text string) Source { return SourceOf(digestOf(text), CountCharacters(text)) }

// SourceOf returns the source of a text, given its SHA-256 and its [CountCharacters].
func SourceOf(digest string, characters int) Source {
	source := Source{SHA256: digest, Split: Spread}
	if source.IsShakespeare() || heldOutBlocks(characters) < 2 {
		source.Split = Tail
	}
	return source
}

// WithSplit returns the corpus split another way. One that [NewCorpus] did not make stays as it is.
func (c *Corpus) WithSplit(split Split) (*Corpus, error) {
	if c.text == "" || c.Source.Split == split {
		return c, nil
	}
	return newCorpus(c.text, c.Tokenizer, Source{c.Source.Name, c.Source.SHA256, split})
}

func newCorpus(text string, tokenizer Tokenizer, source Source) (_ *Corpus, err error) {
	c := &Corpus{Tokenizer: tokenizer, Source: source, text: text}
	switch source.Split {
	case Tail:
		var ids []int32
		ids, err = tokenizer.Encode(text)
		cut := int(int64(len(ids)) * 9 / 10)
		c.Train = ids[:cut:cut]
		c.Validation = ids[cut:]
	case Spread:
		train, heldOut := spread(text)
		c.Train, err = tokenizer.Encode(train)
		if err == nil {
			c.Validation, err = tokenizer.Encode(heldOut)
		}
		if err != nil {
			_, whole := tokenizer.Encode(text) // Its error has a position in the text that the user knows.
			err = cmp.Or(whole, err)
		}
	default:
		err = fmt.Errorf("unknown split %q; use %s or %s", source.Split, Spread, Tail)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Fingerprint is a SHA-256 of the training tokens.
func (c *Corpus) Fingerprint() string {
	return fmt.Sprintf("%x", sha256.Sum256(memory.Recast[byte](c.Train)))
}

// BitsPerByte converts a mean loss in nats per token on [Corpus.ValidationWindows]
// of a length to a measure that does not depend on the tokenizer.
func (c *Corpus) BitsPerByte(loss float64, length int) float64 {
	targets := c.Validation[1 : 1+(len(c.Validation)-1)/length*length]
	return loss / math.Ln2 * float64(len(targets)) / float64(len(c.Tokenizer.Decode(targets...)))
}

// ValidationWindows returns [Windows] of the validation split, or an error if
// it is too short for one.
func (c *Corpus) ValidationWindows(length int) ([][]int32, error) {
	if min(len(c.Train), len(c.Validation)) <= length {
		tokens := len(c.Train) + len(c.Validation)
		return nil, fmt.Errorf("the corpus is too short: it has %d tokens, and one validation window needs about %d "+
			"in all; use a longer text", tokens, max(10*length, tokens)+1)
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

// Batch draws rows training windows of length+1 tokens, at the [WindowStarts].
// The training split must be longer than length.
func (c *Corpus) Batch(seed uint64, step, rows, length int) [][]int32 {
	batch := make([][]int32, rows)
	for row, start := range WindowStarts(len(c.Train), seed, step, rows, length) {
		batch[row] = c.Train[start : start+length+1]
	}
	return batch
}

// Draw is [Corpus.Batch] as training calls it. In memory it can't fail.
func (c *Corpus) Draw(seed uint64, step, rows, length int) ([][]int32, error) {
	return c.Batch(seed, step, rows, length), nil
}

// Sample returns the part of the corpus that is in memory, which is all of it.
func (c *Corpus) Sample() *Corpus { return c }

// TrainingTokens counts the tokens that are not held out.
func (c *Corpus) TrainingTokens() int { return len(c.Train) }

// WindowStarts says where a step's windows start, among so many tokens. The result depends on its arguments alone, so
// a resumed run sees the batches it would have seen.
//
// Windows are drawn without replacement: each pass over the text cuts it at a
// fresh offset and visits the cuts in a fresh order.
func WindowStarts(tokens int, seed uint64, step, rows, length int) []int {
	perPass := max(tokens/length-1, 1)
	starts := make([]int, rows)
	for row := range starts {
		drawn := step*rows + row
		pass := rand.New(rand.NewPCG(seed, uint64(drawn/perPass)))
		offset := pass.IntN(tokens - perPass*length)
		starts[row] = offset + shuffled(pass, drawn%perPass, perPass)*length
	}
	return starts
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
