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

// spread returns the two parts of a text. Blocks start and end with a line where one is near.
func spread(text string) (train, heldOut string) {
	chars := countCharacters(text)
	blocks := max(heldOutBlocks(chars), 1)
	period := float64(chars) / float64(blocks)
	// Cut 2i opens block i, in the middle of its period, and cut 2i+1 closes it.
	due := func(cut int) float64 { return period * (float64(cut/2) + 0.45 + 0.1*float64(cut%2)) }

	var parts [2]strings.Builder
	var from, cut int // the byte at which the open part starts, and the number of the cut that will close it
	seen := 0.0
	for at := range characterStarts(text) {
		if late := seen - due(cut); late >= period/80 || late >= 0 && at > 0 && text[at-1] == '\n' {
			parts[cut%2].WriteString(text[from:at])
			from = at
			cut++
		}
		seen++
	}
	parts[cut%2].WriteString(text[from:])
	return parts[0].String(), parts[1].String()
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

func countCharacters(text string) (count int) {
	for range characterStarts(text) {
		count++
	}
	return count
}
