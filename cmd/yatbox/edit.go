package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

type editCommands struct {
	Remember rememberCommand `cmd:"" help:"Write new slots that continue a prompt as told."`
	Edit     editCommand     `cmd:"" help:"Change facts with slots, ROME or MEMIT, and save a patch."`
	Memories memoriesCommand `cmd:"" help:"List the texts and facts that a model was taught."`
	Forget   forgetCommand   `cmd:"" help:"Remove memories."`
	Layers   layersCommand   `cmd:"" help:"Score an edit in each layer."`
}

type factFlags struct {
	modelFlags
	Facts      string       `placeholder:"F" xor:"prompt,subject,answer" help:"JSON, JSON Lines or CSV with prompt, subject and target_new, or a published set such as CounterFact."`
	Prompt     typed        `placeholder:"P" xor:"prompt" help:"One fact's prompt, which spells its subject out or has {} for it."`
	Subject    typed        `placeholder:"S" xor:"subject" help:"What that fact is about."`
	Answer     typed        `placeholder:"A" xor:"answer" help:"Its new answer."`
	Method     teach.Method `default:"rome" help:"slots adds a slot for each subject and changes no weight; rome edits one subject after another; memit edits all at once."`
	Layers     []int        `placeholder:"L" help:"The layers to edit, or to try."`
	Covariance string       `placeholder:"F" help:"A text file to measure the keys' covariance on. Default: text that the model samples."`
	Attention  bool         `help:"Edit attention's output matrix, as a control."`
	fieldFlag
}

// read opens the small inputs before the model, so that a mistake in them is refused at once.
func (f factFlags) read(s *session) (model *yat.Model, facts []teach.Fact, o teach.Options, err error) {
	o = teach.Options{Method: f.Method, Layers: f.Layers, Attention: f.Attention}
	switch {
	case f.Facts != "":
		facts, err = teach.LoadFacts(f.Facts, f.Field)
	case f.Prompt == "" || f.Subject == "" || f.Answer == "":
		err = errors.New("give --facts, or one fact with --prompt, --subject and --answer")
	default:
		facts = []teach.Fact{{Prompt: f.Prompt.String(), Subject: f.Subject.String(), New: f.Answer.String()}}
	}
	if err == nil && f.Covariance != "" {
		o.Text, err = data.ReadFiles(f.Covariance)
	}
	if err == nil {
		model, err = f.load(s)
	}
	if err == nil {
		memory.CollectSooner(model.Size())
	}
	return model, facts, o, err
}

// stages shows each stage of a job on a meter of its own.
func (s *session) stages() progress.Listener {
	current, show := "", func(int, int) {}
	return func(stage string, done, total int) {
		if stage != current {
			s.clearProgress()
			current, show = stage, s.progress(stage)
		}
		show(done, total)
	}
}

type editCommand struct {
	factFlags
	outFlags
	Name typed   `placeholder:"N" help:"The name of one fact's memory, with --method slots. Default: made from its subject."`
	Try  []typed `placeholder:"P" sep:"none" help:"Also continue this prompt, before and after."`
}

type editReport struct {
	*teach.Comparison
	Taught      *whitebox.Remembered `json:"taught"`
	Generations []generations        `json:"generations,omitempty"`
}

type generations struct {
	Prompt string `json:"prompt"`
	Before string `json:"before"`
	After  string `json:"after"`
}

func (r editReport) String() string {
	var text strings.Builder
	if r.Taught.Total > 0 {
		fmt.Fprintln(&text, r.Taught)
	}
	for _, g := range r.Generations {
		fmt.Fprintf(&text, "%q\n  before  %q\n  after   %q\n", g.Prompt, g.Before, g.After)
	}
	return text.String() + r.Comparison.String()
}

func (c *editCommand) Run(s *session) error {
	if c.Name != "" && (c.Facts != "" || c.Method != teach.Slots) {
		return errors.New("--name names one fact of --method slots; in a file, give each record a name")
	}
	if err := s.claim(&c.Out, c.Force); err != nil {
		return err
	}
	model, facts, o, err := c.read(s)
	if err != nil {
		return err
	}
	var report editReport
	if c.Facts == "" {
		facts[0].Name = c.Name.String()
		report.Generations = []generations{{Prompt: facts[0].Text()}}
	}
	for _, prompt := range c.Try {
		if _, err := model.Encode(prompt.String()); err != nil {
			return fmt.Errorf("--try: %w", err)
		}
		report.Generations = append(report.Generations, generations{Prompt: prompt.String()})
	}
	edited, err := teach.Edit(s.ctx, model, facts, o)
	if err != nil {
		if s.ctx.Err() != nil {
			s.note("run the same command again to go on from the last finished batch")
		}
		return err
	}
	if err := edited.Patch.Save(c.Out); err != nil {
		return err
	}
	s.note("saved %s; scoring it", c.Out)
	for i := range report.Generations {
		if err := report.Generations[i].fill(s, model, edited.Model); err != nil {
			return err
		}
	}
	report.Taught = edited.Taught
	report.Comparison, err = teach.Compare(s.ctx, model, edited.Model, facts)
	return s.print(report, err)
}

func (g *generations) fill(s *session, before, after *yat.Model) (err error) {
	greedy := yat.Sampling{Tokens: 20}
	if g.Before, err = before.Generate(s.ctx, g.Prompt, greedy); err == nil {
		g.After, err = after.Generate(s.ctx, g.Prompt, greedy)
	}
	return err
}

type layersCommand struct{ factFlags }

func (c *layersCommand) Run(s *session) error {
	model, facts, o, err := c.read(s)
	if err != nil {
		return err
	}
	return s.print(teach.SweepLayers(s.ctx, model, facts, o))
}
