package subject

import (
	"cmp"
	"context"
	"fmt"

	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// rows returns the cues' rows, with their stems as their pasts. A chat's stem is most of its tokens.
func (p *Prober) rows(ctx context.Context, cues []Cue) (rows []yat.Row, _ error) {
	const worthKeeping = 4
	for _, cue := range cues {
		stem := cue.Tokens[:cue.Stem]
		if len(cue.Ends) > 0 {
			stem = stem[:min(len(stem), cue.Ends[0])]
		}
		key := fmt.Sprint(stem)
		if p.stems[key] == nil && len(stem) >= worthKeeping {
			recording, err := p.model.Run(ctx, yat.Pass{Rows: yat.Rows(stem), Record: p.model.Config().PastSites(0)})
			if err != nil {
				return nil, err
			}
			p.stems[key] = recording.Past(0, len(stem))
		}
		rows = append(rows, yat.Row{Tokens: cue.Tokens, Past: p.stems[key]})
	}
	return rows, nil
}

// pastOf is a recorded row's own past, and then its keys and values up to a length, from a layer on.
func pastOf(row yat.Row, recorded *yat.Past, length, from int) *yat.Past {
	past := &yat.Past{Length: length, Keys: make([]*yat.Tensor, len(recorded.Keys)), Values: make([]*yat.Tensor, len(recorded.Keys))}
	join := func(into, first, second []*yat.Tensor) {
		for layer := from; layer < len(into); layer++ {
			width := second[layer].Shape()[1]
			values := make([]float32, length*width)
			if first != nil {
				copy(values[:row.First()*width], first[layer].Values())
			}
			copy(values[row.First()*width:length*width], second[layer].Values())
			into[layer] = nn.NewTensor(values, length, width)
		}
	}
	stem := *cmp.Or(row.Past, &yat.Past{})
	join(past.Keys, stem.Keys, recorded.Keys)
	join(past.Values, stem.Values, recorded.Values)
	return past
}

// recurs says whether passes should keep to a few shapes, which pays only where each is compiled.
func recurs(model *yat.Model) bool { return backendOf(model) != backend.Go }

func backendOf(model *yat.Model) backend.Name {
	runtime, err := model.Runtime()
	if err != nil {
		return "" // The pass reports it.
	}
	return runtime.Backend().Kind
}
