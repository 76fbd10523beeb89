package teach

import (
	"context"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/yat"
)

// Steered is how a direction stands in a model.
type Steered struct {
	Strength float32 `json:"strength"`
	Gate     string  `json:"gate,omitempty"`
}

func steered(p yat.Placed) *Steered {
	if p.Steering == nil {
		return nil
	}
	return &Steered{p.Strength.Values()[0], p.Steering.Gate}
}

func (s Steered) String() string {
	if s.Gate != "" {
		return fmt.Sprintf("a direction at strength %g, if the prompt matches %s", s.Strength, s.Gate)
	}
	return fmt.Sprintf("a direction at strength %g", s.Strength)
}

// WithDirection returns the model with a direction's slot, in place of any of its name.
// It sets again the keys that this moves, so the model's memories still hold.
func WithDirection(ctx context.Context, model *yat.Model, direction yat.Placed) (*yat.Model, error) {
	l, err := ledgerOf(model)
	if err != nil {
		return nil, err
	}
	if name := direction.Steering.Name; slices.ContainsFunc(l.entries, func(e entry) bool { return e.Name == name }) {
		return nil, fmt.Errorf("the model has a memory named %q; give the direction another name", name)
	}
	if l.putDirection(direction); len(l.entries) == 0 {
		return l.into(model)
	}
	model, _, err = l.solve(ctx, model, revision{moved: true})
	return model, err
}

func (l *ledger) findDirection(like yat.Placed) int {
	return slices.IndexFunc(l.others, func(p yat.Placed) bool {
		return p.Steering != nil && like.Steering != nil && p.Steering.Name == like.Steering.Name
	})
}

func (l *ledger) putDirection(direction yat.Placed) {
	if at := l.findDirection(direction); at >= 0 {
		l.others[at] = direction
	} else {
		l.others = append(l.others, direction)
	}
}

// mergeDirections adds and forgets directions as their ledger did since it was another. It reports whether any side has some.
func (l *ledger) mergeDirections(was, their *ledger) bool {
	isDirection := func(p yat.Placed) bool { return p.Steering != nil }
	some := slices.ContainsFunc(slices.Concat(l.others, their.others), isDirection)
	l.others = slices.DeleteFunc(l.others, func(p yat.Placed) bool { return was.findDirection(p) >= 0 && their.findDirection(p) < 0 })
	for _, p := range their.others {
		if isDirection(p) && (was.findDirection(p) < 0 || l.findDirection(p) >= 0) {
			l.putDirection(p)
		}
	}
	return some
}
