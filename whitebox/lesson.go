package whitebox

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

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

// Spaced returns an answer as it follows a prompt. One that starts a word gains a
// space, except after white space or an opening mark, and in scripts without spaces,
// such as Chinese. A model of characters takes every text as it is.
func Spaced(model *yat.Model, prompt, answer string) string {
	const word = " the"
	tokens, err := model.Tokenizer().Encode(word)
	if err == nil && len(tokens) < len(word) && startsWord.MatchString(answer) && !startsUnspaced.MatchString(answer) && !endsOpen.MatchString(prompt) {
		return " " + answer
	}
	return answer
}

const unspacedScripts = `\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\x{3000}-\x{303f}\x{ff00}-\x{ffef}`

var (
	startsWord     = regexp.MustCompile(`^[\pL\pN\p{Sc}(\[“]`)
	startsUnspaced = regexp.MustCompile(`^[` + unspacedScripts + `]`)
	endsOpen       = regexp.MustCompile(`([\s\pZ\p{Ps}\p{Pi}\p{Sc}/_@-]|[` + unspacedScripts + `]|(^|\s)["'#])$`)
)
