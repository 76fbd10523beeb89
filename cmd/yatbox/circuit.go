package main

import (
	"bytes"
	"cmp"
	"errors"
	"path/filepath"

	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/whitebox/circuit"
	"github.com/yatbox/yatbox/whitebox/plot"
	"github.com/yatbox/yatbox/yat"
)

type circuitCommands struct {
	Graph     graphCommand     `cmd:"" help:"Trace one answer back through slots to the prompt."`
	Circuit   circuitCommand   `cmd:"" help:"Find the few slots that carry a task, and check them."`
	Intervene interveneCommand `cmd:"" help:"Restore or ablate heads, FFNs and slots on a task."`
	Task      taskCommand      `cmd:"" help:"Print a built-in task, to read or edit."`
}

type taskCommand struct {
	Name string `arg:"" enum:"ioi,greater-than,agreement" help:"ioi, greater-than or agreement."`
}

func (c *taskCommand) Run(s *session) error { return s.print(circuit.OpenTask(c.Name)) }

type taskFlag struct {
	Task string `required:"" placeholder:"F" help:"JSON, JSON Lines or CSV with clean, corrupt, answer and wrong; or ioi, greater-than or agreement."`
	fieldFlag
}

// loadWith reads the task before the model, which takes longer.
func (f taskFlag) loadWith(s *session, flags modelFlags) (*yat.Model, circuit.Task, error) {
	task, err := circuit.OpenTask(f.Task, f.Field)
	if err != nil {
		return nil, task, err
	}
	model, err := flags.load(s)
	return model, task, err
}

func (c *attributeCommand) overTask(s *session) error {
	model, task, err := taskFlag{c.Task, c.fieldFlag}.loadWith(s, c.modelFlags)
	if err != nil {
		return err
	}
	return s.print(circuit.Attribute(s.ctx, model, circuit.AttributeRequest{Task: task, Pairs: c.Pairs.orZero()}))
}

type methodFlag struct {
	Method circuit.Method `enum:"relevance,gradient" default:"relevance" help:"Score slots by relevance, or by the plain gradient."`
}

// saveFigure draws a figure, if there is a path for it.
func saveFigure(path string, figure func() *plot.Figure) error {
	if path == "" {
		return nil
	}
	image, err := figure().PNG()
	if err != nil {
		return err
	}
	return outfile.Write(path, bytes.NewReader(image))
}

type interveneCommand struct {
	modelFlags
	taskFlag
	Over     circuit.Over `placeholder:"KIND" help:"Restore each of these in the corrupt run: heads, ffns or residual."`
	Position *int         `placeholder:"P" help:"Restore heads at this position only."`
	Head     []typed      `placeholder:"L.H" help:"Ablate these heads in the clean run; L.H@P at one position."`
	Slot     []typed      `placeholder:"L:U" help:"Ablate these slots too; L:U@P at one position."`
	To       circuit.To   `placeholder:"WHAT" help:"Ablate to zero, mean or corrupt. Default: mean."`
	Pairs    *count       `placeholder:"N" help:"The most pairs to run. Default: 20, or 100 to ablate."`
	PNG      string       `placeholder:"FILE" help:"Also save the heat map."`
	forceFlag
}

func (c *interveneCommand) Validate() error {
	switch ablating := len(c.Head)+len(c.Slot) > 0; {
	case ablating == (c.Over != ""):
		return errors.New("give either --over heads, ffns or residual, or what to ablate with --head and --slot")
	case ablating && (c.PNG != "" || c.Position != nil):
		return errors.New("--png and --position go with --over")
	case !ablating && c.To != "":
		return errors.New("--to goes with --head and --slot")
	}
	return nil
}

func (c *interveneCommand) Run(s *session) error {
	if c.Over == "" {
		return c.ablate(s)
	}
	if err := s.claim(&c.PNG, c.Force); err != nil {
		return err
	}
	model, task, err := c.loadWith(s, c.modelFlags)
	if err != nil {
		return err
	}
	patching, err := circuit.Intervene(s.ctx, model, circuit.InterveneRequest{
		Task: task, Over: c.Over, Position: c.Position, Pairs: c.Pairs.orZero(), Progress: s.progress("restoring"),
	})
	if err != nil {
		return err
	}
	return s.print(patching, saveFigure(c.PNG, func() *plot.Figure { return plot.Patching(patching) }))
}

func (c *interveneCommand) ablate(s *session) error {
	heads, headErr := parseAll(c.Head, circuit.ParseHead)
	slots, slotErr := parseAll(c.Slot, circuit.ParseUnit)
	if err := cmp.Or(headErr, slotErr); err != nil {
		return err
	}
	model, task, err := c.loadWith(s, c.modelFlags)
	if err != nil {
		return err
	}
	return s.print(circuit.Ablate(s.ctx, model, circuit.AblateRequest{
		Task: task, Heads: heads, Slots: slots, To: c.To, Pairs: c.Pairs.orZero(), Progress: s.progress("ablating"),
	}))
}

func parseAll[T any](texts []typed, parse func(string) (T, error)) (all []T, err error) {
	all = make([]T, len(texts))
	for i := 0; i < len(texts) && err == nil; i++ {
		all[i], err = parse(string(texts[i]))
	}
	return all, err
}

type circuitCommand struct {
	modelFlags
	taskFlag
	Test  string `placeholder:"F" help:"The pairs to score the circuit on. Default: some of the task's that did not choose it."`
	Nodes *count `placeholder:"N" help:"The circuit's size. Default: 100."`
	Sizes []int  `placeholder:"N" help:"The other sizes to try. Default: 10,20,50,100,200,500."`
	Pairs *count `placeholder:"N" help:"The most pairs to choose by, and to score on. Default: 100."`
	methodFlag
	Seed uint64 `placeholder:"S" help:"Fixes the random sets."`
	PNG  string `placeholder:"FILE" help:"Also save the curves."`
	forceFlag
}

func (c *circuitCommand) Run(s *session) error {
	if err := s.claim(&c.PNG, c.Force); err != nil {
		return err
	}
	r := circuit.FindRequest{Nodes: c.Nodes.orZero(), Sizes: c.Sizes, Pairs: c.Pairs.orZero(), Method: c.Method, Seed: c.Seed, Progress: s.progress("running")}
	if c.Test != "" {
		test, err := circuit.OpenTask(c.Test, c.Field)
		if err != nil {
			return err
		}
		r.Test = &test
	}
	model, task, err := c.loadWith(s, c.modelFlags)
	if err != nil {
		return err
	}
	r.Task = task
	found, err := circuit.Find(s.ctx, model, r)
	if err != nil {
		return err
	}
	return s.print(found, saveFigure(c.PNG, func() *plot.Figure { return plot.Circuit(found) }))
}

type graphCommand struct {
	modelFlags
	Prompt typed  `required:"" placeholder:"P" help:"The text before the token; at most 128 tokens."`
	Token  *token `placeholder:"T" help:"Default: the model's prediction."`
	Versus *token `placeholder:"T" help:"Explain the difference from this token's logit."`
	Slot   typed  `placeholder:"L:U" help:"Explain this slot at the last token, or L:U@P at another."`
	Nodes  count  `default:"150" help:"How many slots to keep; at most 500."`
	methodFlag
	Corpus string `placeholder:"F" help:"Text on which to take the slots' means. Default: a built-in passage."`
	textFlags
	Out string `placeholder:"G" help:"Also save the graph in Neuronpedia's format."`
	PNG string `placeholder:"FILE" help:"Also draw its top slots."`
	forceFlag
}

func (c *graphCommand) Run(s *session) error {
	if err := cmp.Or(s.claim(&c.Out, c.Force), s.claim(&c.PNG, c.Force)); err != nil {
		return err
	}
	model, err := c.load(s)
	if err != nil {
		return err
	}
	r, err := c.request(s, model)
	if err != nil {
		return err
	}
	g, err := circuit.Graph(s.ctx, model, r)
	if err != nil {
		return err
	}
	if c.Out != "" {
		file, err := g.Neuronpedia(filepath.Base(cmp.Or(c.Model, "yatbox")))
		if err != nil {
			return err
		}
		if err := outfile.Write(c.Out, bytes.NewReader(file)); err != nil {
			return err
		}
	}
	return s.print(g, saveFigure(c.PNG, func() *plot.Figure { return plot.Graph(g, 24) }))
}

func (c *graphCommand) request(s *session, model *yat.Model) (r circuit.GraphRequest, err error) {
	r = circuit.GraphRequest{Prompt: c.Prompt.String(), Nodes: int(c.Nodes), Method: c.Method}
	if r.TokenID, err = optional(c.Token, model); err != nil {
		return r, err
	}
	if r.VersusID, err = optional(c.Versus, model); err != nil {
		return r, err
	}
	if c.Slot != "" {
		r.Slot = new(circuit.Unit)
		if *r.Slot, err = circuit.ParseUnit(string(c.Slot)); err != nil {
			return r, err
		}
	}
	if c.Corpus != "" {
		r.Text, err = c.whole(s, c.Corpus)
		s.count(model, r.Text)
	}
	return r, err
}
