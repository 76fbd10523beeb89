package tokenizers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// normalizer is the entry of that name in tokenizer.json.
type normalizer struct {
	Type        string        `json:"type"`
	Normalizers []*normalizer `json:"normalizers,omitzero"` // Sequence
	Prepend     string        `json:"prepend,omitzero"`     // Prepend
	Pattern     splitPattern  `json:"pattern,omitzero"`     // Replace
	Content     string        `json:"content,omitzero"`
}

// normalizing is a compiled normalizer. A step of the type Prepend acts only if prepend is true.
type normalizing func(text string, prepend bool) string

var normalForms = map[string]norm.Form{"NFC": norm.NFC, "NFD": norm.NFD, "NFKC": norm.NFKC, "NFKD": norm.NFKD}

func (n *normalizer) compile() (normalizing, error) {
	normalize := func(text string, _ bool) string { return text }
	if n == nil {
		return normalize, nil
	}
	switch form, isForm := normalForms[n.Type]; {
	case isForm:
		return func(text string, _ bool) string { return normalizeKnown(form, text) }, nil
	case n.Type == "Prepend":
		return func(text string, prepend bool) string {
			if prepend {
				return n.Prepend + text
			}
			return text
		}, nil
	case n.Type == "Replace" && n.Pattern.String != "" && n.Content != "":
		return func(text string, _ bool) string { return strings.ReplaceAll(text, n.Pattern.String, n.Content) }, nil
	case n.Type != "Sequence":
		return nil, unsupported(fmt.Sprintf("the normalizer %q", n.Type))
	}
	for _, step := range n.Normalizers {
		next, err := step.compile()
		if err != nil {
			return nil, err
		}
		earlier := normalize
		normalize = func(text string, prepend bool) string { return next(earlier(text, prepend), prepend) }
	}
	return normalize, nil
}

// normalizeKnown normalizes a text, but leaves the characters of [newForms] as they are.
func normalizeKnown(form norm.Form, text string) string {
	var parts []string
	for at := strings.IndexFunc(text, newForms.has); at >= 0; at = strings.IndexFunc(text, newForms.has) {
		_, size := utf8.DecodeRuneInString(text[at:])
		parts = append(parts, normalForm(form, text[:at]), text[at:at+size])
		text = text[at+size:]
	}
	return strings.Join(append(parts, normalForm(form, text)), "")
}

// normalForm is form.String without the joiner that it inserts after 30 accents in
// a row, which Hugging Face's library does not insert.
func normalForm(form norm.Form, text string) string {
	normal := form.String(text)
	if strings.Count(normal, norm.GraphemeJoiner) == strings.Count(text, norm.GraphemeJoiner) {
		return normal
	}
	switch form {
	case norm.NFC:
		return compose(decompose(norm.NFD, text))
	case norm.NFKC:
		return compose(decompose(norm.NFKD, text))
	}
	return string(decompose(form, text))
}

func combiningClass(r rune) uint8 { return norm.NFD.PropertiesString(string(r)).CCC() }

// decompose expands every character, and sorts each run of accents by class.
func decompose(form norm.Form, text string) []rune {
	var runes []rune
	for _, r := range text {
		runes = append(runes, []rune(form.String(string(r)))...)
	}
	for start := 0; start < len(runes); {
		end := start
		for end < len(runes) && combiningClass(runes[end]) != 0 {
			end++
		}
		slices.SortStableFunc(runes[start:end], func(a, b rune) int {
			return cmp.Compare(combiningClass(a), combiningClass(b))
		})
		start = end + 1
	}
	return runes
}

// compose joins each character to the last base character, where Unicode has one for
// both and nothing of the same class or a higher one stands between them.
func compose(runes []rune) string {
	var out []rune
	base := none
	for _, r := range runes {
		if last := len(out) - 1; base != none && (base == last || combiningClass(out[last]) < combiningClass(r)) {
			both := norm.NFC.String(string([]rune{out[base], r}))
			if joined, size := utf8.DecodeRuneInString(both); size == len(both) {
				out[base] = joined
				continue
			}
		}
		if combiningClass(r) == 0 {
			base = len(out)
		}
		out = append(out, r)
	}
	return string(out)
}
