package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

type prototypeCommands struct {
	Prototypes prototypesCommand `cmd:"" help:"Read keys as the real text nearest to them."`
	Explain    explainCommand    `cmd:"" help:"Explain a prediction by the text that its slots stand for."`
}

// prototypes are the model's stored ones, unless a corpus or a search of it is asked for.
func (f corpusFlag) prototypes(s *session, model *yat.Model, r whitebox.PrototypeRequest) (*whitebox.Prototypes, error) {
	set, err := whitebox.StoredPrototypes(model)
	if err == nil && len(f.Corpus) == 0 && !r.HeldOut && r.Tokens == 0 {
		return set, nil
	}
	if model.Config().FFN == yat.Yat { // Any other is refused, with no need of a corpus.
		if r.Corpus, err = f.tokenized(s, model); err != nil {
			return nil, err
		}
	}
	r.Progress = s.progress("searching windows")
	return whitebox.FindPrototypes(s.ctx, model, r)
}

type prototypesCommand struct {
	modelFlags
	corpusFlag
	layerFlag
	Slot    []int  `placeholder:"U" help:"Default: all that have a prototype."`
	HeldOut bool   `help:"Search the validation text, and not the training text."`
	Tokens  *count `placeholder:"N" help:"How much of it to search. Default: 131072."`
	Out     string `placeholder:"PATH" help:"Save the model with these prototypes in it."`
	forceFlag
}

// keyReading is each layer's locality, and some slots of one.
type keyReading struct {
	Tokens int                  `json:"tokens"`
	Layers []whitebox.Locality  `json:"layers"`
	Slots  []whitebox.Prototype `json:"slots"`

	summary string
}

func (r keyReading) String() string {
	var text strings.Builder
	for _, slot := range r.Slots {
		fmt.Fprintf(&text, "layer %d slot %-4d %s\n", slot.Layer, slot.Slot, slot)
	}
	return text.String() + r.summary
}

func (c *prototypesCommand) Run(s *session) error {
	if err := s.claim(&c.Out, c.Force, &c.Model); err != nil {
		return err
	}
	model, err := c.load(s)
	if err != nil {
		return err
	}
	layer := c.in(model)
	if err := model.CheckLayer(layer); err != nil {
		return err
	}
	for _, slot := range c.Slot {
		if own := model.Config().Slots; slot < 0 || slot >= own {
			return fmt.Errorf("the slot is %d; the trained ones run from 0 to %d", slot, own-1)
		}
	}
	set, err := c.prototypes(s, model, whitebox.PrototypeRequest{HeldOut: c.HeldOut, Tokens: c.Tokens.orZero()})
	if err != nil {
		return err
	}
	if c.Out != "" {
		if model, err = whitebox.WithPrototypes(model, set); err == nil {
			err = model.Save(c.Out)
		}
	}
	return s.print(c.reading(set, layer, s.json), err)
}

func (c *prototypesCommand) reading(set *whitebox.Prototypes, layer int, farToo bool) keyReading {
	r := keyReading{Tokens: set.Tokens, summary: set.String()}
	for _, slot := range c.Slot {
		r.Slots = append(r.Slots, *set.At(layer, slot))
	}
	for _, slot := range set.Layers[layer].Slots {
		if len(c.Slot) == 0 && (farToo || slot.Text != nil) {
			r.Slots = append(r.Slots, slot)
		}
	}
	if set.Layers[layer].NearShare() == 0 {
		r.summary += "\nthese keys are far from every input, so no text stands for them; `yatbox train --recipe prototype` trains ones that can be read"
	}
	for _, locality := range set.Layers {
		locality.Slots = nil
		r.Layers = append(r.Layers, locality)
	}
	return r
}

type explainCommand struct {
	modelFlags
	corpusFlag
	queryFlags
	Token  *token `placeholder:"T" help:"Its text, or id:N. Default: the model's prediction."`
	Versus *token `placeholder:"T" help:"Explain the difference from this token's logit."`
	Top    count  `default:"5" help:"How many slots to show."`
}

func (c *explainCommand) Run(s *session) error {
	model, err := c.load(s)
	if err != nil {
		return err
	}
	r := whitebox.ExampleRequest{Top: int(c.Top)}
	r.Query = c.query()
	var errs [3]error
	r.TokenID, errs[0] = optional(c.Token, model)
	r.VersusID, errs[1] = optional(c.Versus, model)
	_, errs[2] = model.Encode(r.Prompt)
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	if r.Prototypes, err = c.prototypes(s, model, whitebox.PrototypeRequest{}); err != nil {
		return err
	}
	return s.print(whitebox.ExplainByExample(s.ctx, model, r))
}
