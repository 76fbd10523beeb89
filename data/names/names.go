// Package names finds where a text mentions the subjects of some facts.
//
// Matching is causal: whether a token ends a mention depends on that token and those before it, never on a later
// one. It uses no list of words, and its cost does not grow with the number of names.
package names

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A Table lists the names of some subjects. It must not change after its first use.
type Table struct {
	// Of has each subject's names, with its own name first and then any aliases.
	Of [][]string
	// Japanese lists the subjects that were taught in Japanese, where a change of script marks the start of a word.
	// Their names are not found in the middle of a run of one script, so 京都 is not found in 東京都.
	Japanese []int

	once sync.Once
	// byPrefix has a key for each prefix of each folded name. The values are the names that end there.
	byPrefix map[string][]spelling
}

// A spelling is one name as it was taught.
type spelling struct {
	text     string
	subject  int
	japanese bool
}

func (t *Table) index() {
	japanese := map[int]bool{}
	for _, subject := range t.Japanese {
		japanese[subject] = true
	}
	t.byPrefix = map[string][]spelling{}
	for subject, names := range t.Of {
		for _, name := range names {
			folded := Fold(name)
			for end := range folded {
				if _, known := t.byPrefix[folded[:end]]; !known {
					t.byPrefix[folded[:end]] = nil
				}
			}
			taught := spelling{text: norm.NFC.String(name), subject: subject, japanese: japanese[subject]}
			t.byPrefix[folded] = append(t.byPrefix[folded], taught)
		}
	}
}

// Subset returns the table of some of the subjects, in the given order.
func (t *Table) Subset(subjects []int) *Table {
	subset := &Table{}
	for i, subject := range subjects {
		subset.Of = append(subset.Of, t.Of[subject])
		if slices.Contains(t.Japanese, subject) {
			subset.Japanese = append(subset.Japanese, i)
		}
	}
	return subset
}

// A Mention is a place where a text names a subject.
type Mention struct {
	// Subject is an index into the table, and Position is that of the token in which the name ends.
	Subject, Position int
	// Before is all the text that precedes the name, and Name is the name as the text spells it.
	Before, Name string
}

var capitalisedWord = regexp.MustCompile(`\p{Lu}[\pL\pM]*(-|\p{Zs}+)$`)

// Qualifier returns the capitalised word just before the name, with the space or hyphen that follows it. Together
// they may be another name, as "New York" is, or they may not, as in "Is York". It is empty if there is no such word.
func (m Mention) Qualifier() string {
	const longestWord = 64 // bytes
	return capitalisedWord.FindString(m.Before[max(len(m.Before)-longestWord, 0):])
}

// Inside reports whether the mention is part of a fixed passage, which the text has quoted from the passage's start.
func (m Mention) Inside(passage string) bool {
	for _, start := range WholeWords(passage, m.Name) {
		if start > 0 && strings.HasSuffix(m.Before, passage[:start]) {
			return true
		}
	}
	return false
}

// In returns the mentions in a text, which is given token by token.
func (t *Table) In(tokens []string) (mentions []Mention) {
	scanner := t.Scanner()
	for _, token := range tokens {
		if mention, found := scanner.Next(token); found {
			mentions = append(mentions, mention)
		}
	}
	return mentions
}

// A Scanner reads one text a token at a time.
//
// A name is found wherever its words stand whole, after [Fold]. Of names that end together the longest wins. The end
// of a token counts as the end of a word, since the next token is not known yet.
type Scanner struct {
	table    *Table
	text     strings.Builder
	read     int  // how many bytes of the text are whole characters that have been folded
	previous rune // the last of those characters
	folded   []byte
	open     []start // the words from which the text so far is a prefix of some name, earliest first
	tokens   int
	reported int // the length of folded at the last mention
}

// A start is the first character of a word.
type start struct {
	offset, folded, token int
	inRun                 bool // The character before it is of the same script.
}

// Scanner returns a scanner at the start of a text.
func (t *Table) Scanner() *Scanner {
	t.once.Do(t.index)
	return &Scanner{table: t}
}

// Next reads the text of one more token, which may hold part of a character, and returns any mention that ends in it.
func (s *Scanner) Next(token string) (mention Mention, found bool) {
	s.text.WriteString(token)
	text := s.text.String()
	for utf8.FullRuneInString(text[s.read:]) {
		s.advance(text)
		// A combining accent that comes in a token of its own must not report the name a second time.
		if len(s.open) == 0 || len(s.folded) == s.reported || !breaksWord(text, s.read) {
			continue
		}
		if longest, ends := s.longestName(text[:s.read]); ends {
			mention, found = longest, true
			s.reported = len(s.folded)
		}
	}
	s.tokens++
	return mention, found
}

// advance folds the next character, and keeps the starts from which a name can still follow.
func (s *Scanner) advance(text string) {
	r, size := utf8.DecodeRuneInString(text[s.read:])
	length := len(s.folded)
	s.folded = appendFolded(s.folded, r)
	if len(s.folded) > length && breaksWord(text, s.read) {
		s.open = append(s.open, start{offset: s.read, folded: length, token: s.tokens, inRun: sameRun(s.previous, r)})
	}
	s.open = slices.DeleteFunc(s.open, func(from start) bool {
		_, possible := s.table.byPrefix[string(s.folded[from.folded:])]
		return !possible
	})
	s.read += size
	s.previous = r
}

// longestName returns the longest name with which the text ends.
func (s *Scanner) longestName(text string) (Mention, bool) {
	for _, from := range s.open {
		spellings := s.table.byPrefix[string(s.folded[from.folded:])]
		if len(spellings) == 0 {
			continue
		}
		said := text[from.offset:]
		// Of names that differ only in case or accents, such as "Apple" and "apple", the exact one wins.
		exact := slices.IndexFunc(spellings, func(name spelling) bool { return name.text == norm.NFC.String(said) })
		name := spellings[max(exact, 0)]
		if name.japanese && from.inRun || ordinaryWords(name.text, said, s.tokens-from.token+1) {
			continue
		}
		return Mention{Subject: name.subject, Position: s.tokens, Before: text[:from.offset], Name: said}, true
	}
	return Mention{}, false
}

// ordinaryWords reports whether a proper name, said in lower case in so many tokens, is just common words. The
// tokenizer tells: it has a token for " turkey" and for " office", and none for " clinton".
func ordinaryWords(name, said string, tokens int) bool {
	return name != strings.ToLower(name) && said == strings.ToLower(said) && tokens <= len(strings.Fields(said))
}

func sameRun(a, b rune) bool {
	both := func(script *unicode.RangeTable) bool { return unicode.Is(script, a) && unicode.Is(script, b) }
	return both(unicode.Han) || both(unicode.Katakana)
}

// IsJapanese reports whether a text has any kana.
func IsJapanese(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return unicode.In(r, unicode.Hiragana, unicode.Katakana) })
}

// Fold returns a name without its case and accents, with straight apostrophes and one space between its words.
func Fold(name string) string {
	var folded []byte
	for _, r := range name {
		folded = appendFolded(folded, r)
	}
	return strings.TrimSuffix(string(folded), " ")
}

func appendFolded(folded []byte, r rune) []byte {
	switch {
	case unicode.IsSpace(r):
		if len(folded) == 0 || folded[len(folded)-1] == ' ' {
			return folded
		}
		return append(folded, ' ')
	case r < utf8.RuneSelf:
		return append(folded, byte(unicode.ToLower(r)))
	case r == '’':
		return append(folded, '\'')
	}
	for _, part := range norm.NFD.String(string(r)) {
		// Other marks, such as the vowels of Hindi and Thai, tell words apart, and so they stay.
		if isAccent := '\u0300' <= part && part <= '\u036f'; !isAccent {
			folded = utf8.AppendRune(folded, unicode.ToLower(unicode.ToUpper(part)))
		}
	}
	return folded
}
