package subject

import (
	"context"
	"slices"
	"strings"

	"github.com/yatbox/yatbox/yat"
)

// Replies returns the greedy reply to each cue, of at most so many tokens, and up to any token that holds stop. Unlike
// [yat.Model.Continue] it reads each stem once, and gives the place of a reply that has ended to the next.
func (s *Stems) Replies(ctx context.Context, cues []Cue, most int, stop string, progress func(done, total int)) ([][]int32, error) {
	const together = 48
	model, replies := s.model, make([][]int32, len(cues))
	type talk struct {
		cue    int
		row    yat.Row
		output *yat.Tensor
	}
	var active, waiting []*talk
	for next := 0; next < len(cues) || len(active)+len(waiting) > 0; {
		if len(waiting) == 0 && next < len(cues) {
			some := cues[next:min(next+together, len(cues))]
			rows, err := s.rows(ctx, some)
			if err != nil {
				return nil, err
			}
			recording, err := model.Run(ctx, yat.Pass{Recurring: recurs(model), Rows: rows, Record: append(model.Config().PastSites(0), model.Output())})
			if err != nil {
				return nil, err
			}
			for i, row := range rows {
				row.Past = pastOf(row, recording.Past(i, 0), len(row.Tokens), most, 0)
				waiting = append(waiting, &talk{next + i, row, recording[model.Output()][i]})
			}
			next += len(some)
			progress(next, len(cues))
		}
		take := min(together-len(active), len(waiting))
		active, waiting = append(active, waiting[:take]...), waiting[take:]
		var outputs []*yat.Tensor
		var targets [][]int32
		for _, t := range active {
			outputs, targets = append(outputs, t.output), append(targets, []int32{0})
		}
		scores, err := model.Score(ctx, outputs, targets)
		if err != nil {
			return nil, err
		}
		pass, going := yat.Pass{Recurring: recurs(model), Record: append(model.Config().PastSites(0), model.Output())}, active[:0]
		for i, t := range active {
			if token := scores[i].Top[0]; !slices.Contains(model.Tokenizer().Special().End, token) {
				replies[t.cue], t.row.Tokens = append(replies[t.cue], token), append(slices.Clip(t.row.Tokens), token)
				if len(replies[t.cue]) < most && (stop == "" || !strings.Contains(model.Tokenizer().Decode(token), stop)) && len(t.row.Tokens) <= model.Config().Context {
					t.row.Past.Length = yat.Settled(model, t.row.Tokens)
					going, pass.Rows = append(going, t), append(pass.Rows, t.row)
				}
			}
		}
		if active = going; len(active) == 0 {
			continue
		}
		recording, err := model.Run(ctx, pass)
		if err != nil {
			return nil, err
		}
		for i, t := range active {
			past := t.row.Past
			for layer := range past.Keys {
				copy(past.Keys[layer].Slice(past.Length, len(t.row.Tokens)).Values(), recording[yat.Keys.At(layer)][i].Values())
				copy(past.Values[layer].Slice(past.Length, len(t.row.Tokens)).Values(), recording[yat.Values.At(layer)][i].Values())
			}
			past.Length, t.output = len(t.row.Tokens), recording[model.Output()][i]
		}
	}
	return replies, nil
}
