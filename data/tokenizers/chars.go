package tokenizers

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/yatbox/yatbox/data/textfile"
	"golang.org/x/text/unicode/norm"
)

// Chars is a vocabulary whose tokens are the code points of NFC text.
type Chars struct {
	runes []rune
	ids   map[rune]int32
	ascii [utf8.RuneSelf]int32 // each id plus one, which is far quicker to look up
}

// CharsOf returns the sorted vocabulary of the characters in text.
func CharsOf(text string) *Chars {
	var runes []rune
	var seen [(unicode.MaxRune + 1) / 64]uint64
	for _, r := range norm.NFC.String(text) {
		if bit := uint64(1) << (r % 64); seen[r/64]&bit == 0 {
			seen[r/64] |= bit
			runes = append(runes, r)
		}
	}
	slices.Sort(runes)
	return indexChars(runes)
}

// With returns the sorted vocabulary of these characters and those of another alphabet.
func (c *Chars) With(alphabet string) *Chars {
	runes := append([]rune(alphabet), c.runes...)
	slices.Sort(runes)
	return indexChars(slices.Compact(runes))
}

// NewChars returns the vocabulary whose ids follow the order of alphabet.
func NewChars(alphabet string) (*Chars, error) {
	chars := indexChars([]rune(alphabet))
	if len(chars.ids) != len(chars.runes) {
		return nil, errors.New("the vocabulary lists a character twice")
	}
	return chars, nil
}

func indexChars(runes []rune) *Chars {
	c := &Chars{runes: runes, ids: make(map[rune]int32, len(runes))}
	for id, r := range runes {
		c.ids[r] = int32(id)
		if r < utf8.RuneSelf {
			c.ascii[r] = int32(id) + 1
		}
	}
	return c
}

// An UnknownCharError names a character that a vocabulary lacks.
type UnknownCharError struct {
	Char     rune
	Position int // in characters, from 0
}

func (e *UnknownCharError) Error() string {
	return fmt.Sprintf("the model has no character %q (position %d, counted from 0); "+
		"remove it, or train on text that has it", e.Char, e.Position)
}

// Encode returns the ids of text, or an [*UnknownCharError].
func (c *Chars) Encode(text string) ([]int32, error) {
	if !utf8.ValidString(text) {
		return nil, textfile.ErrNotUTF8
	}
	text = norm.NFC.String(text)
	ids := make([]int32, 0, utf8.RuneCountInString(text))
	for _, r := range text {
		if r < utf8.RuneSelf && c.ascii[r] > 0 {
			ids = append(ids, c.ascii[r]-1)
			continue
		}
		id, ok := c.ids[r]
		if !ok {
			return nil, &UnknownCharError{r, len(ids)}
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// Decode joins the characters with the given ids.
func (c *Chars) Decode(ids ...int32) string {
	var text strings.Builder
	for _, id := range ids {
		if id < 0 || int(id) >= len(c.runes) {
			text.WriteString(unusedToken(id))
		} else {
			text.WriteRune(c.runes[id])
		}
	}
	return text.String()
}

// Size is the number of characters.
func (c *Chars) Size() int { return len(c.runes) }

// Special is empty: a character model has no start or end token.
func (c *Chars) Special() Special { return Special{} }

// Alphabet lists the characters in the order of their ids.
func (c *Chars) Alphabet() string { return string(c.runes) }

// DropUnknown removes from text the characters that tokenizer can't encode.
func DropUnknown(tokenizer Tokenizer, text string) string {
	chars, ok := tokenizer.(*Chars)
	if !ok {
		return text
	}
	return strings.Map(func(r rune) rune {
		if _, known := chars.ids[r]; !known {
			return -1
		}
		return r
	}, norm.NFC.String(text))
}

// lookup returns each character of text with its id, which is -1 if it has none.
func (c *Chars) lookup(text string) (ids []int32, chars []string) {
	chars = strings.Split(norm.NFC.String(text), "")
	ids = make([]int32, len(chars))
	for i, char := range chars {
		r, _ := utf8.DecodeRuneInString(char)
		id, known := c.ids[r]
		if !known {
			id = -1
		}
		ids[i] = id
	}
	return ids, chars
}
