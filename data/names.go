package data

import (
	"encoding/json"
	"regexp"
	"slices"
	"sort"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Names finds the mentions of some subjects in a text, at a cost that does not grow with their number.
type Names struct {
	// Of has each subject's names, its own first. It must not change.
	Of [][]string

	once    sync.Once
	starts  map[string][]spelling // by each run of words that a name starts with, folded
	longest int
}

type spelling struct {
	text    string
	subject int
}

// MarshalJSON writes the lists of names.
func (n *Names) MarshalJSON() ([]byte, error) { return json.Marshal(n.Of) }

// UnmarshalJSON reads them.
func (n *Names) UnmarshalJSON(encoded []byte) error { return json.Unmarshal(encoded, &n.Of) }

func (n *Names) index() {
	n.starts = map[string][]spelling{}
	for subject, names := range n.Of {
		for _, name := range names {
			for _, text := range slices.Compact([]string{norm.NFC.String(name), norm.NFD.String(name)}) {
				for end := range text {
					if start := folded(text[:end]); n.starts[start] == nil && breaksWord(text, end) {
						n.starts[start] = []spelling{}
					}
				}
				n.starts[folded(text)], n.longest = append(n.starts[folded(text)], spelling{text, subject}), max(n.longest, len(text))
			}
		}
	}
}

func folded(text string) string { return strings.ToLower(strings.ReplaceAll(text, "’", "'")) }

// A Mention is a subject, by its index, and the token at which one of its names ends.
type Mention struct{ Subject, Position int }

// In returns the mentions in some tokens, in order. A name counts as whole words, in any case, unless it is part of a longer
// name or is only ordinary words in lower case. So the word after a name can take its mention back.
func (n *Names) In(tokenizer Tokenizer, tokens []int32) (mentions []Mention) {
	n.once.Do(n.index)
	var spelt strings.Builder
	ends := make([]int, len(tokens))
	for i, token := range tokens {
		spelt.WriteString(tokenizer.Decode(token))
		ends[i] = spelt.Len()
	}
	text, taken := spelt.String(), 0
	for from := range text {
		if from < taken || !breaksWord(text, from) {
			continue
		}
		name, to := n.longestAt(text, from)
		if to == from {
			continue
		}
		said, first, last := text[from:to], sort.SearchInts(ends, from+1), sort.SearchInts(ends, to)
		// A tokenizer has a token for " turkey" and for " office", and none for " clinton".
		ordinary := said != name.text && said == strings.ToLower(said) && last-first < len(strings.Fields(said))
		shouted := said != name.text && said == strings.ToUpper(said)
		crowded := len(mentions) > 0 && mentions[len(mentions)-1].Position == last // A token fires one slot.
		if !ordinary && !crowded && (shouted || !joinsBefore(text[:from], said) && !joinsAfter(text[to:])) {
			mentions, taken = append(mentions, Mention{name.subject, last}), to
		}
	}
	return mentions
}

// Last returns the subject that the last of some tokens mentions, or −1, and how many
// tokens before it keep their mentions. It reads only as far back as a name can reach.
func (n *Names) Last(tokenizer Tokenizer, tokens []int32) (subject, settled int) {
	const neighbours = 64
	n.once.Do(n.index)
	skipped := max(len(tokens)-n.longest-neighbours, 0) // A token has a byte or more.
	tail := tokens[skipped:]
	was, is := n.In(tokenizer, tail[:len(tail)-1]), n.In(tokenizer, tail)
	subject, settled = -1, len(tail)-1
	if last := len(is) - 1; last >= 0 && is[last].Position == settled {
		subject, is = is[last].Subject, is[:last]
	}
	for _, m := range slices.Concat(was, is) {
		if !slices.Contains(was, m) || !slices.Contains(is, m) {
			settled = min(settled, m.Position)
		}
	}
	return subject, skipped + settled
}

// longestAt returns the longest name that starts at a byte, and where it ends. Of two that differ in case, it takes the exact one.
func (n *Names) longestAt(text string, from int) (name spelling, to int) {
	to = from
	for end := from; end < len(text); {
		_, size := utf8.DecodeRuneInString(text[end:])
		if end += size; !breaksWord(text, end) {
			continue
		}
		names, started := n.starts[folded(text[from:end])]
		if !started {
			break
		} else if len(names) > 0 {
			name, to = names[max(slices.IndexFunc(names, func(s spelling) bool { return s.text == text[from:end] }), 0)], end
		}
	}
	return name, to
}

var (
	nameGoesOn = regexp.MustCompile(`^([ -]\p{Lu}|-\d|,? [JS]r\b)`)
	pronoun    = regexp.MustCompile(`^ I(['’ ]|$)`)
	// wordBefore has any word before that one in its sentence, the word, and what joins it to the name.
	wordBefore = regexp.MustCompile(`([\pL\pN,] )?(\p{Lu}[\pL\pM]*)([ -])$`)

	// leadIns take a capital, and are no part of the name that follows.
	leadIns = strings.Fields(`A About According After Also Although Among An And Answer Any Are As Ask At Because Before Both But By Can Compare Could
		Dear Define Describe Did Do Does During Even Explain Find For From Give Had Has Have Hello Hi How I If In Inside Into Is It Later Like Meet Name Near
		No Now Of On Once Only Or Outside Read See Should Since So Summarize Tell Than That The Then This Though Through To Today Unlike Until Visit Was Were
		What When Where Whether Which While Who Why Will With Without Would Yes Yesterday Yet
		Captain Doctor Dr General Governor Lady Lord Minister Miss Mr Mrs Ms President Professor Senator Sir`)
	// qualifiers make another place of a place.
	qualifiers = strings.Fields(`Central East Eastern Greater Little Lower New North Northern Old South Southern Upper West Western`)
)

func joinsAfter(text string) bool {
	text = text[:min(len(text), 8)]
	return nameGoesOn.MatchString(text) && !pronoun.MatchString(text)
}

// joinsBefore reports whether a text ends in the first part of a longer name. The capital that opens a sentence says
// little, so a name of several words is then trusted further.
func joinsBefore(text, name string) bool {
	const longestWord = 40
	word := wordBefore.FindStringSubmatch(text[max(len(text)-longestWord, 0):])
	if word == nil {
		return false
	} else if word[1] == "" && word[3] == " " && strings.ContainsFunc(name, unicode.IsSpace) {
		return slices.Contains(qualifiers, word[2])
	}
	return !slices.Contains(leadIns, word[2])
}
