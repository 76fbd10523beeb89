package lens

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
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
	if word == "" || !utf8.ValidString(word) || slices.ContainsFunc(w, func(other string) bool { return strings.EqualFold(word, other) }) {
		return w
	}
	return append(w, word)
}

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

// Clear returns up to so many words whose scores, of a typical size of unit, stand out: well past the best of as many random scores.
func Clear(model *yat.Model, scores []float32, unit float64, most int) (words Words) {
	const margin = 1.18
	scores = unpadded(model, scores)
	chance := unit * distuv.UnitNormal.Quantile(1-0.5/float64(len(scores)))
	for i, id := range vec.Top(scores, 4*most) {
		if score := float64(scores[id]); len(words) == most || score <= chance || i == 0 && score <= margin*chance {
			break
		}
		words = words.With(model.Tokenizer().Decode(int32(id)))
	}
	return words
}

// Label joins what a slot fires on and what it writes, as in "France → Paris, French". A question mark stands for a half that is not clear.
func Label(fires, writes Words) string {
	if len(fires)+len(writes) == 0 {
		return Unclear
	}
	return cmp.Or(fires.String(), "?") + " → " + cmp.Or(writes.String(), "?")
}
