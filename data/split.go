package data

import (
	"iter"
	"math"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// A Split says which tenth of a text is held out.
type Split string

const (
	// Spread holds out blocks at even intervals, so that a licence or an index at the
	// end of a book is no more of the held-out text than of the rest. Every tokenizer
	// gets the same blocks.
	Spread Split = "spread"
	// Tail holds out the last tenth of the tokens. It is the split of the post, of
	// version 1 files, and of texts too short for two blocks.
	Tail Split = "tail"
)

// heldOutBlocks lets the number of blocks and their length grow together: more
// blocks are a fairer sample, and longer ones put fewer windows across a seam.
// A text of 150,000 characters has 15 blocks of 1,000.
func heldOutBlocks(chars int) int { return int(math.Sqrt(float64(chars) / 640)) }

// A Spreader cuts a text as [Spread] says, a piece at a time. Blocks start and end with a line where one is near.
type Spreader struct {
	period       float64 // from one block to the next, in characters
	seen, cuts   int     // Cut 2i opens block i, in the middle of its period, and cut 2i+1 closes it.
	afterLineEnd bool
}

// NewSpreader starts on a text whose [CountCharacters] is known.
func NewSpreader(characters int) *Spreader {
	return &Spreader{period: float64(characters) / float64(max(heldOutBlocks(characters), 1))}
}

// Cut yields the parts of the text's next piece, and whether each is held out.
func (s *Spreader) Cut(piece string) iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		from := 0
		for at := range characterStarts(piece) {
			if late := float64(s.seen) - s.nextCut(); late >= 0 && (late >= s.period/80 || s.startsLine(piece, at)) {
				if !yield(piece[from:at], s.cuts%2 == 1) {
					return
				}
				from = at
				s.cuts++
			}
			s.seen++
		}
		s.afterLineEnd = s.startsLine(piece, len(piece))
		yield(piece[from:], s.cuts%2 == 1)
	}
}

func (s *Spreader) nextCut() float64 {
	return s.period * (float64(s.cuts/2) + 0.45 + 0.1*float64(s.cuts%2))
}

func (s *Spreader) startsLine(piece string, at int) bool {
	return at == 0 && s.afterLineEnd || at > 0 && piece[at-1] == '\n'
}

// spread returns the two parts of a text.
func spread(text string) (train, heldOut string) {
	parts := map[bool]*strings.Builder{false: {}, true: {}}
	for part, isHeldOut := range NewSpreader(CountCharacters(text)).Cut(text) {
		parts[isHeldOut].WriteString(part)
	}
	return parts[false].String(), parts[true].String()
}

// characterStarts yields the offset of each letter with its accents, so that a
// text is cut at the same places whether they are composed or not.
func characterStarts(text string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at, r := range text {
			if (r < 0x80 || norm.NFC.PropertiesString(text[at:]).BoundaryBefore()) && !yield(at) {
				return
			}
		}
	}
}

// CountCharacters counts a letter with its accents as one.
func CountCharacters(text string) (count int) {
	for range characterStarts(text) {
		count++
	}
	return count
}
