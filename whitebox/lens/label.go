package lens

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Unclear is the label of a slot with no words for either half.
const Unclear = "unclear"

// Words are tokens for a reader: those that differ only in case or a leading space are one.
type Words []string

// With returns the words and a token, unless they have it or it is only a part of a character.
func (w Words) With(token string) Words {
	word := strings.TrimPrefix(token, " ")
	if strings.TrimSpace(word) == "" {
		word = token
	}
	if word == "" || !utf8.ValidString(word) || w.Has(word) {
		return w
	}
	return append(w, word)
}

// Has reports whether a word is among them, in any case.
func (w Words) Has(word string) bool {
	return slices.ContainsFunc(w, func(other string) bool { return strings.EqualFold(word, other) })
}

// First returns at most so many of the words.
func (w Words) First(count int) Words { return slices.Clip(w[:min(count, len(w))]) }

// String quotes what is not made of letters and digits.
func (w Words) String() string {
	shown := slices.Clone(w)
	for i, word := range w {
		if strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
			shown[i] = strconv.Quote(word)
		}
	}
	return strings.Join(shown, ", ")
}

// Label joins what a slot fires on and what it writes, as in "France → Paris, French".
// A question mark stands for a half that is not clear.
func Label(fires, writes Words) string {
	if len(fires)+len(writes) == 0 {
		return Unclear
	}
	return cmp.Or(fires.String(), "?") + " → " + cmp.Or(writes.String(), "?")
}
