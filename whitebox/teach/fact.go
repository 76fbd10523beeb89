// Package teach writes texts and facts into a model, and scores the result. A text or a fact can be a
// memory in new slots, which can be listed and forgotten; or a fact can be a change to the model's
// own weights, by ROME or MEMIT (Meng et al., 2022 and 2023).
package teach

import (
	"errors"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/whitebox/teach/internal/subject"
	"github.com/yatbox/yatbox/yat"
)

// A Fact is a statement to change, or a question and its answer, with prompts that test the change; see [data.Fact].
type Fact data.Fact

// Text is the prompt with its subject.
func (f Fact) Text() string { return subject.Fill(f.Prompt, f.Subject) }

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
		f.Prompt, f.Setting, f.Origin = lesson.Context, lesson.Setting, lesson.Origin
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
		return fmt.Errorf("the new answer to %q is its true one, %q; change it, or leave the true one out", f.Text(), fresh)
	}
	_, err := examOf(model, []Fact{f}, false)
	return err
}

func (f Fact) lesson() Lesson {
	return Lesson{Context: f.Prompt, Continuation: f.New, Name: f.Name, Subject: f.Subject, Aliases: f.Aliases, Setting: f.Setting, Verbatim: f.Verbatim, Origin: f.Origin}
}

// spaced is an answer as it follows a prompt.
func (f Fact) spaced(model *yat.Model, prompt, answer string) string {
	if f.Verbatim {
		return answer
	}
	return yat.Spaced(model, prompt, answer)
}

// cue poses a usable fact's new answer after a prefix.
func (f Fact) cue(model *yat.Model, prefix string) (subject.Cue, error) {
	lesson := f.lesson()
	if lesson.Context = prefix + f.Prompt; !f.Chat {
		lesson.Continuation = f.spaced(model, f.Text(), f.New)
	}
	_, cue, err := lesson.posed(model)
	return cue, err
}
