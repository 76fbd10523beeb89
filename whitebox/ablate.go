package whitebox

import (
	"context"
	"errors"
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// Ablate returns, for each of a layer's slots, how much the mean loss on windows
// rises without it. Unlike [Attribute], that counts every path to the output.
// No slots means all. The windows are as for [yat.Model.Loss], and should be few:
// they run once for each slot, from its layer on.
func Ablate(ctx context.Context, model *yat.Model, layer int, slots []int, windows [][]int32) ([]float64, error) {
	slots, err := slotsOrAll(model, layer, slots)
	if err != nil {
		return nil, err
	}
	var rows []yat.Row
	var targets [][]int32
	count := 0
	for _, window := range windows {
		if len(window) < 2 {
			return nil, errors.New("a window needs two tokens or more")
		}
		rows = append(rows, yat.Row{Tokens: slices.Concat(model.Start(), window[:len(window)-1])})
		targets, count = append(targets, window[1:]), count+len(window)-1
	}
	recording, err := model.Run(ctx, yat.Pass{Rows: rows, Record: []yat.Site{yat.Input.At(layer)}})
	if err != nil {
		return nil, err
	}
	// lossesAt runs the windows once for each slot, at one gain.
	lossesAt := func(gain float64, slots []int) ([]float64, error) {
		var edited []yat.Row
		for _, slot := range slots {
			edit, _ := model.Gain(layer, slot, gain)
			for i, row := range rows {
				edited = append(edited, yat.Row{Tokens: row.Tokens, Input: recording[yat.Input.At(layer)][i], Edits: []yat.Edit{edit}})
			}
		}
		scores, err := model.ScoreAnswers(ctx, edited, layer, slices.Repeat(targets, len(slots)))
		losses := make([]float64, len(slots))
		for i, score := range scores {
			losses[i/len(rows)] += vec.Sum(score.Loss) / float64(count)
		}
		return losses, err
	}
	clean, err := lossesAt(1, slots[:1])
	if err != nil {
		return nil, err
	}
	const tokensAtOnce = 4096
	var rises []float64
	for some := range slices.Chunk(slots, max(tokensAtOnce/count, 1)) {
		losses, err := lossesAt(0, some)
		if err != nil {
			return nil, err
		}
		for _, loss := range losses {
			rises = append(rises, loss-clean[0])
		}
	}
	return rises, nil
}

// Cost is how much an edit raises the validation loss. A large model is measured
// on the start of the split only: about 8,000 tokens for GPT-2 small.
func Cost(ctx context.Context, before, after *yat.Model, corpus *data.Corpus) (float64, error) {
	const multiplications = 1e12
	windows, err := corpus.ValidationWindows(before.Span())
	if err != nil {
		return 0, err
	}
	windows = windows[:min(len(windows), 1+multiplications/(before.Size()*before.Span()))]
	was, err := before.Loss(ctx, windows)
	if err != nil {
		return 0, err
	}
	is, err := after.Loss(ctx, windows)
	return is - was, err
}
