package main

import (
	"errors"
	"fmt"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/whitebox"
)

type rememberCommand struct {
	modelFlags
	corpusFlag
	outFlags
	Prompt  typed  `placeholder:"P" xor:"prompt" help:"The context."`
	Text    typed  `placeholder:"T" xor:"text" help:"How the model should continue it."`
	Lessons string `placeholder:"F" xor:"prompt,text" help:"Many at once: a JSON list of {\"context\", \"continuation\"}."`
}

type remembered struct {
	*whitebox.Remembered
	// Cost is the rise in validation loss. It is null where there is no corpus to measure it on.
	Cost *float64 `json:"cost"`
}

func (r remembered) String() string {
	if r.Cost == nil {
		return r.Remembered.String()
	}
	return fmt.Sprintf("%s; validation loss %+.5f", r.Remembered, *r.Cost)
}

func (c *rememberCommand) Run(s *session) error {
	check(s.claim(&c.Out, c.Force, &c.Model))
	lessons := []whitebox.Lesson{{Context: c.Prompt.String(), Continuation: c.Text.String()}}
	if c.Lessons != "" {
		lessons = nil
		check(data.ReadJSON(c.Lessons, &lessons))
	} else if c.Prompt == "" || c.Text == "" {
		return errors.New("give --prompt and --text, each of one character or more, or --lessons")
	}
	model := c.open(s)
	result := remembered{Remembered: must(whitebox.RememberAll(s.ctx, model, lessons))}
	corpus, err := c.tokenized(s, model)
	if err != nil && len(c.Corpus) == 0 {
		s.note("the cost in validation loss was not measured; give the model's text with --corpus")
	} else {
		result.Cost = new(must(whitebox.Cost(s.ctx, model, result.Model, must(corpus, err))))
	}
	return s.print(result, result.Model.Save(c.Out))
}

type forgetCommand struct {
	modelFlags
	outFlags
	Slot []int `placeholder:"U" help:"Default: every remembered slot."`
}

type forgotten struct {
	Slots int `json:"slots"`
}

func (f forgotten) String() string { return fmt.Sprintf("removed %d slots", f.Slots) }

func (c *forgetCommand) Run(s *session) error {
	check(s.claim(&c.Out, c.Force, &c.Model))
	before := c.open(s)
	after, layer := must(whitebox.Forget(before, c.Slot...)), before.LastLayer()
	return s.print(forgotten{before.Slots(layer) - after.Slots(layer)}, after.Save(c.Out))
}
