package lens

import (
	"cmp"
	"math"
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

// falseAlarms is the share of random vectors that a [Wording] may give words to.
const falseAlarms = 0.005

// A Wording decides which tokens stand out among a lens's scores, for one model.
type Wording struct {
	lens  Lens
	model *yat.Model
	// length is that of a token's vector through a direct lens, over the usual length.
	length func(token int) float64
}

// Wording returns the lens's [Wording] for a model.
func (l Lens) Wording(model *yat.Model) Wording {
	if l == Jacobian { // Its scores are already in units of each token's own spread.
		return Wording{l, model, func(int) float64 { return 1 }}
	}
	const sampled = 512
	weights := model.Weights()
	var sample [][]float32
	for token := 0; token < model.Tokenizer().Size(); token += model.Tokenizer().Size()/sampled + 1 {
		sample = append(sample, weights.Unembedding.Row(token))
	}
	mean := yat.Matrix(sample...).MeanRow()
	length := func(row []float32) float64 {
		if l == Raw {
			return vec.Length(vec.Minus(row, mean))
		}
		return vec.Length(weights.FinalNorm.Linear(vec.Minus(row, mean)))
	}
	squares := 0.0
	for _, row := range sample {
		squares += length(row) * length(row)
	}
	usual := math.Sqrt(squares / float64(len(sample)))
	return Wording{l, model, func(token int) float64 { return length(weights.Unembedding.Row(token)) / usual }}
}

// Clear returns up to so many words that stand out among the scores that [Lens.Tokens] gave. The best score must be
// one that a random vector reaches only once in 200 tries. The others must beat a random vector's usual best.
func (w Wording) Clear(scores []float32, most int) (words Words) {
	scores = vec.Centred(unpadded(w.model, scores))
	tokens := float64(len(scores))
	spread := w.lens.spread(scores)
	least := distuv.UnitNormal.Quantile(1 - falseAlarms/tokens)
	for _, id := range vec.Top(scores, 4*most) {
		// A token with a long vector scores widely whatever is read.
		if len(words) == most || float64(scores[id]) <= least*spread*max(w.length(id), 1) {
			break
		}
		words = words.With(w.model.Tokenizer().Decode(int32(id)))
		least = distuv.UnitNormal.Quantile(1 - 0.5/tokens)
	}
	return words
}

// spread is the size of a typical score. Through [Jacobian] that is about 1 by chance, and is never taken to be less,
// so that nothing stands out in a vector that does little.
func (l Lens) spread(centred []float32) float64 {
	spread := vec.Length(centred) / math.Sqrt(float64(len(centred)))
	if l == Jacobian {
		return max(spread, 1)
	}
	return spread
}

// Label joins what a slot fires on and what it writes, as in "France → Paris, French".
// A question mark stands for a half that is not clear.
func Label(fires, writes Words) string {
	if len(fires)+len(writes) == 0 {
		return Unclear
	}
	return cmp.Or(fires.String(), "?") + " → " + cmp.Or(writes.String(), "?")
}
