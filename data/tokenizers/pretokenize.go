package tokenizers

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// A splitter cuts a text, which is not empty, into the words that merges can't cross.
type splitter func(text string, word func(string))

// preTokenizer is the entry pre_tokenizer in tokenizer.json. Its type says which fields it has.
type preTokenizer struct {
	Type string `json:"type"`

	Steps []*preTokenizer `json:"pretokenizers,omitzero"` // Sequence

	AddPrefixSpace *bool `json:"add_prefix_space,omitzero"` // ByteLevel
	TrimOffsets    *bool `json:"trim_offsets,omitzero"`
	UseRegex       *bool `json:"use_regex,omitzero"`

	IndividualDigits *bool `json:"individual_digits,omitzero"` // Digits

	Pattern  splitPattern `json:"pattern,omitzero"` // Split
	Behavior string       `json:"behavior,omitzero"`
	Invert   *bool        `json:"invert,omitzero"`

	Replacement   string `json:"replacement,omitzero"` // Metaspace
	PrependScheme string `json:"prepend_scheme,omitzero"`
	Split         *bool  `json:"split,omitzero"`

	Decoders []*preTokenizer `json:"decoders,omitzero"` // a decoder's Sequence
	Content  string          `json:"content,omitzero"`  // its Replace and Strip
	Start    *int            `json:"start,omitzero"`
	Stop     *int            `json:"stop,omitzero"`
}

type splitPattern struct {
	Regex  string `json:"Regex,omitzero"`
	String string `json:"String,omitzero"`
}

func isSet(flag *bool) bool { return flag != nil && *flag }

func byteLevel(useRegex bool) *preTokenizer {
	return &preTokenizer{Type: "ByteLevel", AddPrefixSpace: new(false), TrimOffsets: new(true), UseRegex: &useRegex}
}

// byteLevelAfter cuts words by a pattern of the model's own.
func byteLevelAfter(pattern string) *preTokenizer {
	split := &preTokenizer{
		Type: "Split", Pattern: splitPattern{Regex: pattern}, Behavior: "Isolated", Invert: new(false),
	}
	return &preTokenizer{Type: "Sequence", Steps: []*preTokenizer{split, byteLevel(false)}}
}

// flatten lists the steps in the order in which they run.
func (p *preTokenizer) flatten() []*preTokenizer {
	if p == nil {
		return nil
	}
	if p.Type != "Sequence" {
		return []*preTokenizer{p}
	}
	var steps []*preTokenizer
	for _, step := range slices.Concat(p.Steps, p.Decoders) {
		steps = append(steps, step.flatten()...)
	}
	return steps
}

// wordSteps are a compiled pre-tokenizer. Its last step may put a space before each piece of text that it is given.
type wordSteps struct {
	splitters  []splitter
	last       splitter
	spaceFirst bool     // whether the first piece of a text gets a space
	spaceLater bool     // whether the later pieces do
	spaces     []string // A piece that starts with one of these has its space already.
}

// whole is the splitter that cuts nothing.
func whole(text string, word func(string)) { word(text) }

func (p *preTokenizer) compile(byteFallback bool) (w wordSteps, err error) {
	w.last = whole
	steps := p.flatten()
	last := "ByteLevel"
	if byteFallback {
		last = "Metaspace"
	}
	for i, step := range steps {
		var split splitter
		switch {
		case step.Type == last && i < len(steps)-1:
			return w, unsupported(fmt.Sprintf("the pre_tokenizer %q after %s", steps[i+1].Type, last))
		case step.Type == last && byteFallback:
			return w, w.endWithMetaspace(step)
		case step.Type == last:
			w.spaceFirst = isSet(step.AddPrefixSpace)
			w.spaceLater = w.spaceFirst
			w.spaces = []string{" "}
			if step.UseRegex == nil || *step.UseRegex {
				w.last = splitBy(gpt2Word)
			}
			return w, nil
		case step.Type == "Digits":
			split = splitDigits(isSet(step.IndividualDigits))
		case step.Type == "Split":
			split, err = step.compileSplit()
			if err != nil {
				return w, err
			}
		default:
			return w, unsupported(fmt.Sprintf("the pre_tokenizer %q, with byte_fallback %t,", step.Type, byteFallback))
		}
		w.splitters = append(w.splitters, split)
	}
	if !byteFallback {
		return w, unsupported("a pre_tokenizer without ByteLevel")
	}
	return w, nil
}

func (w *wordSteps) spaced(text string) string {
	if slices.ContainsFunc(w.spaces, func(space string) bool { return strings.HasPrefix(text, space) }) {
		return text
	}
	return " " + text
}

func splitDigits(singly bool) splitter {
	return splitBy(func(text string) int {
		first, size := utf8.DecodeRuneInString(text)
		isDigit := unicode.IsNumber(first)
		if isDigit && singly {
			return size
		}
		return len(text) - len(strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsNumber(r) == isDigit }))
	})
}

// splitBy cuts off words for as long as there is text. firstWord returns the length of one.
func splitBy(firstWord func(string) int) splitter {
	return func(text string, word func(string)) {
		for text != "" {
			length := firstWord(text)
			word(text[:length])
			text = text[length:]
		}
	}
}

// dialect finds what Hugging Face's engine, Oniguruma, and ours read differently: anchors, \w, \b and \h,
// possessive counts, operations on classes, and flags other than i.
var dialect = regexp.MustCompile(`(^|[^\[\\{])\^|(^|[^\\])\$($|[|)])|\\[wWbBhH]|\{[\d,]+\}\+|&&|\[\[|\[:|\(\?[a-hj-z]`)

func (p *preTokenizer) compileSplit() (splitter, error) {
	if p.Behavior == "MergedWithPrevious" && p.Pattern.String != "" && !isSet(p.Invert) {
		return splitBy(func(text string) int {
			_, after, _ := strings.Cut(text, p.Pattern.String)
			return len(text) - len(after)
		}), nil
	}
	keepGaps := p.Behavior == "Isolated"
	if onlyMatches := p.Behavior == "Removed" && isSet(p.Invert); !keepGaps && !onlyMatches {
		return nil, unsupported(fmt.Sprintf("the Split behavior %q", p.Behavior))
	}
	if firstWord, ok := knownPatterns[p.Pattern.Regex]; ok { // These leave no gaps.
		return splitBy(firstWord), nil
	}
	pattern := p.Pattern.Regex + regexp2.Escape(p.Pattern.String)
	compiled, err := regexp2.Compile(pattern)
	if err != nil || dialect.MatchString(p.Pattern.Regex) {
		return nil, unsupported(fmt.Sprintf("the Split pattern %q", pattern))
	}
	return func(text string, word func(string)) {
		runes := []rune(text)
		done := 0
		// Its only error is a time-out, and none is set.
		matches, _ := compiled.FindAllRunesIndex([]rune(strings.Map(hideNewLetter, text)), -1)
		for _, match := range append(matches, []int{len(runes), len(runes)}) {
			if keepGaps && done < match[0] {
				word(string(runes[done:match[0]]))
			}
			done = match[1]
			if match[0] < done {
				word(string(runes[match[0]:done]))
			}
		}
	}, nil
}

// hideNewLetter keeps a pattern from taking one of [newLetters] for a letter.
func hideNewLetter(r rune) rune {
	if newLetters.has(r) {
		return unicode.MaxRune // which is unassigned
	}
	return r
}
