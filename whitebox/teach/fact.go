package teach

import (
	"errors"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
	"github.com/yatbox/yatbox/yat"
)

// A Fact is a statement to change, or a question and its answer, with prompts that test the change; see [data.Fact].
type Fact data.Fact

// Text is the prompt with its subject.
func (f Fact) Text() string { return prompts.Fill(f.Prompt, strings.TrimSpace(f.Subject)) }

// MaxFacts is the most facts that one call takes.
const MaxFacts = 10_000

// LoadFacts reads JSON, JSON Lines or CSV; docs/formats.md lists the fields.
// A bad record stays in the list with its fault, for [Edit] to name.
func LoadFacts(path string, fields ...records.Fields) ([]Fact, error) {
	read, err := data.ReadFacts(path, true, fields...)
	if err != nil {
		return nil, err
	}
	facts := make([]Fact, len(read))
	for i, fact := range read {
		if template, err := Template(fact.Prompt, fact.Subject); err == nil {
			fact.Prompt = template
			fact.Subject = strings.TrimSpace(fact.Subject)
		}
		facts[i] = Fact(fact)
	}
	return facts, nil
}

// Usable returns the facts that a model can be given and scored on, and names the rest, as
// [Teachable] does. Every function of this package works on just those.
func Usable(model *yat.Model, given []Fact) (facts []Fact, skipped records.Skipped, err error) {
	if len(given) == 0 {
		return nil, nil, errors.New("there are no facts; give one or more")
	}
	lessons := make([]Lesson, len(given))
	for i, f := range given {
		if f.Fault == nil {
			f.Fault = f.check(model)
		}
		lessons[i] = f.lesson()
	}
	lessons, skipped, err = Teachable(model, lessons)
	for _, lesson := range lessons {
		f := given[lesson.Record-1]
		f.Prompt = lesson.Context
		f.Subject = lesson.Subject
		f.Setting = lesson.Setting
		f.Origin = lesson.Origin
		facts = append(facts, f)
	}
	return facts, skipped, err
}

// editable is [Usable] within the limit.
func editable(model *yat.Model, facts []Fact) ([]Fact, records.Skipped, error) {
	if len(facts) > MaxFacts {
		return nil, nil, fmt.Errorf("there are %d facts; the limit is %d", len(facts), MaxFacts)
	}
	return Usable(model, facts)
}

func (f Fact) check(model *yat.Model) error {
	if _, err := Template(f.Prompt, f.Subject); err != nil {
		return err
	}
	switch fresh := strings.TrimSpace(f.New); fresh {
	case "":
		return fmt.Errorf("%q has no new answer", f.Text())
	case strings.TrimSpace(f.True):
		return fmt.Errorf("the new answer to %q is its true one, %q; change it, or leave the true one out",
			f.Text(), fresh)
	}
	_, err := newEvaluation(model, []Fact{f}, false)
	return err
}

func (f Fact) lesson() Lesson {
	return Lesson{
		Context: f.Prompt, Continuation: f.New, Name: f.Name, Subject: f.Subject, Aliases: f.Aliases,
		Setting: f.Setting, Verbatim: f.Verbatim, Origin: f.Origin,
	}
}

// spaced is an answer as it follows a prompt.
func (f Fact) spaced(model *yat.Model, prompt, answer string) string {
	if f.Verbatim {
		return answer
	}
	return yat.Spaced(model, prompt, answer)
}

// encode returns a usable fact's prompt, after a prefix, with its new answer. It also returns where each mention of
// the subject ends.
func (f Fact) encode(model *yat.Model, prefix string) (pair prompts.Pair, subjectEnds []int, err error) {
	lesson := f.lesson()
	lesson.Context = prefix + f.Prompt
	if !f.Chat {
		lesson.Continuation = f.spaced(model, f.Text(), f.New)
	}
	frame, pair, err := lesson.encode(model)
	if err != nil {
		return pair, nil, err
	}
	subjectEnds, err = frame.SubjectEnds(model, lesson.Context, f.Subject)
	return pair, subjectEnds, err
}
