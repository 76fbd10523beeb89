package tokenizers

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An addedToken is found in the text as a whole, before the text is cut into words.
type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"` // not inside a word
	StripLeft  bool   `json:"lstrip"`      // takes the white space before it
	StripRight bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"` // looked for after the normalizer has run
	Special    bool   `json:"special"`
}

// addedTokens finds the leftmost added token in a text, and the longest there.
type addedTokens struct {
	byContent map[string]addedToken
	lengths   [256][]int // of the tokens that start with each byte, ascending
}

func (a *addedTokens) add(token addedToken) {
	if a.byContent == nil {
		a.byContent = map[string]addedToken{}
	}
	a.byContent[token.Content] = token
	lengths := &a.lengths[token.Content[0]]
	if at, found := slices.BinarySearch(*lengths, len(token.Content)); !found {
		*lengths = slices.Insert(*lengths, at, len(token.Content))
	}
}

func (a *addedTokens) prefixOf(text string) (addedToken, bool) {
	for _, length := range slices.Backward(a.lengths[text[0]]) {
		if length <= len(text) {
			if token, ok := a.byContent[text[:length]]; ok {
				return token, true
			}
		}
	}
	return addedToken{}, false
}

// split hands over, in order, the added tokens of text and the stretches between them.
func (a *addedTokens) split(text string, found func(id int32), between func(string)) {
	done := 0 // the end of what has been handed over
	for at := 0; at < len(text) && a.byContent != nil; {
		if a.lengths[text[at]] == nil {
			at++
			continue
		}
		token, ok := a.prefixOf(text[at:])
		if !ok {
			at++
			continue
		}
		start := at
		end := at + len(token.Content)
		at = end
		if token.SingleWord && touchesWord(text, start, end) {
			continue
		}
		if token.StripLeft && done < start {
			start = done + len(strings.TrimRightFunc(text[done:start], unicode.IsSpace))
		}
		if token.StripRight {
			end = len(text) - len(strings.TrimLeftFunc(text[end:], unicode.IsSpace))
		}
		if done < start {
			between(text[done:start])
		}
		found(token.ID)
		done = end
	}
	if done < len(text) {
		between(text[done:])
	}
}

func touchesWord(text string, start, end int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:start])
	after, _ := utf8.DecodeRuneInString(text[end:])
	return unicode.In(before, wordCharacters...) || unicode.In(after, wordCharacters...)
}

// wordCharacters are Unicode's \w.
var wordCharacters = []*unicode.RangeTable{
	unicode.L, unicode.Nl, unicode.Other_Alphabetic, unicode.M, unicode.Nd, unicode.Pc, unicode.Join_Control,
}
