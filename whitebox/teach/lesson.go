package teach

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/whitebox/teach/internal/subject"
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
	// Aliases are other names that a fact's subject goes by.
	Aliases []string `json:"aliases,omitempty"`
	// Setting makes the context a user's turn. A text is then the whole reply, and a fact's answer
	// is put in a sentence. A fact's question is always such a turn, if the model can chat.
	data.Setting
	// Verbatim keeps [yat.Spaced] from putting a space before the continuation.
	Verbatim       bool `json:"verbatim,omitempty"`
	records.Origin `json:"-"`
}

// LoadLessons reads a file of lessons, or of facts, whose prompts and new answers it takes
// as plain text. A bad record stays in the list with its fault, for [Teach] to name.
func LoadLessons(path string, fields ...records.Fields) ([]Lesson, error) {
	facts, err := data.ReadFacts(path, false, fields...)
	if err != nil {
		return nil, err
	}
	lessons := make([]Lesson, len(facts))
	for i, f := range facts {
		context := Lesson{Context: f.Prompt, Subject: f.Subject}.prompt()
		lessons[i] = Lesson{Context: context, Continuation: f.New, Name: f.Name, Setting: f.Setting, Verbatim: f.Verbatim, Origin: f.Origin}
	}
	return lessons, nil
}

// Teachable returns the lessons that a model can be taught, as it will keep them, and names the
// rest. Both sides of a contradiction are left out, as is a text that contradicts a memory which it does not replace.
// It is an error if none is left.
func Teachable(model *yat.Model, given []Lesson) (lessons []Lesson, skipped records.Skipped, err error) {
	if len(given) == 0 {
		return nil, nil, errors.New("there is nothing to remember")
	}
	known, err := ledgerOf(model)
	if err != nil {
		return nil, nil, err
	}
	byPrompt, byName := map[string][]*Lesson{}, map[string][]*Lesson{}
	tokens, predictions, wanted := 0, map[*Lesson][]prediction{}, rivals{}
	lessons, skipped, err = records.Sift(given, func(l *Lesson) error { return l.write(model) }, func(l *Lesson) error {
		byPrompt[l.key()], byName[l.Name] = append(byPrompt[l.key()], l), append(byName[l.Name], l)
		return nil
	}, func(l *Lesson) error {
		for _, other := range byPrompt[l.key()] {
			if other.Continuation != l.Continuation {
				return fmt.Errorf("it continues %.60q with %.60q, and %s does so with %.60q; keep one", l.prompt(), l.Continuation, other.placeFrom(l), other.Continuation)
			}
		}
		if l.Name != "" && slices.ContainsFunc(byName[l.Name], func(other *Lesson) bool { return other.key() != l.key() }) {
			return fmt.Errorf("two lessons are named %q; rename one", l.Name)
		}
		return nil
	}, func(l *Lesson) (err error) {
		if l.Subject == "" {
			continuation, _ := tokenizers.Continuation(model.Tokenizer(), l.Continuation) // write has checked it.
			if tokens += len(continuation); tokens <= MaxRemembered {
				predictions[l], err = l.predictions(model)
				wanted.add(l, predictions[l])
			}
		}
		return err
	}, func(l *Lesson) error {
		if l.Subject != "" {
			return nil
		}
		for _, e := range known.entries {
			if !e.isFact() && byPrompt[e.key()] == nil && byName[e.Name] == nil {
				remembered, _ := e.predictions(model) // It has been taught.
				wanted.add(&e.Lesson, remembered)
			}
		}
		known.entries = nil // Once is enough.
		return wanted.contradiction(l, predictions[l])
	})
	if tokens > MaxRemembered {
		return nil, nil, fmt.Errorf("the memories come to more than %d tokens; write them in several goes", MaxRemembered)
	}
	return lessons, skipped, err
}

// prompt is the context with its subject filled in.
func (l Lesson) prompt() string {
	if l.Subject == "" {
		return l.Context
	}
	return subject.Fill(l.Context, l.Subject)
}

// key is the same for lessons of which the newer replaces the older.
func (l Lesson) key() string {
	if l.Subject == "" && l.Chat {
		return fmt.Sprintf("%q %q %q", l.Context, l.System, l.Messages)
	}
	return l.prompt()
}

// names are those that fire a fact's slot.
func (l Lesson) names() []string { return append([]string{l.Subject}, l.Aliases...) }

// posed returns a fact's frame, and its cue there.
func (l Lesson) posed(model *yat.Model) (frame subject.Frame, cue subject.Cue, err error) {
	if frame, err = frameOf(model, l.Setting); err == nil {
		cue, err = frame.Pose(model, l.Context, l.Subject, l.Continuation)
	}
	return frame, cue, err
}

// write puts the lesson as the model will keep it.
func (l *Lesson) write(model *yat.Model) (err error) {
	if l.Subject != "" {
		if l.Context, err = Template(l.Context, l.Subject); err != nil {
			return err
		}
	}
	if l.Subject == "" && len(l.Aliases) > 0 {
		return l.refused(errors.New("it has aliases and no subject; give the subject that they stand for"))
	}
	l.Aliases = slices.Clone(l.Aliases)
	for i, alias := range l.Aliases {
		l.Aliases[i] = strings.TrimSpace(alias)
	}
	l.Aliases = slices.DeleteFunc(l.Aliases, func(alias string) bool { return alias == "" })
	if l.Chat = l.IsChat() || l.Subject != "" && asks(model, l.Context); l.Chat && l.Subject != "" {
		l.Continuation = strings.TrimSpace(l.Continuation)
	} else if !l.Verbatim && !l.Chat {
		l.Continuation = yat.Spaced(model, l.prompt(), l.Continuation)
	}
	if l.Verbatim = false; l.Continuation == "" {
		return l.refused(errors.New("the continuation is empty; give at least one character"))
	}
	_, promptErr := model.Encode(l.prompt())
	_, answerErr := model.Encode(l.Continuation)
	if err = cmp.Or(promptErr, answerErr); err == nil && l.Subject != "" {
		_, _, err = l.posed(model)
	}
	if err != nil {
		return l.refused(err)
	}
	return nil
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
	from, to, err := names.FindSubject(prompt, name, 0)
	if twice, ok := errors.AsType[*names.AmbiguousSubjectError](err); ok {
		return "", fmt.Errorf("the subject %q is in the prompt %q %d times; write {} in place of those that are meant", name, prompt, twice.Count)
	} else if err != nil {
		return "", err
	}
	return prompt[:from] + subject.Blank + prompt[to:], nil
}
