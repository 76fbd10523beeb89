package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
)

// typed is text from the command line, where \n, \t and \\ are escapes. Any other
// backslash is itself.
type typed string

var escapes = strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\\`, `\`)

func (t typed) String() string { return escapes.Replace(string(t)) }

// token is one token from the command line: its text, as [typed], or its number, as in id:198.
type token string

// in returns the token's id in a model.
func (t token) in(model *yat.Model) (int32, error) {
	return model.Token(typed(t).String())
}

type modelFlags struct {
	Model string   `placeholder:"M" help:"A model file, the post's model.json, or a Hugging Face model's name or folder. Default: the built-in model; prototypes names the second."`
	Patch []string `placeholder:"P" sep:"none" help:"Apply an edit saved by the edit command."`
	SAE   []string `placeholder:"DIR" sep:"none" help:"Splice in a sparse autoencoder; its latents follow the layer's slots."`
	BOS   *bool    `help:"Put the model's start token before each text; --bos=false leaves it out."`
}

// load opens the model while the backend starts.
func (f modelFlags) load(s *session) (*yat.Model, error) {
	var starting errgroup.Group
	starting.Go(func() (err error) { s.runtime, err = yat.NewRuntime(s.backend); return err })
	model, err := yat.Open(s.ctx, f.Model)
	if err := cmp.Or(starting.Wait(), err); err != nil {
		return nil, err
	}
	if model, err = withParts(model, f.Patch, f.SAE); err != nil {
		return nil, err
	}
	if f.BOS != nil {
		model = model.WithStartToken(*f.BOS)
	}
	if started := s.runtime.Backend(); s.backend == backend.Auto || started.Advice != "" {
		s.note("backend: %s", started)
	}
	return model.On(s.runtime), nil
}

// withParts applies patches and splices SAEs, each in the order given. A patch fits only
// the model that it was made from, so one made with SAEs in place waits for them.
func withParts(model *yat.Model, patches, saes []string) (*yat.Model, error) {
	if len(patches) > 0 {
		patch, err := yat.LoadPatch(patches[0])
		if err != nil {
			return nil, err
		}
		patched, err := model.WithPatch(patch)
		if err == nil {
			return withParts(patched, patches[1:], saes)
		} else if len(saes) == 0 {
			return nil, fmt.Errorf("%s: %w", patches[0], err)
		}
	}
	if len(saes) == 0 {
		return model, nil
	}
	loaded, err := sae.Load(saes[0])
	if err != nil {
		return nil, err
	}
	if model, err = sae.Splice(model, loaded); err != nil {
		return nil, err
	}
	return withParts(model, patches, saes[1:])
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

type forceFlag struct {
	Force bool `help:"Replace that file if it exists."`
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
