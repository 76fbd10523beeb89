package whitebox

import (
	"context"
	"errors"
	"fmt"

	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// A Directness compares each slot's direct effect, from attribution, with its total effect, from removing it.
// Both effects are on the predicted token's logit less the mean logit. There is one entry for each prompt and slot.
type Directness struct {
	Layer       int       `json:"layer"`
	Direct      []float64 `json:"direct"`
	Total       []float64 `json:"total"`
	Correlation float64   `json:"correlation"`
}

func (d *Directness) String() string {
	return fmt.Sprintf("layer %d: direct and total effects correlate at %.2f", d.Layer, d.Correlation)
}

// MeasureDirectness runs each prompt once for every slot of a layer, without that slot.
func MeasureDirectness(ctx context.Context, model *yat.Model, layer int, prompts ...string) (*Directness, error) {
	if err := model.CheckLayer(layer); err != nil {
		return nil, err
	}
	if len(prompts) == 0 {
		return nil, errors.New("there is no prompt; give one or more")
	}
	d := &Directness{Layer: layer}
	for _, prompt := range prompts {
		if err := d.add(ctx, model, prompt); err != nil {
			return nil, err
		}
	}
	d.Correlation = stat.Correlation(d.Direct, d.Total, nil)
	return d, nil
}

func (d *Directness) add(ctx context.Context, model *yat.Model, prompt string) error {
	why, err := AttributeAt(ctx, model, AttributeRequest{Query: Query{Prompt: prompt}})
	if err != nil {
		return err
	}
	tokens, err := model.Encode(prompt)
	if err != nil {
		return err
	}
	rows := yat.Rows(model.Window(tokens))
	for _, part := range why.Parts {
		if part.Source != FromSlot || part.Layer != d.Layer {
			continue
		}
		without, err := model.Gain(d.Layer, part.Index, 0)
		if err != nil {
			return err
		}
		d.Direct = append(d.Direct, part.Value)
		rows = append(rows, yat.Row{Tokens: rows[0].Tokens, Edits: []yat.Edit{without}})
	}
	logits, err := model.NextLogits(ctx, rows...)
	if err != nil {
		return err
	}
	lead := func(row int) float64 { return float64(logits.Row(row)[why.TokenID]) - vec.Mean(logits.Row(row)) }
	for row := 1; row < len(rows); row++ {
		d.Total = append(d.Total, lead(0)-lead(row))
	}
	return nil
}
