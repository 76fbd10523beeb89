package whitebox

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/yatbox/yatbox/internal/factfile"
	"github.com/yatbox/yatbox/internal/subject"
	"github.com/yatbox/yatbox/yat"
)

// A Lesson is a context and how the model should continue it.
type Lesson struct {
	Context      string `json:"context"`
	Continuation string `json:"continuation"`
	// Name is what the memory is called. Empty means a name made from its words.
	Name string `json:"name,omitempty"`
	// Subject makes the lesson a fact, which follows its subject into other
	// sentences. The context spells the subject out, or has {} where it goes.
	Subject string `json:"subject,omitempty"`
	// Verbatim keeps [Spaced] from putting a space before the continuation.
	Verbatim bool `json:"verbatim,omitempty"`
}

// LoadLessons reads a file of lessons, or of facts, whose prompts and new answers
// it takes as plain text. docs/formats.md lists the layouts.
func LoadLessons(path string) ([]Lesson, error) {
	records, err := factfile.Read(path)
	if err != nil {
		return nil, err
	}
	lessons := make([]Lesson, len(records))
	for i, r := range records {
		context := Lesson{Context: r.Prompt, Subject: r.Subject}.prompt()
		lessons[i] = Lesson{Context: context, Continuation: r.New, Name: r.Name, Verbatim: r.Verbatim}
	}
	return lessons, nil
}

// prompt is the context with its subject filled in.
func (l Lesson) prompt() string {
	if l.Subject == "" {
		return l.Context
	}
	return subject.Fill(l.Context, l.Subject)
}

// written returns the lesson as the model will keep it.
func (l Lesson) written(model *yat.Model) (_ Lesson, err error) {
	if l.Subject != "" {
		if l.Context, err = Template(l.Context, l.Subject); err != nil {
			return l, err
		}
	}
	if !l.Verbatim {
		l.Continuation = Spaced(model, l.prompt(), l.Continuation)
	}
	if l.Verbatim = false; l.Continuation == "" {
		return l, l.refused(errors.New("the continuation is empty; give at least one character"))
	}
	return l, nil
}

func (l Lesson) refused(cause error) error {
	return fmt.Errorf("can't remember %.60q after %.60q: %w", l.Continuation, l.prompt(), cause)
}

// Template returns a fact's prompt with {} where its subject is. A prompt without
// {} must spell the subject out once, as a whole word.
func Template(prompt, name string) (string, error) {
	if strings.Contains(prompt, subject.Blank) && strings.TrimSpace(name) != "" {
		return prompt, nil
	}
	from, to, err := FindSubject(prompt, name, 0)
	if twice, ok := errors.AsType[*AmbiguousSubjectError](err); ok {
		return "", fmt.Errorf("the subject %q is in the prompt %q %d times; write {} in place of those that are meant", name, prompt, twice.Count)
	} else if err != nil {
		return "", err
	}
	return prompt[:from] + subject.Blank + prompt[to:], nil
}

// Spaced returns an answer as it follows a prompt. It gains a space if it starts a
// word and the prompt ends a word or a clause, except in scripts without spaces,
// such as Chinese. A model of characters takes every text as it is.
func Spaced(model *yat.Model, prompt, answer string) string {
	const word = " the"
	tokens, err := model.Tokenizer().Encode(word)
	last, _ := utf8.DecodeLastRuneInString(prompt)
	first, _ := utf8.DecodeRuneInString(answer)
	ends := unicode.In(last, unicode.Letter, unicode.Number, unicode.Mark) || strings.ContainsRune(".,:;!?)]%”", last)
	starts := unicode.In(first, unicode.Letter, unicode.Number, unicode.Sc) || strings.ContainsRune("([“", first)
	unspaced := []*unicode.RangeTable{unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan}
	if err == nil && len(tokens) < len(word) && ends && starts && !unicode.In(last, unspaced...) && !unicode.In(first, unspaced...) {
		return " " + answer
	}
	return answer
}
