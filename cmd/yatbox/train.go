package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/alecthomas/kong"
	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/internal/verbs"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/train"
)

type trainCommand struct {
	verbs.Corpus
	Out verbs.Path `required:"" placeholder:"PATH" help:"Where to save the model."`
	forceFlag
	sizeFlags
	Recipe string `enum:",fast,prototype,post" default:"" placeholder:"R" help:"fast (the default), prototype or post."`

	Vocabulary int          `minimum:"1" placeholder:"N" help:"Learn a BPE of this many tokens. Default: characters."`
	Tokenizer  verbs.Output `name:"tokenizer-out" placeholder:"FILE" help:"Also save that BPE as a tokenizer.json."`

	Steps       int             `minimum:"1" placeholder:"N" help:"Default: the recipe's."`
	Batch       int             `minimum:"1" placeholder:"N" help:"Windows in a step. Default: 1,024 tokens' worth, or more on a GPU."`
	Precision   train.Precision `enum:",float32,bfloat16" default:"" placeholder:"P" help:"${training_precision_help}"`
	Seed        uint64          `placeholder:"S" help:"Fixes the starting weights and the batches."`
	Resume      bool            `help:"Go on from the checkpoint in --out, with its settings."`
	WeightsOnly bool            `help:"Drop the optimizer's state at the end: a smaller file that can't be resumed."`
}

// Help is the paragraph that kong shows for the command.
func (*trainCommand) Help() string {
	return "The recipe prototype trains keys that can be read as text, and post is that of the blog post. " +
		"A vocabulary of 4096 tokens suits a few megabytes of text."
}

type sizeFlags struct {
	FFN     yat.Kind `placeholder:"K" help:"yat (the default), relu, gelu or swiglu, at matched size."`
	Preset  string   `enum:",small,gpt2" default:"" placeholder:"P" help:"small (the default), or gpt2, for a GPU."`
	Layers  int      `minimum:"1" placeholder:"N" help:"Default: 3."`
	Width   int      `minimum:"1" placeholder:"N" help:"Default: 128."`
	Heads   int      `minimum:"1" placeholder:"N" help:"Must divide the width. Default: about one for each 32 of it."`
	Slots   int      `minimum:"1" placeholder:"N" help:"In each layer. Default: twice the width."`
	Context int      `minimum:"1" placeholder:"N" help:"In tokens. Default: 128."`
}

// applied returns a config with the sizes that were given, and with those that follow from them.
func (f sizeFlags) applied(config yat.Config) yat.Config {
	if width := f.Width; width != 0 && width != config.Width {
		config = train.WithWidth(config, width)
	}
	if f.FFN != "" {
		config = config.WithFFN(f.FFN)
	}
	config.Layers = cmp.Or(f.Layers, config.Layers)
	if f.Heads != 0 && f.Heads != config.Heads {
		config = train.WithHeads(config, f.Heads)
	}
	config.Slots = cmp.Or(f.Slots, config.Slots)
	config.Context = cmp.Or(f.Context, config.Context)
	return config
}

// settings returns the architecture and the recipe that the flags ask for. A resumed
// run has a saved model, whose settings stand wherever a flag is not given.
func (c *trainCommand) settings(saved *yat.Model) (config yat.Config, recipe train.Recipe) {
	gpt2, forGPT2 := train.GPT2()
	switch {
	case c.Preset == "gpt2":
		config = c.applied(gpt2)
	case c.Preset == "" && saved != nil:
		config = c.applied(saved.Config())
	default:
		config = c.applied(yat.PostConfig())
	}
	switch {
	case c.Recipe == "" && saved != nil:
		return config, train.Recipe{}
	case c.Recipe == "post":
		recipe = train.Post()
	case c.Recipe == "prototype":
		recipe = train.Prototype().For(config)
	default:
		recipe = train.Fast().For(config)
		recipe.Batch = 0 // It suits the device.
	}
	if c.Preset == "gpt2" {
		recipe.Steps = forGPT2.Steps
	}
	if saved != nil && c.Steps == 0 {
		recipe.Steps = 0 // The checkpoint's.
	}
	if saved != nil {
		recipe.Batch = 0 // Likewise, and --batch is checked apart.
	}
	return config, recipe
}

func (c *trainCommand) Run(s *session) (err error) {
	// train.Run checks Out too, but only once the corpus has been read.
	out := string(c.Out)
	if out == "" {
		return errors.New("--out needs the name of a file")
	}
	s.values = slices.DeleteFunc(s.values, func(v *kong.Value) bool { return v.Name == "out" })
	err = cmp.Or(s.spareInputs(out, ""), outfile.Check(out, c.Force || c.Resume), s.claim(c.Force, c, nil))
	if err != nil {
		return err
	}
	var saved *yat.Model
	if c.Resume {
		saved, err = train.Checkpoint(out)
		if err != nil {
			return err
		}
	}
	o := train.Options{
		Steps: c.Steps, Batch: c.Batch, Seed: c.Seed, Precision: c.Precision,
		Backend: s.backend, Devices: s.devices, Progress: trainingProgress(s),
		Out: out, Force: c.Force, Resume: c.Resume, WeightsOnly: c.WeightsOnly,
	}
	o.Config, o.Recipe = c.settings(saved)
	corpus, err := c.corpus(s, saved)
	if err != nil {
		return err
	}
	words, learned := corpus.Tokenizer.(*tokenizers.BPE)
	if c.Tokenizer != "" && !learned {
		return errors.New("a character model has no tokenizer.json; give --vocabulary, or leave out --tokenizer-out")
	}
	result, err := train.Run(s.ctx, corpus, o)
	if err == nil && c.Tokenizer != "" {
		err = words.Save(string(c.Tokenizer))
	}
	return s.print(result, err)
}

func (c *trainCommand) corpus(s *session, saved *yat.Model) (corpus *data.Corpus, err error) {
	if saved != nil && c.Vocabulary != 0 && c.Vocabulary != saved.Tokenizer().Size() {
		return nil, fmt.Errorf("can't resume: %s was trained with another vocabulary; "+
			"leave out --vocabulary, or start a new file", c.Out)
	}
	text, counted, err := c.Whole(s.ctx, saved)
	switch {
	case err != nil:
	case saved != nil:
		corpus, err = yat.CorpusFor(saved, text)
		if err != nil {
			err = fmt.Errorf("can't resume: %s was trained with another corpus; "+
				"give the same one, or start a new file", c.Out)
		}
	case c.Vocabulary != 0:
		corpus, err = data.LearnCorpus(s.ctx, text, c.Vocabulary)
	default:
		corpus, err = data.NewCorpus(text, data.CharsOf(text))
	}
	if err != nil {
		return nil, err
	}
	corpus.Source.Name = c.Name()
	counted(len(corpus.Train) + len(corpus.Validation))
	return corpus, nil
}

func trainingProgress(s *session) func(train.Progress) {
	estimated := false
	return func(p train.Progress) {
		if len(p.Losses) == 0 {
			s.note(fmt.Sprintf("backend: %s", p.Backend))
			s.note(fmt.Sprintf("model: %s", p.Model))
		}
		if p.Remaining > 0 && !estimated {
			estimated = true
			if p.Remaining > 10*time.Second {
				s.note(fmt.Sprintf("%d steps will take about %s; Ctrl-C stops, and --resume goes on",
					p.Steps-p.Step, p.Remaining.Round(time.Second)))
			}
		}
		s.report("step", p.Step, p.Steps)
	}
}
