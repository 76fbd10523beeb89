package teach

import (
	"context"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/yat"
)

// This file applies gains and directions to a model that may have memories. Nothing here fits a value or changes a
// saved one, so a strong gain or direction can override a memory, as it can anything else that the model would say.

// A Gain multiplies what a slot writes or, with Head, what an attention head does.
type Gain struct {
	Layer, Index int
	Head         bool
	Factor       float64
}

// Scaled is a model with gains in its weights.
type Scaled struct{ Model *yat.Model }

// Scale returns the model with gains in its weights, so that every verb sees them and a patch can hold them. No shape
// changes. The model's memories still fire, with their saved values; [Check] tells whether they still hold.
func Scale(ctx context.Context, model *yat.Model, gains ...Gain) (*Scaled, error) {
	for _, gain := range gains {
		var err error
		if model, err = gain.apply(model); err != nil {
			return nil, err
		}
	}
	l, err := ledgerOf(model)
	if err != nil {
		return nil, err
	}
	for _, gain := range gains {
		l.recordGain(gain)
	}
	if len(l.entries) > 0 {
		if model, err = l.rekeyInto(ctx, model); err != nil {
			return nil, err
		}
	}
	return &Scaled{model}, nil
}

func (g Gain) apply(model *yat.Model) (*yat.Model, error) {
	site := yat.Slots.At(g.Layer)
	if g.Head {
		site = yat.Heads.At(g.Layer)
	}
	return model.WithGain(site, g.Index, g.Factor)
}

// recordGain notes a gain in the entries that use its slot, so that it outlasts solving for them again.
func (l *ledger) recordGain(g Gain) {
	for i, memory := range l.listed[len(l.others):] {
		e := &l.entries[i]
		for at, slot := range memory.Slots {
			if g.Head || memory.Layer != g.Layer || slot != g.Index {
				continue
			}
			if e.Gains == nil {
				e.Gains = slices.Repeat([]float64{1}, len(e.Slots))
			}
			e.Gains[at] *= g.Factor
		}
	}
}

// WithDirection returns the model with a direction's slot, in place of any of its name. The model's memories still
// fire, with their saved values.
func WithDirection(ctx context.Context, model *yat.Model, direction yat.Placed) (*yat.Model, error) {
	l, err := ledgerOf(model)
	if err != nil {
		return nil, err
	}
	name := direction.Steering.Name
	if slices.ContainsFunc(l.entries, func(e entry) bool { return e.Name == name }) {
		return nil, fmt.Errorf("the model has a memory named %q; give the direction another name", name)
	}
	l.putDirection(direction)
	return l.rekeyInto(ctx, model)
}

// WithoutDirections is [yat.Model.WithoutDirections] for a model that may have memories. They still fire, and write
// what is left of their values.
func WithoutDirections(ctx context.Context, model *yat.Model, directions ...[]float32) (*yat.Model, error) {
	model, err := model.WithoutDirections(directions...)
	if err != nil {
		return nil, err
	}
	rekeyed, err := Scale(ctx, model)
	if err != nil {
		return nil, err
	}
	return rekeyed.Model, nil
}

// findDirection returns the index among the ledger's others of the direction with the name of another, or −1.
func (l *ledger) findDirection(like yat.Placed) int {
	return slices.IndexFunc(l.others, func(p yat.Placed) bool {
		return isDirection(p) && isDirection(like) && p.Steering.Name == like.Steering.Name
	})
}

func (l *ledger) putDirection(direction yat.Placed) {
	if at := l.findDirection(direction); at >= 0 {
		l.others[at] = direction
	} else {
		l.others = append(l.others, direction)
	}
}

// rekeyInto is [ledger.into] for a model whose states may have moved. A text's slot fires only at its very key, so
// those keys are read again. Facts fire on names, and need nothing.
func (l *ledger) rekeyInto(ctx context.Context, model *yat.Model) (*yat.Model, error) {
	texts, err := l.planTexts(model)
	if err != nil {
		return nil, err
	}
	withFacts, err := l.withoutTexts(model)
	if err != nil {
		return nil, err
	}
	if l.texts, err = texts.rekey(ctx, withFacts, l.texts); err != nil {
		return nil, err
	}
	return l.into(model)
}
