package explorer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"

	"github.com/yatbox/yatbox/whitebox"
	"github.com/yatbox/yatbox/yat"
)

// A change is one step of an experiment: the gain of a slot or head, or a line or fact to teach.
type change struct {
	Kind string `json:"kind"`

	Layer int      `json:"layer"`
	Index int      `json:"index"`
	Gain  *float64 `json:"gain"`

	Prompt  string `json:"prompt"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
}

func (c change) isGain() bool { return c.Kind == "slot" || c.Kind == "head" }

func (c change) check(model *yat.Model) error {
	switch heads := model.Config().Heads; {
	case c.isGain() && (c.Gain == nil || math.Abs(*c.Gain) > yat.MaxGain):
		return fmt.Errorf("it needs a gain, of size %g or less", float64(yat.MaxGain))
	case c.Kind == "slot":
		return model.CheckSlot(c.Layer, c.Index)
	case c.Kind == "head" && (c.Index < 0 || c.Index >= heads):
		return fmt.Errorf("there is no head %d; heads run from 0 to %d", c.Index, heads-1)
	case c.Kind == "head":
		return model.CheckLayer(c.Layer)
	case c.Kind != "line" && c.Kind != "fact":
		return fmt.Errorf("its kind is %q; it must be slot, head, line or fact", c.Kind)
	case (c.Kind == "fact") != (c.Subject != ""):
		return errors.New("a fact needs a subject, and a line has none")
	}
	return checkPrompt(model, c.Prompt+c.Text)
}

func checkChanges(model *yat.Model, changes []change) error {
	if err := atMost(maxChanges, len(changes), "changes"); err != nil {
		return err
	}
	for _, c := range changes {
		if err := c.check(model); err != nil {
			return fmt.Errorf("a change is refused: %w", err)
		}
	}
	return nil
}

// lessons says where each line and fact was written, and whether it holds.
func lessons(ctx context.Context, c call, _ struct{}) (*whitebox.Remembered, error) {
	return c.variants.with(ctx, c.changes)
}

func patch(ctx context.Context, c call, _ struct{}) (http.Handler, error) {
	if len(c.changes) == 0 {
		return nil, errors.New("there are no changes; give one or more")
	}
	changed, err := c.changed(ctx)
	if err != nil {
		return nil, err
	}
	difference, err := yat.Diff(c.model, changed)
	if err != nil {
		return nil, err
	}
	file, err := difference.Bytes()
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", `attachment; filename="changes.patch"`)
		send(w, file)
	}), err
}
