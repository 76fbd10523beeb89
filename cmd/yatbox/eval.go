package main

import (
	"fmt"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat/backend"
)

type evalCommand struct {
	modelFlags
	corpusFlag
}

type evaluation struct {
	ValLoss     float64      `json:"val_loss"`
	BitsPerByte float64      `json:"bits_per_byte"`
	Backend     backend.Name `json:"backend"`
}

func (e evaluation) String() string {
	return fmt.Sprintf("validation loss %.4f (%.3f bits per byte)", e.ValLoss, e.BitsPerByte)
}

func (c *evalCommand) Run(s *session) error {
	model, err := c.load(s)
	if err != nil {
		return err
	}
	corpus, err := c.tokenized(s, model)
	if err != nil {
		return err
	}
	loss, err := model.ValidationLoss(s.ctx, corpus)
	if err != nil {
		return err
	}
	return s.print(evaluation{loss, corpus.BitsPerByte(loss, model.Span()), s.runtime.Backend().Kind}, nil)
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
	if err := s.claim(&c.Out, c.Force, &c.Model); err != nil {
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
	if model, err = whitebox.Calibrate(s.ctx, model, corpus); err != nil {
		return err
	}
	return s.print(saved{c.Out}, model.Save(c.Out))
}
