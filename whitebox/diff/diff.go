// Package diff explains how a model differs from another of its shape, such as the base that it was tuned from.
// It splits a gap in their behaviour over heads and slots, and checks the leading slots by putting them back.
package diff

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/records"
	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/whitebox/lens"
	"github.com/yatbox/yatbox/yat"
)

// A Request says on what two models are compared. With no prompt at all, they are asked some everyday questions.
type Request struct {
	yat.Text
	Prompts []data.Example `json:"prompts,omitempty" kong:"-" doc:"Many prompts. Every second one is held out."`
	Raw     bool           `json:"raw,omitempty" doc:"Leave prompts out of the tuned model's chat template."`

	Token string `json:"token,omitempty" placeholder:"T" doc:"Explain this next token. Default: where they disagree."`

	Largest int       `json:"largest,omitempty" default:"10" minimum:"1" maximum:"1000" doc:"How many slots to list."`
	Lens    lens.Lens `json:"lens,omitempty" doc:"How to read those slots. Default: the base's own."`
	Revert  int       `json:"revert,omitempty" minimum:"1" placeholder:"N" doc:"Also check putting back so many slots."`
	Seed    uint64    `json:"seed,omitempty" placeholder:"S" doc:"Fixes the random slots of the control."`
}

// A Difference is a gap in two models' behaviour, and what it is made of.
type Difference struct {
	// Words are those that the tuned model favours throughout its replies. With a token named there are none.
	Words lens.Words `json:"words"`
	// Tokens are the ones that are explained, from the widest gap down.
	Tokens []Disagreement `json:"tokens"`
	// Gap is how much higher their log-odds are in the tuned model, on average.
	Gap float64 `json:"gap"`
	// Parts add up to Sum, which is found apart from the gap and should be near it.
	Parts []Part  `json:"parts"`
	Sum   float64 `json:"sum"`
	// Points are where the slopes were taken.
	Points []Point `json:"points"`
	// Layers has the total of each layer's heads and of its slots.
	Layers []Layer `json:"layers"`
	// Reverted is measured on the HeldOut prompts, which have no part in the above. If there is only one prompt,
	// it is measured on that.
	Reverted []Reversion     `json:"reverted"`
	Prompts  int             `json:"prompts"`
	HeldOut  int             `json:"held_out"`
	Skipped  records.Skipped `json:"skipped"`

	tuned, base *yat.Model
	// ranked has every slot that differs, from the one that does most for the gap down.
	ranked []Part
}

// noGap is a gap in log-odds that rounding could give.
const noGap = 1e-3

// Models compares a tuned model with its base. Both read the same tokens, as the tuned model's tokenizer gives them.
func Models(ctx context.Context, tuned, base *yat.Model, r Request) (*Difference, error) {
	r.Largest = cmp.Or(r.Largest, 10)
	var lensErr error
	r.Lens, lensErr = r.Lens.For(base)
	blend, err := yat.NewBlend(tuned, base)
	listErr := bounds.Check("the number of slots to list", r.Largest, 1, math.MaxInt32)
	if err := cmp.Or(err, lensErr, listErr); err != nil {
		return nil, err
	}
	if r.Revert != 0 {
		if err := checkReversible(r.Revert, len(slotsOf(blend))); err != nil {
			return nil, err
		}
	}
	d := &Difference{tuned: tuned, base: base}
	all, err := d.observe(ctx, r)
	if err != nil {
		return nil, err
	}
	explained, heldOut := all.halves()
	d.Prompts = len(explained)
	d.HeldOut = len(all) - len(explained)
	d.Tokens = explained.disagreements(tuned)
	d.Gap = explained.gap()
	if math.Abs(d.Gap) < noGap {
		return nil, errors.New("the two models agree on these prompts, so there is nothing to explain")
	}

	line, err := newLine(ctx, blend, tuned, base, explained)
	if err != nil {
		return nil, err
	}
	split, err := line.split(ctx)
	if err != nil {
		return nil, err
	}
	d.list(split, r.Largest)
	if err := d.read(ctx, r.Lens, explained); err != nil {
		return nil, err
	}
	d.Reverted, err = d.check(ctx, blend, heldOut, r)
	return d, err
}
