package main

import (
	"bytes"
	"os"
	"strings"

	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/plot"
)

type lookCommands struct {
	Read      readCommand      `cmd:"" help:"Show what slots write."`
	Attribute attributeCommand `cmd:"" help:"Split a logit over heads and slots."`
	Contexts  contextsCommand  `cmd:"" help:"Show what fires each slot."`
	Peak      peakCommand      `cmd:"" help:"Measure the peak weight of each token of a text."`
	Novelty   noveltyCommand   `cmd:"" help:"Score how unfamiliar a text is."`
	Lens      lensCommand      `cmd:"" help:"Show the prediction after each layer."`
	Trace     traceCommand     `cmd:"" help:"Find where a fact is kept, by causal tracing."`
}

type readCommand struct {
	modelFlags
	layerFlag
	Slot   []int         `placeholder:"U" help:"Default: all. With --json, these come with their keys and values."`
	Writes *typed        `placeholder:"T" help:"Find the five slots that best write this token."`
	Lens   whitebox.Lens `default:"exact" help:"exact folds in the final LayerNorm; raw is the post's."`
	Top    count         `default:"6" help:"How many tokens to show for a slot."`
}

func (c *readCommand) Run(s *session) error {
	model := c.open(s)
	o := whitebox.ReadOptions{Slots: c.Slot, Lens: c.Lens, Top: int(c.Top)}
	if c.Writes != nil {
		return s.print(whitebox.Writers(model, c.in(model), c.Writes.String(), 5, o))
	}
	reading := must(whitebox.Read(model, c.in(model), o))
	if len(c.Slot) == 0 {
		for i := range reading.Slots {
			slot := &reading.Slots[i]
			slot.Key, slot.Gate, slot.Value = nil, nil, nil
		}
	}
	return s.print(reading, nil)
}

type attributeCommand struct {
	modelFlags
	Prompt typed  `required:"" placeholder:"P" help:"The text before the token."`
	Token  *typed `placeholder:"T" help:"Default: the model's prediction."`
	Versus *typed `placeholder:"T" help:"Explain the difference from this token's logit."`
}

func (c *attributeCommand) Run(s *session) error {
	var options []whitebox.AttributeOption
	if c.Token != nil {
		options = append(options, whitebox.Token(c.Token.String()))
	}
	if c.Versus != nil {
		options = append(options, whitebox.Versus(c.Versus.String()))
	}
	return s.print(whitebox.Attribute(c.open(s), c.Prompt.String(), options...))
}

type peakCommand struct {
	modelFlags
	layerFlag
	File string `arg:"" optional:"" help:"Default: standard input."`
}

func (c *peakCommand) Run(s *session) error {
	model := c.open(s)
	return s.print(whitebox.Peak(s.ctx, model, c.in(model), must(s.text(c.File))))
}

type noveltyCommand struct {
	modelFlags
	File string `arg:"" optional:"" help:"Default: standard input."`
}

func (c *noveltyCommand) Run(s *session) error {
	return s.print(whitebox.Novelty(s.ctx, c.open(s), must(s.text(c.File))))
}

type lensCommand struct {
	modelFlags
	Prompt typed `required:"" placeholder:"P" help:"The text before the prediction."`
	Top    count `default:"5" help:"How many tokens to show for a layer."`
}

func (c *lensCommand) Run(s *session) error {
	return s.print(whitebox.LogitLens(c.open(s), c.Prompt.String(), int(c.Top)))
}

type traceCommand struct {
	modelFlags
	Prompt  typed  `required:"" placeholder:"P" help:"A statement without its last word."`
	Subject typed  `required:"" placeholder:"S" help:"The part of the prompt to drown in noise."`
	Answer  typed  `placeholder:"A" help:"With GPT-2's leading space. Default: the model's prediction."`
	Window  count  `default:"1" help:"How many layers' MLPs or attention to restore at once."`
	Seed    uint64 `placeholder:"S" help:"Fixes the noise."`
	PNG     string `placeholder:"FILE" help:"Also save the heat maps."`
	forceFlag
}

func (c *traceCommand) Run(s *session) error {
	check(s.claim(&c.PNG, c.Force))
	o := whitebox.TraceOptions{Answer: c.Answer.String(), Window: int(c.Window), Seed: c.Seed}
	trace := must(whitebox.Trace(s.ctx, c.open(s), c.Prompt.String(), c.Subject.String(), o))
	if c.PNG != "" {
		check(outfile.Write(c.PNG, bytes.NewReader(must(plot.Trace(trace).PNG()))))
	}
	return s.print(trace, nil)
}

type contextsCommand struct {
	modelFlags
	layerFlag
	corpusFlag
	Slot []int  `placeholder:"U" help:"Default: all."`
	Top  count  `default:"8" help:"How many contexts to keep for a slot."`
	HTML string `placeholder:"FILE" help:"Save a page in which to browse and search the slots."`
	forceFlag
}

func (c *contextsCommand) Run(s *session) error {
	check(s.claim(&c.HTML, c.Force))
	model, text := c.open(s), s.stdin
	if c.Corpus == "" {
		text = strings.NewReader(must(c.text(s)))
	} else if c.Corpus != "-" {
		file := must(os.Open(c.Corpus))
		defer file.Close()
		text = file
	}
	o := whitebox.ContextOptions{Slots: c.Slot, Top: int(c.Top), Ablating: s.progress("removing slots")}
	catalogue := must(whitebox.Contexts(s.ctx, model, c.in(model), text, o))
	if c.HTML != "" {
		check(outfile.Write(c.HTML, strings.NewReader(string(plot.Page(catalogue)))))
		if !s.json {
			return s.print(saved{c.HTML}, nil)
		}
	}
	return s.print(catalogue, nil)
}
