package main

import (
	"fmt"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/whitebox/rome"
)

type editCommands struct {
	Remember rememberCommand `cmd:"" help:"Write new slots that continue a prompt as told."`
	Forget   forgetCommand   `cmd:"" help:"Remove remembered slots."`
	Edit     editCommand     `cmd:"" help:"Change facts with ROME or MEMIT, and save a patch."`
	Layers   layersCommand   `cmd:"" help:"Score ROME in each layer, one fact at a time."`
}

type factFlags struct {
	modelFlags
	Facts      string `required:"" placeholder:"F" help:"A JSON list of CounterFact records."`
	Layers     []int  `placeholder:"L" help:"The layers to edit, or to try."`
	Covariance string `placeholder:"F" help:"A text file to measure the keys' covariance on. Default: text that the model samples."`
	Attention  bool   `help:"Edit attention's output matrix, as a control."`
}

func (f factFlags) options(s *session, counted string) rome.Options {
	o := rome.Options{Layers: f.Layers, Attention: f.Attention, Progress: s.progress(counted)}
	if f.Covariance != "" {
		o.Text = must(data.ReadFile(f.Covariance))
	}
	return o
}

type editCommand struct {
	factFlags
	outFlags
	Method rome.Method `default:"rome" help:"rome edits one fact after another; memit edits all at once, and suits many."`
}

type comparison struct {
	Before rome.Scores `json:"before"`
	After  rome.Scores `json:"after"`
}

func (c comparison) String() string { return fmt.Sprintf("before  %s\nafter   %s", c.Before, c.After) }

func (c *editCommand) Run(s *session) error {
	check(s.claim(&c.Out, c.Force))
	facts, o := must(rome.LoadFacts(c.Facts)), c.options(s, "fact")
	o.Method = c.Method
	model := c.open(s)
	before := must(rome.Evaluate(s.ctx, model, facts))
	s.note("editing; the first edit of a model also measures its keys' covariance, which is then cached")
	edited := must(rome.Edit(s.ctx, model, facts, o))
	check(edited.Patch.Save(c.Out))
	return s.print(comparison{before, must(rome.Evaluate(s.ctx, edited.Model, facts))}, nil)
}

type layersCommand struct{ factFlags }

type layerSweep struct {
	Before rome.Scores        `json:"before"`
	Layers []rome.LayerScores `json:"layers"`
}

func (l layerSweep) String() string {
	text := "unedited  " + l.Before.String()
	for _, layer := range l.Layers {
		text += "\n" + layer.String()
	}
	return text
}

func (c *layersCommand) Run(s *session) error {
	facts, model := must(rome.LoadFacts(c.Facts)), c.open(s)
	sweep := must(rome.SweepLayers(s.ctx, model, facts, c.options(s, "layer")))
	return s.print(layerSweep{must(rome.Evaluate(s.ctx, model, facts)), sweep}, nil)
}
