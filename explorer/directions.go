package explorer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/data/tokenizers"
	"github.com/yatbox/yatbox/whitebox/direction"
	"github.com/yatbox/yatbox/yat"
)

// exampleQuestion is what a chat model's example replies answer. It fits any of them.
const exampleQuestion = "Say something."

func (c change) isDirection() bool { return c.Kind == "direction" }

func (c change) checkDirection(model *yat.Model) error {
	switch {
	case c.Name == "" || c.Strength == nil:
		return errors.New("a direction needs a name and a strength")
	case len(c.Like) != len(c.Unlike):
		return fmt.Errorf("there are %d examples of one kind and %d of the other; give them in pairs",
			len(c.Like), len(c.Unlike))
	}
	for i := range c.Like {
		if err := errors.Join(checkPrompt(model, c.Like[i]), checkPrompt(model, c.Unlike[i])); err != nil {
			return err
		}
	}
	return nil
}

// steered returns a model with some changes' directions. Those are found in the unchanged model, so that moving
// a slider finds them known.
func (v *variants) steered(ctx context.Context, model *yat.Model, changes []change) (*yat.Model, error) {
	for _, c := range changes {
		found, err := v.directionOf(ctx, c)
		if err != nil {
			return nil, fmt.Errorf("the examples of %q: %w", c.Name, err)
		}
		model, err = found.Steer(ctx, model, *c.Strength)
		if err != nil {
			return nil, err
		}
	}
	return model, nil
}

func (v *variants) directionOf(ctx context.Context, c change) (*direction.Direction, error) {
	key, err := json.Marshal([]any{c.Name, c.Like, c.Unlike})
	if err != nil {
		return nil, err
	}
	if known, ok := v.directions.Get(string(key)); ok {
		return known, nil
	}
	if err := v.teaching.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer v.teaching.Release(1)
	if known, ok := v.directions.Get(string(key)); ok { // Another request found it meanwhile.
		return known, nil
	}
	r := direction.Request{Name: c.Name, Chat: tokenizers.HasChat(v.base.Tokenizer())}
	for i := range c.Like {
		example := data.Example{Positive: c.Like[i], Negative: c.Unlike[i]}
		if r.Chat {
			example.Text = exampleQuestion
		}
		r.Examples = append(r.Examples, example)
	}
	found, err := direction.Find(ctx, v.base, r)
	if err != nil {
		return nil, err
	}
	if len(found.Skipped) > 0 {
		return nil, fmt.Errorf("pair %d: %s", found.Skipped[0].Record, found.Skipped[0].Reason)
	}
	v.directions.Add(string(key), found.Direction)
	return found.Direction, nil
}
