package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
)

// typed is text from the command line, where \n, \t and \\ are escapes. Any other
// backslash is itself.
type typed string

var escapes = strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\\`, `\`)

func (t typed) String() string { return escapes.Replace(string(t)) }

type modelFlags struct {
	Model string   `placeholder:"M" help:"A model file, the post's model.json, or a GPT-2's folder or Hugging Face name. Default: the built-in model."`
	Patch []string `placeholder:"P" sep:"none" help:"Apply an edit saved by the edit command."`
	SAE   []string `placeholder:"DIR" sep:"none" help:"Splice in a sparse autoencoder; its latents follow the layer's slots."`
	BOS   *bool    `help:"Put GPT-2's start token before each text; --bos=false leaves it out."`
}

// open loads the model while the backend starts.
func (f modelFlags) open(s *session) *yat.Model {
	var starting errgroup.Group
	starting.Go(func() (err error) { s.runtime, err = yat.NewRuntime(s.backend); return err })
	model, err := yat.Open(s.ctx, f.Model)
	check(cmp.Or(starting.Wait(), err))
	for _, path := range f.Patch {
		model = must(model.WithPatch(must(yat.LoadPatch(path))))
	}
	for _, dir := range f.SAE {
		model = must(sae.Splice(model, must(sae.Load(dir))))
	}
	if f.BOS != nil {
		model = model.WithStartToken(*f.BOS)
	}
	if started := s.runtime.Backend(); s.backend == backend.Auto || started.Advice != "" {
		s.note("backend: %s", started)
	}
	return model.On(s.runtime)
}

type layerFlag struct {
	Layer *int `placeholder:"L" help:"Default: the last."`
}

func (f layerFlag) in(model *yat.Model) int {
	if f.Layer == nil {
		return model.LastLayer()
	}
	return *f.Layer
}

type corpusFlag struct {
	Corpus string `placeholder:"F" help:"A text file. Default: tinyshakespeare, downloaded once."`
}

func (f corpusFlag) text(s *session) (string, error) {
	if f.Corpus != "" {
		return s.text(f.Corpus)
	}
	text, err := data.Shakespeare(s.ctx)
	if err != nil {
		return "", fmt.Errorf("%w, or give a text file with --corpus", err)
	}
	return text, nil
}

func (f corpusFlag) tokenized(s *session, model *yat.Model) (*data.Corpus, error) {
	text, err := f.text(s)
	if err != nil {
		return nil, err
	}
	return data.NewCorpus(text, model.Tokenizer())
}

type forceFlag struct {
	Force bool `help:"Replace that file if it exists."`
}

// check stops the command, before any work, if it is to write a file and may not.
func (f forceFlag) check(path string) {
	if path != "" {
		check(outfile.Check(path, f.Force))
	}
}

type outFlags struct {
	Out string `required:"" placeholder:"PATH" help:"Where to save the result."`
	forceFlag
}

func (f outFlags) Validate() error {
	if f.Out == "" {
		return errors.New("--out needs the name of a file")
	}
	return nil
}

// count is a flag that must be 1 or more, where the library would take 0 as unset.
type count int

func (c *count) Validate() error {
	if c != nil && *c < 1 {
		return fmt.Errorf("%d is too few; give 1 or more", *c)
	}
	return nil
}

// orZero is an optional count's value, for an option whose zero means the default.
func (c *count) orZero() int {
	if c == nil {
		return 0
	}
	return int(*c)
}
