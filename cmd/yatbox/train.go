package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/train"
)

type trainCommands struct {
	Train     trainCommand     `cmd:"" help:"Train a model of characters or words."`
	Eval      evalCommand      `cmd:"" help:"Measure the validation loss."`
	Calibrate calibrateCommand `cmd:"" help:"Calibrate novelty on a corpus."`
	SAE       saeCommand       `cmd:"" help:"Train a sparse autoencoder."`
}

type trainCommand struct {
	corpusFlag
	outFlags
	sizeFlags
	Recipe      string `enum:",fast,prototype,post" default:"" placeholder:"R" help:"fast (the default); prototype, whose keys can be read as text; or the post's."`
	Vocabulary  *count `placeholder:"N" help:"Learn a byte-level BPE of this many tokens, such as 4096. Default: characters."`
	Tokenizer   string `name:"tokenizer-out" placeholder:"FILE" help:"Also save that BPE as a tokenizer.json for Hugging Face."`
	Steps       *count `placeholder:"N" help:"Default: the recipe's."`
	Seed        uint64 `placeholder:"S" help:"Fixes the starting weights and the batches."`
	Resume      bool   `help:"Go on from the checkpoint in --out, with its settings."`
	WeightsOnly bool   `help:"Drop the optimizer's state at the end: a smaller file that can't be resumed."`
}

type sizeFlags struct {
	FFN     yat.Kind `placeholder:"K" help:"yat (the default), relu, gelu or swiglu, at matched size."`
	Preset  string   `enum:",small,large" default:"" placeholder:"P" help:"small (the post's, the default), or large, for a GPU."`
	Layers  *count   `placeholder:"N" help:"Default: 3."`
	Width   *count   `placeholder:"N" help:"Default: 128."`
	Heads   *count   `placeholder:"N" help:"Must divide the width. Default: about one for each 32 of it."`
	Slots   *count   `placeholder:"N" help:"In each layer. Default: twice the width."`
	Context *count   `placeholder:"N" help:"In tokens. Default: 128."`
}

// applied returns a config with the sizes that were given, and with those that follow from them.
func (f sizeFlags) applied(config yat.Config) yat.Config {
	if width := f.Width.orZero(); width != 0 && width != config.Width {
		config = train.WithWidth(config, width)
	}
	if f.FFN != "" {
		config = config.WithFFN(f.FFN)
	}
	config.Layers, config.Heads = cmp.Or(f.Layers.orZero(), config.Layers), cmp.Or(f.Heads.orZero(), config.Heads)
	config.Slots, config.Context = cmp.Or(f.Slots.orZero(), config.Slots), cmp.Or(f.Context.orZero(), config.Context)
	return config
}

// settings returns the architecture and the recipe that the flags ask for. A resumed
// run has a saved model, whose settings stand wherever a flag is not given.
func (c *trainCommand) settings(saved *yat.Model) (config yat.Config, recipe train.Recipe) {
	large, forLarge := train.Large()
	switch {
	case c.Preset == "large":
		config = c.applied(large)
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
	case c.Preset == "large":
		recipe = forLarge
	default:
		recipe = train.Fast().For(config)
	}
	if c.Preset == "large" {
		recipe.Dropout = forLarge.Dropout
	}
	if saved != nil && c.Steps == nil {
		recipe.Steps = 0 // The checkpoint's.
	}
	return config, recipe
}

func (c *trainCommand) Run(s *session) (err error) {
	// train.Run checks Out too, but only once the corpus has been read.
	if err := cmp.Or(s.spareInputs(c.Out, &c.Out), outfile.Check(c.Out, c.Force || c.Resume), s.claim(&c.Tokenizer, c.Force)); err != nil {
		return err
	}
	var saved *yat.Model
	if c.Resume {
		if saved, err = train.Checkpoint(c.Out); err != nil {
			return err
		}
	}
	o := train.Options{
		Steps: c.Steps.orZero(), Seed: c.Seed, Backend: s.backend, Out: c.Out, Force: c.Force, Resume: c.Resume, WeightsOnly: c.WeightsOnly,
		Progress: trainingProgress(s),
	}
	o.Config, o.Recipe = c.settings(saved)
	corpus, err := c.corpus(s, saved)
	if err != nil {
		return err
	}
	words, learned := corpus.Tokenizer.(*data.BPE)
	if c.Tokenizer != "" && !learned {
		return errors.New("a character model has no tokenizer.json; give --vocabulary, or leave out --tokenizer-out")
	}
	result, err := train.Run(s.ctx, corpus, o)
	if err == nil && c.Tokenizer != "" {
		err = words.Save(c.Tokenizer)
	}
	return s.print(result, err)
}

func (c *trainCommand) corpus(s *session, saved *yat.Model) (corpus *data.Corpus, err error) {
	if saved != nil && c.Vocabulary != nil && int(*c.Vocabulary) != saved.Tokenizer().Size() {
		return nil, fmt.Errorf("can't resume: %s was trained with another vocabulary; leave out --vocabulary, or start a new file", c.Out)
	}
	text, err := c.text(s, saved)
	switch {
	case err != nil:
	case saved != nil:
		if corpus, err = yat.CorpusFor(saved, text); err != nil {
			err = fmt.Errorf("can't resume: %s was trained with another corpus; give the same one, or start a new file", c.Out)
		}
	case c.Vocabulary != nil:
		corpus, err = data.LearnCorpus(s.ctx, text, int(*c.Vocabulary))
	default:
		corpus, err = data.NewCorpus(text, data.CharsOf(text))
	}
	if err != nil {
		return nil, err
	}
	corpus.Source.Name, s.tokens = c.name(), len(corpus.Train)+len(corpus.Validation)
	return corpus, nil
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

func trainingProgress(s *session) func(train.Progress) {
	bar, estimated := s.progress("step"), false
	return func(p train.Progress) {
		if len(p.Losses) == 0 {
			s.note("backend: %s", p.Backend)
			s.note("model: %s", p.Model)
		}
		if p.Remaining > 0 && !estimated {
			if estimated = true; p.Remaining > 10*time.Second {
				s.note("%d steps will take about %s; Ctrl-C stops, and --resume goes on", p.Steps-p.Step, p.Remaining.Round(time.Second))
			}
		}
		bar(p.Step, p.Steps)
	}
}
