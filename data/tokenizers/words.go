package tokenizers

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	gpt2Pattern   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	llama3Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|` +
		` ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	qwenPattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|` +
		` ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// knownPatterns are matched by hand, which is many times faster than a backtracking engine.
var knownPatterns = map[string]func(string) int{
	gpt2Pattern:   gpt2Word,
	llama3Pattern: func(text string) int { return llama3Word(text, 3) },
	qwenPattern:   func(text string) int { return llama3Word(text, 1) },
}

// gpt2Word is the length of gpt2Pattern's match at the start of text.
func gpt2Word(text string) int {
	if length := contraction(text, func(a, b string) bool { return a == b }); length > 0 {
		return length
	}
	start := len(text) - len(strings.TrimPrefix(text, " "))
	if class, _ := classAt(text, start); class&(letter|digit|other) != 0 {
		return skip(text, start, class)
	}
	return spaces(text)
}

// llama3Word is the length of llama3Pattern's match at the start of text, with numbers of so many digits.
func llama3Word(text string, digits int) int {
	if length := contraction(text, strings.EqualFold); length > 0 {
		return length
	}
	first, size := classAt(text, 0)
	second, _ := classAt(text, size)
	switch {
	case first == letter, second == letter && first&(space|other) != 0:
		return skip(text, size, letter)
	case first == digit:
		end := size
		for range digits - 1 {
			if class, size := classAt(text, end); class == digit {
				end += size
			}
		}
		return end
	case first == other, second == other && text[0] == ' ':
		return skip(text, skip(text, size, other), lineEnd)
	}
	if last := strings.LastIndexAny(text[:skip(text, 0, space|lineEnd)], "\r\n"); last >= 0 {
		return last + 1
	}
	return spaces(text)
}

var contractions = []string{"s", "t", "re", "ve", "m", "ll", "d"}

// contraction is the length of the 's, 't or the like that starts text, or 0.
func contraction(text string, equal func(a, b string) bool) int {
	if text[0] != '\'' {
		return 0
	}
	_, first := utf8.DecodeRuneInString(text[1:]) // ſ is an s of two bytes.
	for _, ending := range contractions {
		if end := first + len(ending); end <= len(text) && equal(text[1:end], ending) {
			return end
		}
	}
	return 0
}

// spaces matches `\s+(?!\S)|\s+`: a run of white space leaves its last character to the next word.
func spaces(text string) int {
	end := skip(text, 0, space|lineEnd)
	if _, last := utf8.DecodeLastRuneInString(text[:end]); end < len(text) && end > last {
		return end - last
	}
	return end
}

// A charClass is a set of the kinds of character that the patterns tell apart.
type charClass uint8

const (
	letter charClass = 1 << iota
	digit
	lineEnd
	space // other than line ends
	other
)

func classOf(r rune) charClass {
	switch {
	case newLetters.has(r):
		return other
	case unicode.IsLetter(r):
		return letter
	case unicode.IsNumber(r):
		return digit
	case r == '\r' || r == '\n':
		return lineEnd
	case unicode.IsSpace(r):
		return space
	}
	return other
}

var asciiClasses = func() (classes [utf8.RuneSelf]charClass) {
	for r := range classes {
		classes[r] = classOf(rune(r))
	}
	return classes
}()

// classAt returns the class and the size of the character at a byte offset, and zeros at the end.
func classAt(text string, at int) (charClass, int) {
	switch {
	case at >= len(text):
		return 0, 0
	case text[at] < utf8.RuneSelf:
		return asciiClasses[text[at]], 1
	}
	r, size := utf8.DecodeRuneInString(text[at:])
	return classOf(r), size
}

// skip returns the end of the run of characters in class that starts at a byte offset.
func skip(text string, at int, class charClass) int {
	for {
		next, size := classAt(text, at)
		if next&class == 0 {
			return at
		}
		at += size
	}
}
