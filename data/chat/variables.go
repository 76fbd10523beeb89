package chat

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
	"time"
)

// Variables are what a template is given beside the messages, as transformers' chat_template_kwargs are.
// Their values are those of JSON.
type Variables map[string]any

const (
	// Thinking is the variable that turns a model's reasoning on or off.
	Thinking = "enable_thinking"
	// Date is the variable that fixes the day which a template writes, as in 2025-07-08. Without it, that is today.
	Date = "date"
)

// With returns the template with some variables set, over any that it has. A nil template stays nil.
func (t *Template) With(variables Variables) *Template {
	if t == nil || len(variables) == 0 {
		return t
	}
	changed := *t
	changed.variables = Variables{}
	maps.Copy(changed.variables, t.variables)
	maps.Copy(changed.variables, variables)
	return &changed
}

// Reads reports whether a variable can make a difference to the template.
func (t *Template) Reads(name string) bool {
	if t == nil {
		return false
	}
	if name == Date && strings.Contains(t.Source, "strftime_now") {
		return true
	}
	return regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `\b`).MatchString(t.Source)
}

// Thinks reports whether the template has a place for reasoning.
func (t *Template) Thinks() bool {
	return t != nil && (strings.Contains(t.Source, ThinkOpen) || strings.Contains(t.Source, ThinkClose) ||
		strings.Contains(t.Source, Thinking))
}

// SwitchesThinking reports whether the variable [Thinking] changes what a model reads before its reply.
func (t *Template) SwitchesThinking() bool {
	question := []Message{{Role: "user", Content: "Why?"}}
	on, _ := t.With(Variables{Thinking: true}).Prompt(question) // A template that fails has no switch.
	off, _ := t.With(Variables{Thinking: false}).Prompt(question)
	return on.Text != off.Text
}

func (v Variables) check() error {
	for _, name := range []string{"messages", "add_generation_prompt", "strftime_now", "raise_exception"} {
		if _, set := v[name]; set {
			return Refusal(fmt.Sprintf("the template's variable %s can't be set; leave it out", name))
		}
	}
	if value, set := v[Thinking]; set && value != true && value != false {
		return Refusal(fmt.Sprintf("the template's variable %s is %v; it must be true or false", Thinking, value))
	}
	_, err := v.day()
	return err
}

// day returns the moment that a template is told it is.
func (v Variables) day() (time.Time, error) {
	value, set := v[Date]
	if !set {
		return time.Now(), nil
	}
	day, err := time.ParseInLocation(time.DateOnly, fmt.Sprint(value), time.Local)
	if err != nil {
		return day, Refusal(fmt.Sprintf("the template's date is %.40q; give one such as 2025-07-08", fmt.Sprint(value)))
	}
	return day, nil
}
