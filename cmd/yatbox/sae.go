package main

import (
	"fmt"

	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
)

type saeCommand struct {
	modelFlags
	corpusFlag
	layerFlag
	outFlags
	Site    yat.SiteKind `default:"ffn_output" help:"ffn_output or residual."`
	Latents *count       `placeholder:"N" help:"Default: 8 times the model's width."`
	K       *count       `placeholder:"K" help:"How many latents fire at once. Default: 16."`
	L1      float64      `name:"l1" placeholder:"X" help:"Train the ReLU kind with this penalty, in place of TopK."`
	Tokens  *count       `placeholder:"N" help:"How many tokens to train on. Default: a million."`
	Seed    uint64       `placeholder:"S" help:"Fixes the starting weights and the batches."`
}

func (c *saeCommand) Run(s *session) error {
	if err := s.claimFolder(&c.Out, c.Force, sae.ConfigFile, sae.WeightsFile); err != nil {
		return err
	}
	model, err := c.load(s)
	if err != nil {
		return err
	}
	corpus, err := c.tokenized(s, model)
	if err != nil {
		return err
	}
	trained, err := sae.Train(s.ctx, model, corpus, sae.Options{
		Site: new(c.Site.At(c.in(model))), Latents: c.Latents.orZero(), K: c.K.orZero(), L1: c.L1,
		Tokens: c.Tokens.orZero(), Seed: c.Seed, Progress: s.progress("token"),
	})
	if err != nil && s.ctx.Err() != nil {
		return fmt.Errorf("%w; no SAE was saved", err)
	} else if err != nil {
		return err
	}
	return s.print(trained, trained.Save(c.Out))
}
