package main

import (
	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

type recordCommand struct {
	modelFlags
	textArgument
	Site yat.SiteKind `required:"" enum:"input,queries,keys,values,pattern,heads,attention_raw,attention_output,middle,ffn_input,memory_inputs,preactivation,slots,ffn_raw,ffn_output,residual" placeholder:"KIND" help:"One of ${enum}."`
	layerFlag
	Window *count `placeholder:"N" help:"How many tokens of text run at once. Default: 128, or the context if that is shorter, less the start token."`
	outFlags
}

func (c *recordCommand) Run(s *session) error {
	if err := s.claim(&c.Out, c.Force); err != nil {
		return err
	}
	text, err := c.stream(s)
	if err != nil {
		return err
	}
	model, err := c.load(s)
	if err != nil {
		return err
	}
	return s.print(whitebox.Record(s.ctx, model, whitebox.RecordRequest{
		Text: text, Site: c.Site.At(c.in(model)), Window: c.Window.orZero(), Out: c.Out, Progress: s.reading("recording tokens"),
	}))
}
