package subject

import (
	"context"
	"slices"

	"github.com/yatbox/yatbox/data/names"
	"github.com/yatbox/yatbox/whitebox/teach/internal/prompts"
)

// Mentions returns, for each slot, every distinct place where the fit adds its value: in questions, in replies and in
// plain text. Each is a prompt that ends with the name.
func (f *Fitter) Mentions(ctx context.Context, slots []*Slot) ([][]prompts.Pair, error) {
	if err := writeLeadIns(ctx, f.model, slots); err != nil {
		return nil, err
	}
	all := make([][]prompts.Pair, len(slots))
	for i, slot := range slots {
		o := &objective{Fitter: f, slot: slot, names: &names.Table{Of: [][]string{slot.Names}}}
		for step := range len(schedule) + 1 { // The last has the facts as they were given.
			texts, err := o.textsAt(ctx, step)
			if err != nil {
				return nil, err
			}
			for _, t := range texts {
				for _, position := range t.subject {
					mention := prompts.Pair{Prompt: t.tokens()[:position+1], Shared: min(t.Shared, position)}
					same := func(p prompts.Pair) bool { return slices.Equal(p.Prompt, mention.Prompt) }
					if !slices.ContainsFunc(all[i], same) {
						all[i] = append(all[i], mention)
					}
				}
			}
		}
	}
	return all, nil
}
