package show

import (
	"iter"
	"strings"
	"unicode/utf8"
)

// A Character is a code point of a text, with the first and the last of the pieces that spell it.
type Character struct {
	Text        string
	First, Last int
}

// Characters yields the characters that some pieces of text spell together. A token is often only a part of a
// character outside the Latin script, so an excerpt may start or end within one. Such stray bytes are left out.
func Characters(pieces []string) iter.Seq[Character] {
	return func(yield func(Character) bool) {
		var owners []int // of each byte
		for i, piece := range pieces {
			for range len(piece) {
				owners = append(owners, i)
			}
		}
		text := strings.Join(pieces, "")
		for at := 0; at < len(text); {
			r, size := utf8.DecodeRuneInString(text[at:])
			stray := r == utf8.RuneError && size == 1
			if !stray && !yield(Character{text[at : at+size], owners[at], owners[at+size-1]}) {
				return
			}
			at += size
		}
	}
}
