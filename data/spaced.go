package data

import "regexp"

// Spaced returns an answer as a writer would put it after a prompt. One that starts a word gains
// a space, except after white space or an opening mark, and in scripts without spaces, such as
// Chinese. A digit after a digit goes on with the number, as in "to the year 17" and "33".
func Spaced(prompt, answer string) string {
	if !startsWord.MatchString(answer) || startsUnspaced.MatchString(answer) || endsOpen.MatchString(prompt) {
		return answer
	}
	if prompt != "" && isDigit(prompt[len(prompt)-1]) && isDigit(answer[0]) {
		return answer
	}
	return " " + answer
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// unspacedScripts put no spaces between words. The two ranges are their punctuation and full-width forms.
const unspacedScripts = `\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}` +
	`\x{3000}-\x{303f}\x{ff00}-\x{ffef}`

var (
	startsWord     = regexp.MustCompile(`^[\pL\pN\p{Sc}(\[“]`)
	startsUnspaced = regexp.MustCompile(`^[` + unspacedScripts + `]`)
	endsOpen       = regexp.MustCompile(`([\s\pZ\p{Ps}\p{Pi}\p{Sc}/_@-]|[` + unspacedScripts + `]|(^|\s)["'#])$`)
)
