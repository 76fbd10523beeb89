package explorer

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/yatbox/yatbox/yat"
)

// A change is one step of an experiment: the gain of a slot or head, a line or fact to teach, or a direction.
type change struct {
	Kind string `json:"kind" enum:"slot,head,line,fact,direction"`

	Layer int      `json:"layer,omitempty"`
	Index int      `json:"index,omitempty"`
	Gain  *float64 `json:"gain,omitempty"`

	Prompt  string `json:"prompt,omitempty"`
	Subject string `json:"subject,omitempty"`
	Text    string `json:"text,omitempty"`
	Chat    bool   `json:"chat,omitempty" doc:"The prompt is a user's turn, and the text the answer to it."`

	Name     string   `json:"name,omitempty"`
	Like     []string `json:"like,omitempty" maxItems:"64" doc:"Replies to steer towards."`
	Unlike   []string `json:"unlike,omitempty" maxItems:"64" doc:"The counterpart of each of those."`
	Strength *float64 `json:"strength,omitempty"`
}

func (c change) isGain() bool { return c.Kind == "slot" || c.Kind == "head" }

func (c change) check(model *yat.Model) error {
	switch heads := model.Config().HeadsIn(c.Layer); {
	case c.isDirection():
		return c.checkDirection(model)
	case c.isGain() && (c.Gain == nil || math.Abs(*c.Gain) > yat.MaxGain):
		return fmt.Errorf("it needs a gain, of size %g or less", float64(yat.MaxGain))
	case c.Kind == "slot":
		return model.CheckSlot(c.Layer, c.Index)
	case c.Kind == "head" && (c.Index < 0 || c.Index >= heads):
		return fmt.Errorf("there is no head %d; heads run from 0 to %d", c.Index, heads-1)
	case c.Kind == "head":
		return model.CheckLayer(c.Layer)
	case (c.Kind == "fact") != (c.Subject != ""):
		return errors.New("a fact needs a subject, and a line has none")
	}
	return checkPrompt(model, c.Prompt+c.Text)
}

func checkChanges(model *yat.Model, changes []change) error {
	for _, c := range changes {
		if err := c.check(model); err != nil {
			return fmt.Errorf("a change is refused: %w", err)
		}
	}
	return nil
}

func (e *Explorer) patch(ctx context.Context, model *yat.Model, _ struct{}) (download, error) {
	changed, err := e.changed(ctx)
	if err != nil {
		return nil, err
	} else if changed.Model == e.model {
		return nil, errors.New("there are no changes; give one or more")
	}
	difference, err := yat.Diff(model, changed.Model)
	if err != nil {
		return nil, err
	}
	return difference.Bytes()
}
