package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/plot"
	"github.com/yatbox/yatbox/yat"
)

type lookCommands struct {
	Read      readCommand      `cmd:"" help:"Show what slots write."`
	Attribute attributeCommand `cmd:"" help:"Split a logit over heads and slots."`
	Contexts  contextsCommand  `cmd:"" help:"Show what fires each slot."`
	Peak      peakCommand      `cmd:"" help:"Measure the peak weight of each token of a text."`
	Novelty   noveltyCommand   `cmd:"" help:"Score how unfamiliar a text is."`
	Lens      lensCommand      `cmd:"" help:"Show the prediction after each layer."`
	Trace     traceCommand     `cmd:"" help:"Find where a fact is kept, by causal tracing."`
	Attention attentionCommand `cmd:"" help:"Show where attention heads look."`
	Record    recordCommand    `cmd:"" help:"Save the activations on a text, for Python."`
}

type readCommand struct {
	modelFlags
	layerFlag
	Slot   []int         `placeholder:"U" help:"Default: all. With --json, these come with their keys and values."`
	Writes *token        `placeholder:"T" help:"Find the five slots that best write this token: its text, or id:N."`
	Lens   whitebox.Lens `default:"exact" help:"exact folds in the final norm, and measures against the mean token; raw is the post's."`
	Top    count         `default:"6" help:"How many tokens to show for a slot."`
}

func (c *readCommand) Run(s *session) error {
	model, err := c.load(s)
	if err != nil {
		return err
	}
	o := whitebox.ReadOptions{Slots: c.Slot, Lens: c.Lens, Top: int(c.Top)}
	if id, err := optional(c.Writes, model); err != nil {
		return err
	} else if id != nil {
		return s.print(whitebox.WritersOf(model, c.in(model), *id, 5, o))
	}
	reading, err := whitebox.Read(model, c.in(model), o)
	if err == nil && len(c.Slot) == 0 {
		for i := range reading.Slots {
			slot := &reading.Slots[i]
			slot.Key, slot.Gate, slot.Value = nil, nil, nil
		}
	}
	return s.print(reading, err)
}

// optional returns the id of a token flag, or nil if it was not given.
func optional(t *token, model *yat.Model) (*int32, error) {
	if t == nil {
		return nil, nil
	}
	id, err := t.in(model)
	return &id, err
}

type queryFlags struct {
	Prompt   typed `required:"" placeholder:"P" help:"The text before the prediction."`
	Position *int  `placeholder:"N" help:"Ask about the prediction after this token, from 0 with the start token. Default: the last."`
}

func (f queryFlags) query() whitebox.Query {
	return whitebox.Query{Prompt: f.Prompt.String(), Position: f.Position}
}

type attributeCommand struct {
	modelFlags
	Prompt   typed  `required:"" xor:"subject" placeholder:"P" help:"The text before the prediction."`
	Task     string `required:"" xor:"subject,position,token,versus,raw" placeholder:"F" help:"Or average the logit difference over a task; see intervene."`
	Pairs    *count `placeholder:"N" help:"The most pairs of the task to run. Default: 20."`
	Position *int   `xor:"position" placeholder:"N" help:"Ask about the prediction after this token, from 0 with the start token. Default: the last."`
	Token    *token `xor:"token" placeholder:"T" help:"Its text, or id:N. Default: the model's prediction."`
	Versus   *token `xor:"versus" placeholder:"T" help:"Explain the difference from this token's logit."`
	Raw      bool   `xor:"raw" help:"Leave in each part what it adds to all tokens alike, as the post does."`
	fieldFlag
}

func (c *attributeCommand) Run(s *session) error {
	if c.Task != "" {
		return c.overTask(s)
	}
	model, err := c.load(s)
	if err != nil {
		return err
	}
	token, tokenErr := optional(c.Token, model)
	versus, versusErr := optional(c.Versus, model)
	if err := cmp.Or(tokenErr, versusErr); err != nil {
		return err
	}
	return s.print(whitebox.AttributeAt(s.ctx, model, whitebox.AttributeRequest{Query: queryFlags{c.Prompt, c.Position}.query(), TokenID: token, VersusID: versus, Raw: c.Raw}))
}

type lensCommand struct {
	modelFlags
	queryFlags
	Top count `default:"5" help:"How many tokens to show for a layer."`
}

func (c *lensCommand) Run(s *session) error {
	model, err := c.load(s)
	if err != nil {
		return err
	}
	return s.print(whitebox.LogitLensAt(s.ctx, model, whitebox.LensRequest{Query: c.query(), Top: int(c.Top)}))
}

type traceCommand struct {
	modelFlags
	Prompt     typed  `required:"" placeholder:"P" help:"A statement without its last word."`
	Subject    typed  `required:"" placeholder:"S" help:"Whole words of the prompt, to drown in noise."`
	Occurrence *count `placeholder:"N" help:"Which one, from 1, if the prompt has the subject more than once."`
	Answer     typed  `placeholder:"A" help:"It gets a space before it where a writer would put one. Default: the model's prediction."`
	Verbatim   bool   `help:"Put no space before the answer."`
	Window     count  `default:"1" help:"How many layers' MLPs or attention to restore at once."`
	Seed       uint64 `placeholder:"S" help:"Fixes the noise."`
	PNG        string `placeholder:"FILE" help:"Also save the heat maps."`
	forceFlag
}

func (c *traceCommand) Run(s *session) error {
	if err := s.claim(&c.PNG, c.Force); err != nil {
		return err
	}
	model, err := c.load(s)
	if err != nil {
		return err
	}
	o := whitebox.TraceOptions{Answer: c.Answer.String(), Occurrence: c.Occurrence.orZero(), Window: int(c.Window), Seed: c.Seed, Progress: s.progress("restoring states")}
	if !c.Verbatim {
		o.Answer = yat.Spaced(model, c.Prompt.String(), o.Answer)
	}
	trace, err := whitebox.Trace(s.ctx, model, c.Prompt.String(), c.Subject.String(), o)
	if _, ambiguous := errors.AsType[*data.AmbiguousSubjectError](err); ambiguous {
		return fmt.Errorf("%w with --occurrence", err)
	}
	if err != nil || c.PNG == "" {
		return s.print(trace, err)
	}
	image, err := plot.Trace(trace).PNG()
	if err != nil {
		return err
	}
	return s.print(trace, outfile.Write(c.PNG, bytes.NewReader(image)))
}
