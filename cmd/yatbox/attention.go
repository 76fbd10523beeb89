package main

import (
	"bytes"

	"github.com/yatbox/yatbox/internal/outfile"
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/whitebox/plot"
)

type attentionCommand struct {
	modelFlags
	queryFlags
	Layer *int   `placeholder:"L" help:"Default: all."`
	Head  *int   `placeholder:"H" help:"Default: all."`
	PNG   string `placeholder:"FILE" help:"Also save the patterns as a figure."`
	forceFlag
}

func (c *attentionCommand) Run(s *session) error {
	if err := s.claim(&c.PNG, c.Force); err != nil {
		return err
	}
	model, err := c.load(s)
	if err != nil {
		return err
	}
	patterns, err := whitebox.Attention(s.ctx, model, whitebox.AttentionRequest{Query: c.query(), Layer: c.Layer, Head: c.Head})
	if err != nil || c.PNG == "" {
		return s.print(patterns, err)
	}
	image, err := plot.Attention(patterns).PNG()
	if err != nil {
		return err
	}
	return s.print(patterns, outfile.Write(c.PNG, bytes.NewReader(image)))
}
