package names

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// FindSubject returns the bytes of prompt that spell subject as a whole word, so
// "India" is not found in "Indiana". Scripts that put no space after a word, such
// as Chinese, match anywhere.
//
// The occurrence counts from 1. With 0 there must be only one.
func FindSubject(prompt, subject string, occurrence int) (from, to int, err error) {
	if strings.TrimSpace(subject) == "" {
		return 0, 0, errors.New("the subject is empty; give some words of the prompt")
	}
	for _, form := range []norm.Form{norm.NFC, norm.NFD} {
		spelt := form.String(subject)
		if !strings.Contains(prompt, subject) && strings.Contains(prompt, spelt) {
			subject = spelt
		}
	}
	starts := WholeWords(prompt, subject)
	switch {
	case len(starts) == 0 && strings.Contains(prompt, subject):
		return 0, 0, fmt.Errorf("the subject %q is only part of a word in the prompt %q; give the whole word",
			subject, prompt)
	case len(starts) == 0:
		return 0, 0, fmt.Errorf("the subject %q is not in the prompt %q; spell it as it is there", subject, prompt)
	case occurrence == 0 && len(starts) > 1:
		return 0, 0, &AmbiguousSubjectError{prompt, subject, len(starts)}
	case occurrence < 0 || occurrence > len(starts):
		return 0, 0, fmt.Errorf("the occurrence of %q is %d; it must be from 1 to %d",
			subject, occurrence, len(starts))
	}
	from = starts[max(occurrence-1, 0)]
	return from, from + len(subject), nil
}

// WholeWords returns each byte of text at which some words stand whole.
func WholeWords(text, words string) (starts []int) {
	for at := range text {
		if strings.HasPrefix(text[at:], words) && breaksWord(text, at) && breaksWord(text, at+len(words)) {
			starts = append(starts, at)
		}
	}
	return starts
}

// An AmbiguousSubjectError says that a prompt names its subject more than once.
type AmbiguousSubjectError struct {
	Prompt, Subject string
	Count           int
}

func (e *AmbiguousSubjectError) Error() string {
	return fmt.Sprintf("the subject %q is in the prompt %q %d times; choose one from 1 to %[3]d with --occurrence",
		e.Subject, e.Prompt, e.Count)
}

// breaksWord reports whether a word can start or end at a byte of text.
func breaksWord(text string, at int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:at])
	after, _ := utf8.DecodeRuneInString(text[at:])
	return !inSpacedWord(before) || !inSpacedWord(after)
}

// inSpacedWord reports whether a character is part of a word, in a script that puts spaces between its words.
func inSpacedWord(r rune) bool {
	// Korean has spaces, but joins a particle to the end of a name.
	unspaced := unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul,
		unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan)
	return unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) && !unspaced
}
