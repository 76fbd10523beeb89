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
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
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
		lessons[i] = Lesson{
			Context: Lesson{Context: f.Prompt, Subject: f.Subject}.prompt(), Continuation: f.New,
			Name: f.Name, Setting: f.Setting, Verbatim: f.Verbatim, Origin: f.Origin,
		}
	}
	return lessons, nil
}

// Teachable returns the lessons that a model can be taught, as it will keep them, and names the rest. Both sides of
// a contradiction are left out, as is a text that contradicts a memory which it does not replace. It is an error if
// none is left.
func Teachable(model *yat.Model, given []Lesson) ([]Lesson, records.Skipped, error) {
	if len(given) == 0 {
		return nil, nil, errors.New("there is nothing to remember")
	}
	known, err := ledgerOf(model)
	if err != nil {
		return nil, nil, err
	}
	s := &screening{
		model: model, remembered: known.entries,
		byKey: map[string][]*Lesson{}, byName: map[string][]*Lesson{},
		predictions: map[*Lesson][]prediction{}, wanted: targets{},
	}
	lessons, skipped, err := records.Sift(given, s.admit, s.checkDistinct, s.predict, s.checkConsistent)
	if s.textTokens > MaxRemembered {
		return nil, nil, fmt.Errorf("the memories come to more than %d tokens; write them in several goes",
			MaxRemembered)
	}
	return lessons, skipped, err
}

// A screening holds what [Teachable] learns of the lessons. Each of its checks sees them all before the next starts.
type screening struct {
	model         *yat.Model
	remembered    []entry // the model's memories, until their predictions are in wanted
	byKey, byName map[string][]*Lesson
	textTokens    int
	predictions   map[*Lesson][]prediction
	wanted        targets
}

func (s *screening) admit(l *Lesson) error {
	if err := l.normalise(s.model); err != nil {
		return err
	}
	s.byKey[l.key()] = append(s.byKey[l.key()], l)
	s.byName[l.Name] = append(s.byName[l.Name], l)
	return nil
}

// checkDistinct refuses lessons that have one prompt and different continuations, or one name and different prompts.
func (s *screening) checkDistinct(l *Lesson) error {
	for _, other := range s.byKey[l.key()] {
		if other.Continuation != l.Continuation {
			return fmt.Errorf("it continues %.60q with %.60q, and %s does so with %.60q; keep one",
				l.prompt(), l.Continuation, other.placeFrom(l), other.Continuation)
		}
	}
	if l.Name != "" && slices.ContainsFunc(s.byName[l.Name], func(o *Lesson) bool { return o.key() != l.key() }) {
		return fmt.Errorf("two lessons are named %q; rename one", l.Name)
	}
	return nil
}

// predict notes which token a text wants after each of its windows.
func (s *screening) predict(l *Lesson) error {
	if l.isFact() {
		return nil
	}
	continuation, _ := tokenizers.Continuation(s.model.Tokenizer(), l.Continuation) // normalise has encoded it.
	s.textTokens += len(continuation)
	if s.textTokens > MaxRemembered {
		return nil // The whole call is refused.
	}
	predictions, err := l.predictions(s.model)
	s.predictions[l] = predictions
	s.wanted.add(l, predictions)
	return err
}

// checkConsistent refuses a text that parts midway from another, or from a memory that will remain.
func (s *screening) checkConsistent(l *Lesson) error {
	if l.isFact() {
		return nil
	}
	for _, e := range s.remembered {
		if !e.isFact() && s.byKey[e.key()] == nil && s.byName[e.Name] == nil {
			predictions, _ := e.predictions(s.model) // It has been taught.
			s.wanted.add(&e.Lesson, predictions)
		}
	}
	s.remembered = nil
	return s.wanted.contradiction(l, s.predictions[l])
}

func (l Lesson) isFact() bool { return l.Subject != "" }

// prompt is the context with its subject filled in.
func (l Lesson) prompt() string {
	if !l.isFact() {
		return l.Context
	}
	return prompts.Fill(l.Context, l.Subject)
}

// key is the same for lessons of which the newer replaces the older.
func (l Lesson) key() string {
	if !l.isFact() && l.Chat {
		return fmt.Sprintf("%q %q %q", l.Context, l.System, l.Messages)
	}
	return l.prompt()
}

// names are those that fire a fact's slot.
func (l Lesson) names() []string { return append([]string{l.Subject}, l.Aliases...) }

// encode returns a fact's frame, and its prompt and answer in that frame. They must fit the context.
func (l Lesson) encode(model *yat.Model) (prompts.Frame, prompts.Pair, error) {
	frame, err := frameOf(model, l.Setting)
	if err != nil {
		return frame, prompts.Pair{}, err
	}
	pair, err := frame.Pair(model, l.prompt(), l.Continuation)
	if length, context := len(pair.Tokens()), model.Config().Context; err == nil && length > context {
		err = fmt.Errorf("it takes %d tokens, and the model's context holds %d; shorten it", length, context)
	}
	return frame, pair, err
}

// normalise puts the lesson as the model will keep it, or says why it can't be taught.
func (l *Lesson) normalise(model *yat.Model) error {
	if l.isFact() {
		template, err := Template(l.Context, l.Subject)
		if err != nil {
			return err
		}
		l.Context = template
		l.Subject = strings.TrimSpace(l.Subject)
	} else if len(l.Aliases) > 0 {
		return l.refused(errors.New("it has aliases and no subject; give the subject that they stand for"))
	}
	var aliases []string
	for _, alias := range l.Aliases {
		if trimmed := strings.TrimSpace(alias); trimmed != "" {
			aliases = append(aliases, trimmed)
		}
	}
	l.Aliases = aliases
	l.Chat = l.IsChat() || l.isFact() && isQuestion(model, l.Context)
	switch {
	case l.Chat && l.isFact():
		l.Continuation = strings.TrimSpace(l.Continuation)
	case !l.Chat && !l.Verbatim:
		l.Continuation = yat.Spaced(model, l.prompt(), l.Continuation)
	}
	l.Verbatim = false // The continuation is now as it will be written.
	if l.Continuation == "" {
		return l.refused(errors.New("the continuation is empty; give at least one character"))
	}
	_, promptErr := model.Encode(l.prompt())
	_, answerErr := model.Encode(l.Continuation)
	err := cmp.Or(promptErr, answerErr)
	if err == nil && l.isFact() {
		_, _, err = l.encode(model)
	}
	if err != nil {
		return l.refused(err)
	}
	return nil
}

func (l Lesson) refused(cause error) error {
	return fmt.Errorf("can't remember %.60q after %.60q: %w", l.Continuation, l.prompt(), cause)
}

// placeFrom names a lesson in a message about another.
func (l Lesson) placeFrom(other *Lesson) string {
	if l.Record == 0 {
		return "the memory " + l.Name
	}
	return strings.TrimPrefix(l.Place(), other.File+", ")
}

// Template returns a fact's prompt with {} where its subject is. A prompt without {} must spell the subject out once,
// as whole words. White space around the subject is no part of it.
func Template(prompt, subject string) (string, error) {
	subject = strings.TrimSpace(subject)
	if strings.Contains(prompt, prompts.Blank) && subject != "" {
		return prompt, nil
	}
	from, to, err := names.FindSubject(prompt, subject, 0)
	if ambiguous, ok := errors.AsType[*names.AmbiguousSubjectError](err); ok {
		return "", fmt.Errorf("the subject %q is in the prompt %q %d times; write {} in place of those that are meant",
			subject, prompt, ambiguous.Count)
	}
	if err != nil {
		return "", err
	}
	return prompt[:from] + prompts.Blank + prompt[to:], nil
}
