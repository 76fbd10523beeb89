package whitebox

import (
	"context"
	"errors"
	"fmt"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/yat"
)

// A SteerRequest adds each of Levels in turn to a slot's activation, at every position.
type SteerRequest struct {
	Layer    int          `json:"layer"`
	Slot     int          `json:"slot"`
	Levels   []float64    `json:"levels"`
	Prompt   string       `json:"prompt"`
	Sampling yat.Sampling `json:"sampling"`
}

// A Steered is the text generated at one level.
type Steered struct {
	Level float64 `json:"level"`
	Text  string  `json:"text"`
}

func (s Steered) String() string { return fmt.Sprintf("%+6g  %q", s.Level, s.Text) }

// A Steering is what a model writes as a slot is held on.
type Steering struct {
	Samples []Steered `json:"samples"`
}

func (s *Steering) String() string { return show.Lines(s.Samples) }

// Steer continues a prompt at each level, with the same random draws. Unlike a gain in [Sweep], a level also
// affects a slot whose activation is zero, as that of a GELU unit or a latent usually is.
func Steer(ctx context.Context, model *yat.Model, r SteerRequest) (*Steering, error) {
	if err := model.CheckSlot(r.Layer, r.Slot); err != nil {
		return nil, err
	}
	if len(r.Levels) == 0 {
		return nil, errors.New("there are no levels; give one or more")
	}
	tokens, err := model.Encode(r.Prompt)
	if err != nil {
		return nil, err
	}
	var rows []yat.Row
	for _, level := range r.Levels {
		edit := yat.Edit{
			Site:     yat.Slots.At(r.Layer),
			Position: yat.Everywhere,
			Shift:    []float32{float32(level)},
			Only:     []int{r.Slot},
		}
		rows = append(rows, yat.Row{Tokens: tokens, Edits: []yat.Edit{edit}})
	}
	r.Sampling.Paired = true
	added, err := model.Continue(ctx, rows, r.Sampling)
	if err != nil {
		return nil, err
	}
	steering := &Steering{}
	for i, tokens := range added {
		steering.Samples = append(steering.Samples, Steered{r.Levels[i], spell(model, tokens...)})
	}
	return steering, nil
}
