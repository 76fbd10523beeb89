package tokenizers

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The vocabularies of Llama 2, Mistral and Gemma come from SentencePiece. Their pieces are
// plain text with ▁ for a space, and a piece for each byte spells the characters that they lack.
const metaspace = "▁"

func bytePiece(b byte) string { return fmt.Sprintf("<0x%02X>", b) }

func appendPiece(text []byte, piece string) []byte {
	if len(piece) == len("<0x00>") && strings.HasPrefix(piece, "<0x") && piece[5] == '>' {
		if b, err := strconv.ParseUint(piece[3:5], 16, 8); err == nil {
			return append(text, byte(b))
		}
	}
	return append(text, strings.ReplaceAll(piece, metaspace, " ")...)
}

// decodesPieces reports whether a step of a decoder is a part of appendPiece, or only strips a text's first space.
func (p *preTokenizer) decodesPieces() bool {
	switch p.Type {
	case "ByteFallback", "Fuse":
		return true
	case "Strip":
		return p.Content == " "
	case "Replace":
		return p.Pattern.String == metaspace && p.Content == " "
	case "Metaspace":
		return p.Replacement == metaspace
	}
	return false
}

// endWithMetaspace makes a Metaspace step the last one.
func (w *wordSteps) endWithMetaspace(step *preTokenizer) error {
	scheme := cmp.Or(step.PrependScheme, "always")
	if step.AddPrefixSpace != nil && !*step.AddPrefixSpace { // as older files say it
		scheme = "never"
	}
	if step.Replacement != metaspace || !slices.Contains([]string{"always", "first", "never"}, scheme) {
		return unsupported(fmt.Sprintf("Metaspace with the replacement %q and the prepend_scheme %q",
			step.Replacement, scheme))
	}
	w.spaceFirst = scheme != "never"
	w.spaceLater = scheme == "always"
	w.spaces = []string{" ", metaspace}
	split := whole
	if step.Split == nil || *step.Split {
		split = splitBeforeSpaces(func(rune) bool { return true })
	}
	w.last = func(text string, word func(string)) { split(strings.ReplaceAll(text, " ", metaspace), word) }
	return nil
}

// dropFirstSpace obeys an add_prefix_space of false, in either layout.
func (s *bpeSpec) dropFirstSpace() {
	for _, step := range s.PreTokenizer.flatten() {
		if step.Type == "Metaspace" {
			step.PrependScheme = "never"
			step.AddPrefixSpace = nil
		}
	}
	if s.Normalizer != nil {
		s.Normalizer.Normalizers = slices.DeleteFunc(s.Normalizer.Normalizers, func(n *normalizer) bool {
			return n != nil && n.Type == "Prepend"
		})
	}
}

// splitBeforeSpaces starts a word at each ▁ that follows a character of the given kind.
func splitBeforeSpaces(ends func(rune) bool) splitter {
	return splitBy(func(text string) int {
		last, size := utf8.DecodeRuneInString(text)
		for at, r := range text[size:] {
			if r == '▁' && ends(last) {
				return size + at
			}
			last = r
		}
		return len(text)
	})
}

// addWords adds a text of any length, which it cuts before each space that no merge can cross. Merging all of it at
// once would give the same tokens, but would take twenty times its size in memory, and could reuse no word's tokens.
func (m *merger) addWords(text string) {
	if m.wholeWords != nil || m.character('▁') == none {
		m.addWord(text)
		return
	}
	splitBeforeSpaces(func(r rune) bool { return !m.beforeSpace[r] && m.character(r) != none })(text, m.addWord)
}

func (t *mergeTable) findCharacters(model bpeModel) {
	t.characters = map[rune]int32{}
	t.beforeSpace = map[rune]bool{}
	for piece, id := range model.Vocab {
		if r, size := utf8.DecodeRuneInString(piece); size == len(piece) && size > 0 {
			t.characters[r] = id
		}
	}
	for _, m := range model.Merges {
		if strings.HasPrefix(m[1], metaspace) {
			last, _ := utf8.DecodeLastRuneInString(m[0])
			t.beforeSpace[last] = true
		}
	}
}

func (t *mergeTable) character(r rune) int32 {
	if id, ok := t.characters[r]; ok {
		return id
	}
	return none
}

// fallBack adds a character's bytes, if the vocabulary has them all.
func (t *mergeTable) fallBack(character string, add func(id int32)) bool {
	if slices.ContainsFunc([]byte(character), func(b byte) bool { return t.byteIDs[b] == none }) {
		return false
	}
	for _, b := range []byte(character) {
		add(t.byteIDs[b])
	}
	return true
}
