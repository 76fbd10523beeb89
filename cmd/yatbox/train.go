package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/alecthomas/kong"
	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokencache"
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

	Vocabulary   int          `minimum:"1" xor:"tokens" placeholder:"N" help:"${vocabulary_help}"`
	Tokenizer    verbs.Path   `xor:"tokens" placeholder:"M" help:"Take that of a model, such as gpt2, or a file."`
	TokenizerOut verbs.Output `placeholder:"FILE" help:"Also save that BPE as a tokenizer.json."`

	Steps       int             `minimum:"1" placeholder:"N" help:"Default: the recipe's."`
	Batch       int             `minimum:"1" placeholder:"N" help:"${batch_help}"`
	Precision   train.Precision `enum:",float32,bfloat16" default:"" placeholder:"P" help:"${training_precision_help}"`
	Seed        uint64          `placeholder:"S" help:"Fixes the starting weights and the batches."`
	Resume      bool            `help:"Go on from the checkpoint in --out, with its settings."`
	WeightsOnly bool            `help:"Drop the optimizer's state at the end: a smaller file that can't be resumed."`
}

// Help is the paragraph that kong shows for the command.
func (*trainCommand) Help() string {
	return "The recipe prototype trains keys that can be read as text, and post is that of the blog post. " +
		"A vocabulary of 4096 tokens suits a few megabytes of text. " +
		"Each step's loss is saved beside the model, in OUT.loss.csv and OUT.loss.png."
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
	out := string(c.Out)
	if err := c.claim(s); err != nil {
		return err
	}
	var saved *yat.Model
	if c.Resume {
		saved, err = train.Checkpoint(out)
		if err != nil {
			return err
		}
	}
	shown := &trainingProgress{session: s, out: out}
	o := train.Options{
		Steps: c.Steps, Batch: c.Batch, Seed: c.Seed, Precision: c.Precision,
		Backend: s.backend, Devices: s.devices, Progress: shown.report,
		Out: out, Force: c.Force, Resume: c.Resume, WeightsOnly: c.WeightsOnly,
	}
	o.Config, o.Recipe = c.settings(saved)
	if !c.Resume { // A long corpus takes long to read, so a new run's options are checked first.
		if err := o.Check(); err != nil {
			return err
		}
	}
	corpus, err := c.corpus(s, saved)
	if err != nil {
		return err
	}
	defer corpus.Close()
	words, isBPE := corpus.Sample().Tokenizer.(*tokenizers.BPE)
	if c.TokenizerOut != "" && !isBPE {
		return errors.New("a character model has no tokenizer.json; give --vocabulary, or leave out --tokenizer-out")
	}
	result, err := train.Run(s.ctx, corpus, o)
	shown.finish()
	if err == nil && c.TokenizerOut != "" {
		err = words.Save(string(c.TokenizerOut))
	}
	return s.print(result, err)
}

// claim checks the outputs. train.Run checks Out too, but only once the corpus has been read.
func (c *trainCommand) claim(s *session) error {
	out := string(c.Out)
	if out == "" {
		return errors.New("--out needs the name of a file")
	}
	s.values = slices.DeleteFunc(s.values, func(v *kong.Value) bool { return v.Name == "out" })
	table, figure := curveFiles(out)
	return cmp.Or(
		s.spareInputs(out, ""), s.spareInputs(table, ""), s.spareInputs(figure, ""),
		outfile.Check(out, c.Force || c.Resume), s.claim(c.Force, c, nil))
}

func (c *trainCommand) corpus(s *session, saved *yat.Model) (_ *tokencache.Corpus, err error) {
	o := tokencache.Options{Vocabulary: c.Vocabulary}
	if c.Tokenizer != "" {
		o.Tokenizer, err = yat.OpenTokenizer(s.ctx, string(c.Tokenizer))
		if err != nil {
			return nil, err
		}
		o.Tokenizer = tokenizers.ForTraining(o.Tokenizer)
	}
	if saved == nil {
		return c.OnDisk(s.ctx, nil, o)
	}

	own := saved.Tokenizer()
	if c.Vocabulary != 0 && c.Vocabulary != own.Size() || o.Tokenizer != nil && !sameTokenizer(o.Tokenizer, own) {
		return nil, fmt.Errorf("can't resume: %s was trained with another vocabulary; "+
			"leave out --vocabulary and --tokenizer, or start a new file", c.Out)
	}
	source, _ := yat.TrainedOn(saved)
	split := cmp.Or(source.Split, data.Tail) // Version 1 files record none.
	corpus, err := c.OnDisk(s.ctx, saved, tokencache.Options{Tokenizer: own, Split: split})
	if _, unknown := errors.AsType[*tokenizers.UnknownCharError](err); unknown {
		err = fmt.Errorf("can't resume: %s was trained with another corpus; "+
			"give the same one, or start a new file", c.Out)
	}
	return corpus, err
}

func sameTokenizer(a, b data.Tokenizer) bool {
	first, _ := tokenizers.Marshal(a) // Both came from files, so both can be saved.
	second, _ := tokenizers.Marshal(b)
	return bytes.Equal(first, second)
}
