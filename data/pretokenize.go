package data

import (
	"fmt"
	"regexp"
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
}

type splitPattern struct {
	Regex  string `json:"Regex,omitzero"`
	String string `json:"String,omitzero"`
}

func isSet(flag *bool) bool { return flag != nil && *flag }

func byteLevel(useRegex bool) *preTokenizer {
	return &preTokenizer{Type: "ByteLevel", AddPrefixSpace: new(false), TrimOffsets: new(true), UseRegex: &useRegex}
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
	for _, step := range p.Steps {
		steps = append(steps, step.flatten()...)
	}
	return steps
}

func (p *preTokenizer) compile() ([]splitter, error) {
	var splitters []splitter
	steps := p.flatten()
	for i, step := range steps {
		switch {
		case step.Type == "ByteLevel" && i < len(steps)-1:
			return nil, unsupported(fmt.Sprintf("the pre_tokenizer %q after ByteLevel", steps[i+1].Type))
		case step.Type == "ByteLevel":
			if isSet(step.AddPrefixSpace) {
				splitters = append(splitters, addPrefixSpace)
			}
			if step.UseRegex == nil || *step.UseRegex {
				splitters = append(splitters, splitBy(gpt2Word))
			}
			return splitters, nil
		case step.Type == "Digits":
			splitters = append(splitters, splitDigits(isSet(step.IndividualDigits)))
		case step.Type == "Split":
			split, err := step.compileSplit()
			if err != nil {
				return nil, err
			}
			splitters = append(splitters, split)
		default:
			return nil, unsupported(fmt.Sprintf("the pre_tokenizer %q", step.Type))
		}
	}
	return nil, unsupported("a pre_tokenizer without ByteLevel")
}

func addPrefixSpace(text string, word func(string)) {
	if text[0] != ' ' {
		text = " " + text
	}
	word(text)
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
		runes, done := []rune(text), 0
		// Its only error is a time-out, and none is set.
		matches, _ := compiled.FindAllRunesIndex([]rune(strings.Map(hideNewLetter, text)), -1)
		for _, match := range append(matches, []int{len(runes), len(runes)}) {
			if keepGaps && done < match[0] {
				word(string(runes[done:match[0]]))
			}
			if done = match[1]; match[0] < done {
				word(string(runes[match[0]:done]))
			}
		}
	}, nil
}

func hideNewLetter(r rune) rune {
	if newLetters.has(r) {
		return unicode.MaxRune // which is unassigned
	}
	return r
}
