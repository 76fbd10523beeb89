package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

// taughtFlags save a model whose memories have changed.
type taughtFlags struct {
	Out string `required:"" placeholder:"PATH" help:"Where to save the model. A name that ends in .patch gets just its memories, for --patch."`
	forceFlag
}

func (f *taughtFlags) Validate() error { return outFlags{Out: f.Out}.Validate() }

func (f *taughtFlags) asPatch() bool { return filepath.Ext(f.Out) == ".patch" }

// claim lets a model, but not a patch, take the place of the model that was read.
func (f *taughtFlags) claim(s *session, model *string) error {
	if f.asPatch() {
		return s.claim(&f.Out, f.Force)
	}
	return s.claim(&f.Out, f.Force, model)
}

func (f *taughtFlags) save(before, after *yat.Model) error {
	if !f.asPatch() {
		return after.Save(f.Out)
	}
	return yat.NewPatch(before, nil, after.Written()).Save(f.Out)
}

type rememberCommand struct {
	modelFlags
	corpusFlag
	taughtFlags
	Prompt   typed  `placeholder:"P" xor:"prompt" help:"The context."`
	Text     typed  `placeholder:"T" xor:"text" help:"How the model should continue it."`
	Name     typed  `placeholder:"N" xor:"name" help:"The memory's name. Default: made from its first words."`
	Lessons  string `placeholder:"F" xor:"prompt,text,name" help:"Many at once: JSON, JSON Lines or CSV with context and continuation, or facts. --field then names theirs, but text= the corpus's."`
	Verbatim bool   `help:"Put no space between a word of the prompt and a word of the text."`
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
	return fmt.Sprintf("%s\nvalidation loss %+.5f", r.Remembered, *r.Cost)
}

func (c *rememberCommand) Run(s *session) error {
	if err := c.claim(s, &c.Model); err != nil {
		return err
	}
	lessons, err := c.lessons()
	if err != nil {
		return err
	}
	model, err := c.load(s)
	if err != nil {
		return err
	}
	corpus, err := c.tokenized(s, model)
	if err == nil {
		_, err = corpus.ValidationWindows(model.TextWindow())
	}
	if err != nil && len(c.Corpus) > 0 {
		return err
	} else if err != nil {
		corpus = nil
		s.note("the cost in validation loss is not measured; give the model's text with --corpus")
	}
	var result remembered
	if result.Remembered, err = whitebox.Teach(s.ctx, model, whitebox.Teaching{Lessons: lessons}); err != nil {
		return err
	}
	if err := c.save(model, result.Model); err != nil {
		return err
	}
	if corpus != nil {
		cost, err := whitebox.Cost(s.ctx, model, result.Model, corpus)
		if err != nil {
			return fmt.Errorf("%s was saved, but its cost was not measured: %w", c.Out, err)
		}
		result.Cost = &cost
	}
	return s.print(result, nil)
}

func (c *rememberCommand) lessons() (lessons []whitebox.Lesson, err error) {
	switch {
	case c.Lessons != "":
		fields := c.Field
		if c.Field = nil; fields["text"] != "" && len(c.Corpus) > 0 {
			c.Field = data.Fields{"text": fields["text"]}
			delete(fields, "text")
		}
		lessons, err = teach.LoadLessons(c.Lessons, fields)
	case c.Prompt == "" || c.Text == "":
		err = errors.New("give --prompt and --text, each of one character or more, or --lessons")
	default:
		lessons = []whitebox.Lesson{{Context: c.Prompt.String(), Continuation: c.Text.String(), Name: c.Name.String()}}
	}
	for i := range lessons {
		lessons[i].Verbatim = lessons[i].Verbatim || c.Verbatim
	}
	return lessons, err
}

type memoriesCommand struct{ modelFlags }

func (c *memoriesCommand) Run(s *session) error {
	model, err := c.load(s)
	if err != nil {
		return err
	}
	return s.print(whitebox.Memories(model))
}

type forgetCommand struct {
	modelFlags
	taughtFlags
	Name []typed `placeholder:"N" sep:"none" help:"A memory to forget, as the memories command lists it. Default: all."`
	Slot []int   `placeholder:"U" help:"Forget the memories that use this slot of the last layer."`
}

func (c *forgetCommand) Run(s *session) error {
	if err := c.claim(s, &c.Model); err != nil {
		return err
	}
	model, err := c.load(s)
	if err != nil {
		return err
	}
	forgetting := whitebox.Forgetting{Slots: c.Slot}
	for _, name := range c.Name {
		forgetting.Names = append(forgetting.Names, name.String())
	}
	forgotten, err := whitebox.ForgetAll(s.ctx, model, forgetting)
	if err != nil {
		return err
	}
	return s.print(forgotten, c.save(model, forgotten.Model))
}
