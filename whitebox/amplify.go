package whitebox

import (
	"context"
	"errors"
	"fmt"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/teach"
	"github.com/yatbox/yatbox/yat"
)

// Amplify returns the model with one slot's value multiplied by gain. Taught memories still fire; see [teach.Scale].
func Amplify(model *yat.Model, layer, slot int, gain float64) (*yat.Model, error) {
	scaled, err := teach.Scale(context.Background(), model, teach.Gain{Layer: layer, Index: slot, Factor: gain})
	if err != nil {
		return nil, err
	}
	return scaled.Model, nil
}

// A Sample is the text generated at one gain.
type Sample struct {
	Gain float64 `json:"gain"`
	Text string  `json:"text"`
	// Share is the fraction of the text's tokens that equal the token that the slot promotes most.
	Share float64 `json:"share"`
}

func (s Sample) String() string {
	return fmt.Sprintf("gain %6.4g  %3.0f%%  %.56q", s.Gain, 100*s.Share, s.Text)
}

// A GainSweep is what a model writes as one slot is turned up.
type GainSweep struct {
	Layer   int      `json:"layer"`
	Slot    int      `json:"slot"`
	Token   string   `json:"token"` // the one that the slot promotes most, as it fires after the prompt
	TokenID int32    `json:"token_id"`
	Samples []Sample `json:"samples"`
}

func (s *GainSweep) String() string {
	return fmt.Sprintf("layer %d slot %d, and the share of %q in the text\n%s",
		s.Layer, s.Slot, s.Token, show.Lines(s.Samples))
}

// Sweep continues a prompt at each gain of a slot. The gains run as one batch,
// and share their random draws.
func Sweep(
	ctx context.Context, model *yat.Model, layer, slot int, gains []float64, prompt string, sampling yat.Sampling,
) (*GainSweep, error) {
	tokens, err := model.Encode(prompt)
	if err != nil {
		return nil, err
	}
	rows, err := rowsAtGains(model, layer, slot, tokens, gains...)
	if err != nil {
		return nil, err
	}
	sampling.Paired = true
	added, err := model.Continue(ctx, rows, sampling)
	if err != nil {
		return nil, err
	}
	fired, err := lastSlots(ctx, model, layer, yat.Rows(model.Window(tokens)))
	if err != nil {
		return nil, err
	}
	own, err := promoted(ctx, model, layer, slot, fired.Row(0)[slot])
	if err != nil {
		return nil, err
	}
	sweep := &GainSweep{Layer: layer, Slot: slot, Token: spell(model, own), TokenID: own}
	for i, tokens := range added {
		text := model.Tokenizer().Decode(tokens...)
		sweep.Samples = append(sweep.Samples, Sample{gains[i], text, vec.Share(own, tokens)})
	}
	return sweep, nil
}

func rowsAtGains(model *yat.Model, layer, slot int, tokens []int32, gains ...float64) (rows []yat.Row, err error) {
	if len(gains) == 0 {
		return nil, errors.New("there are no gains; give one or more")
	}
	for _, gain := range gains {
		edit, err := model.Gain(layer, slot, gain)
		if err != nil {
			return nil, err
		}
		rows = append(rows, yat.Row{Tokens: tokens, Edits: []yat.Edit{edit}})
	}
	return rows, nil
}
