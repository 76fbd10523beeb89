package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/train"
)

type trainCommands struct {
	Train     trainCommand     `cmd:"" help:"Train a character model."`
	Eval      evalCommand      `cmd:"" help:"Measure the validation loss."`
	Calibrate calibrateCommand `cmd:"" help:"Calibrate novelty on a corpus."`
	SAE       saeCommand       `cmd:"" help:"Train a sparse autoencoder."`
}

type trainCommand struct {
	corpusFlag
	outFlags
	FFN         yat.Kind `placeholder:"K" help:"yat (the default), relu, gelu or swiglu, at matched size."`
	Recipe      string   `enum:",fast,post" default:"" placeholder:"R" help:"fast (the default), or the post's."`
	Preset      string   `enum:",small,large" default:"" placeholder:"P" help:"small (the post's, the default), or large, for a GPU."`
	Steps       *count   `placeholder:"N" help:"Default: the recipe's."`
	Seed        uint64   `placeholder:"S" help:"Fixes the starting weights and the batches."`
	Resume      bool     `help:"Go on from the checkpoint in --out, with its settings."`
	WeightsOnly bool     `help:"Drop the optimizer's state at the end: a smaller file that can't be resumed."`
}

func (c *trainCommand) options(s *session) train.Options {
	o := train.Options{Steps: c.Steps.orZero(), Seed: c.Seed, Backend: s.backend, Out: c.Out, Force: c.Force, Resume: c.Resume, WeightsOnly: c.WeightsOnly}
	config, recipe := yat.PostConfig(), train.Fast()
	if c.Preset == "large" {
		config, recipe = train.Large()
	}
	if c.Recipe == "post" {
		dropout := recipe.Dropout
		recipe = train.Post()
		recipe.Dropout = dropout
	}
	if c.FFN != "" {
		config = config.WithFFN(c.FFN)
	}
	// What was not asked for stays unset, for a resumed run to take from its checkpoint.
	if c.FFN != "" || c.Preset != "" {
		o.Config = config
	}
	if c.Recipe != "" || c.Preset != "" && !c.Resume {
		o.Recipe = recipe
	}
	return o
}

func (c *trainCommand) Run(s *session) error {
	// Run checks Out too, but only once the corpus has been read.
	if err := cmp.Or(s.spareInputs(c.Out, &c.Out), outfile.Check(c.Out, c.Force || c.Resume)); err != nil {
		return err
	}
	text, err := c.text(s, nil)
	if err != nil {
		return err
	}
	corpus, err := data.NewCorpus(text, data.CharsOf(text))
	if err != nil {
		return err
	}
	corpus.Source.Name = c.name()
	o, bar := c.options(s), s.progress("step")
	o.Progress = func(p train.Progress) {
		if len(p.Losses) == 0 {
			s.note("backend: %s", p.Backend)
		}
		bar(p.Step, p.Steps)
	}
	return s.print(train.Run(s.ctx, corpus, o))
}

// name is how the model's file refers to its corpus. Whole paths would say too much of the machine.
func (c *trainCommand) name() string {
	var names []string
	for _, path := range c.Corpus {
		if name := filepath.Base(path); name != "-" && name != "." {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

type evalCommand struct {
	modelFlags
	corpusFlag
}

type evaluation struct {
	ValLoss float64      `json:"val_loss"`
	Backend backend.Name `json:"backend"`
}

func (e evaluation) String() string { return fmt.Sprintf("validation loss %.4f", e.ValLoss) }

func (c *evalCommand) Run(s *session) error {
	model := c.open(s)
	loss, err := model.ValidationLoss(s.ctx, must(c.tokenized(s, model)))
	return s.print(evaluation{loss, s.runtime.Backend().Kind}, err)
}

type calibrateCommand struct {
	modelFlags
	corpusFlag
	outFlags
}

type saved struct {
	Out string `json:"out"`
}

func (s saved) String() string { return "saved " + s.Out }

func (c *calibrateCommand) Run(s *session) error {
	check(s.claim(&c.Out, c.Force, &c.Model))
	model := c.open(s)
	model = must(whitebox.Calibrate(s.ctx, model, must(c.tokenized(s, model))))
	return s.print(saved{c.Out}, model.Save(c.Out))
}
