package teach

import (
	"context"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Gain multiplies what a slot writes or, with Head, what an attention head does.
type Gain struct {
	Layer, Index int
	Head         bool
	Factor       float64
}

// Scale returns the model with gains in its weights, so that every verb sees them and a patch can hold them. No shape
// changes. It sets again the keys that they move, so the model's memories still hold, unless their own slots are scaled.
func Scale(ctx context.Context, model *yat.Model, gains ...Gain) (r *Remembered, err error) {
	l, err := ledgerOf(model)
	if err != nil {
		return nil, err
	}
	change := revision{doubtful: true}
	for _, g := range gains {
		if model, err = g.of(model); err != nil {
			return nil, err
		}
		taught := !g.Head && l.note(g)
		change.moved = change.moved || l.facts != nil && l.facts.Kind == nn.Nearest && !taught && g.Layer <= l.facts.Layer
	}
	scaled, err := ledgerOf(model)
	if err != nil {
		return nil, err
	}
	for i, e := range l.entries {
		scaled.entries[i].Gains = e.Gains
	}
	r = &Remembered{}
	if change.moved || l.texts != nil {
		r.Model, r.Checked, err = scaled.solve(ctx, model, change)
	} else if r.Model = model; len(l.entries) > 0 {
		r.Model, err = scaled.into(model)
	}
	return r, err
}

func (g Gain) of(model *yat.Model) (*yat.Model, error) {
	kind := map[bool]yat.SiteKind{false: yat.Slots, true: yat.Heads}[g.Head]
	if _, err := yat.GainAt(model, kind.At(g.Layer), g.Index, g.Factor); err != nil {
		return nil, err
	}
	weights := model.Weights()
	block := &weights.Blocks[g.Layer]
	matrix, index, size := &block.Mix.Weight, g.Index, weights.Config.HeadWidth()*weights.Config.Width
	if !g.Head {
		home, within := block.Locate(g.Index)
		matrix, index, size = &block.Memories[home.Index].Values, within, weights.Config.Width
	}
	*matrix = (*matrix).Edited(func(values []float32) { vec.Scale(values[index*size:][:size], g.Factor) })
	return model.WithWeights(weights)
}

// note records a gain in the entries that use its slot, and reports whether there are any.
func (l *ledger) note(g Gain) (taught bool) {
	for i, memory := range l.listed[len(l.others):] {
		for at, slot := range memory.Slots {
			if e := &l.entries[i]; memory.Layer == g.Layer && slot == g.Index {
				if e.Gains == nil {
					e.Gains = slices.Repeat([]float64{1}, len(e.Slots))
				}
				e.Gains[at], taught = e.Gains[at]*g.Factor, true
			}
		}
	}
	return taught
}
