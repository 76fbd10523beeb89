package subject

import (
	"context"
	"fmt"

	"github.com/yatbox/yatbox/yat"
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
			recording, err := p.model.Run(ctx, yat.Pass{Rows: yat.Rows(stem), Record: p.model.PastSites(0)})
			if err != nil {
				return nil, err
			}
			p.stems[key] = recording.Past(0, len(stem))
		}
		rows = append(rows, yat.Row{Tokens: cue.Tokens, Past: p.stems[key]})
	}
	return rows, nil
}

// pastOf is a recorded row's own past, and then its recorded state up to a length.
func pastOf(row yat.Row, recorded *yat.Past, length int) *yat.Past {
	past := &yat.Past{Length: length, State: map[yat.Site]*yat.Tensor{}}
	for site, state := range recorded.State {
		if row.First() > 0 && row.Past.State[site] != nil {
			state = nn.Stacked(row.Past.State[site].Slice(0, row.First()), state)
		}
		past.State[site] = state
	}
	return past
}

// onHost reports whether the model runs on a CPU.
func onHost(model *yat.Model) bool {
	runtime, err := model.Runtime()
	return err != nil || runtime.Backend().OnHost() // The pass reports any error.
}
