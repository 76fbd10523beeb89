package whitebox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/show"
	"github.com/yatbox/yatbox/yat"
)

// A ContrastRequest lists examples, on whose last token a slot should fire, and contrasts, on which it should not.
type ContrastRequest struct {
	Layer     int      `json:"layer"`
	Examples  []string `json:"examples"`
	Contrasts []string `json:"contrasts"`
}

// A Detector is a slot that tells examples from contrasts.
type Detector struct {
	Layer int `json:"layer"`
	Slot  int `json:"slot"`
	Sign  int `json:"sign"` // of its activation on the examples
	// Margin is how far its weakest example exceeds its strongest contrast.
	Margin float64 `json:"margin"`
}

func (d Detector) String() string {
	return fmt.Sprintf("layer %d slot %d tells them apart by %.2f, when %s",
		d.Layer, d.Slot, d.Margin, show.Sign(d.Sign))
}

// Contrast finds the slot of a layer with the widest margin. Among thousands, one can
// fit a few phrases by luck, so look at its card on other text.
func Contrast(ctx context.Context, model *yat.Model, r ContrastRequest) (Detector, error) {
	if len(r.Examples) == 0 || len(r.Contrasts) == 0 {
		return Detector{}, errors.New("give one example or more, and one contrast or more")
	}
	var rows []yat.Row
	for _, phrase := range slices.Concat(r.Examples, r.Contrasts) {
		row, _, err := Query{Prompt: phrase}.Row(model)
		if err != nil {
			return Detector{}, err
		}
		rows = append(rows, row)
	}
	fired, err := lastSlots(ctx, model, r.Layer, rows)
	if err != nil {
		return Detector{}, err
	}
	var widest Detector
	block := model.Weights().Blocks[r.Layer]
	for slot := range model.Slots(r.Layer) {
		column := fired.Column(slot)
		on, off := column[:len(r.Examples)], column[len(r.Examples):]
		if margin := float64(slices.Min(on) - slices.Max(off)); slot == 0 || margin > widest.Margin {
			widest = Detector{r.Layer, slot, 1, margin}
		}
		memory, _ := block.Locate(slot)
		negativeMargin := float64(slices.Min(off) - slices.Max(on))
		if memory.Signed() && slices.Max(on) < 0 && negativeMargin > widest.Margin {
			widest = Detector{r.Layer, slot, -1, negativeMargin}
		}
	}
	return widest, nil
}

// lastSlots is a layer's activations at the end of each row.
func lastSlots(ctx context.Context, model *yat.Model, layer int, rows []yat.Row) (*yat.Tensor, error) {
	recording, err := model.Run(ctx, yat.Pass{Rows: rows, Record: []yat.Site{yat.Slots.At(layer)}})
	if err != nil {
		return nil, err
	}
	return recording.Last(yat.Slots.At(layer)), nil
}
