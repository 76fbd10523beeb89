package engine

import (
	"context"
	"slices"

	"github.com/yatbox/yatbox/yat/nn"
)

// runLong runs one row of a pass piece by piece, each with the earlier ones as its
// past, so that memory grows with the row's length and not with its square.
func (m Model) runLong(ctx context.Context, pass nn.Pass, index int, recording nn.Recording) error {
	const mostScores, shortest = 32 << 20, 64
	row := pass.Rows[index]
	step := min(max(padded(mostScores/(m.Config.Heads*len(row.Tokens)), 1), shortest), longestRun)
	pastSites := m.Config.PastSites(pass.From)[:2*(pass.Top()+1-pass.From)]

	gathered := map[nn.Site][]float32{}
	matrix := func(site nn.Site) *nn.Tensor {
		width := m.Axes(site, 0).Width()
		return nn.NewTensor(gathered[site], len(gathered[site])/width, width)
	}
	for layer := pass.From; layer <= pass.Top() && row.First() > 0; layer++ {
		gathered[nn.Keys.At(layer)] = row.Past.Keys[layer].Slice(0, row.First()).Values()
		gathered[nn.Values.At(layer)] = row.Past.Values[layer].Slice(0, row.First()).Values()
	}
	for from := row.First(); from < len(row.Tokens); from += step {
		past := nn.Recording{}
		for _, site := range pastSites {
			past[site] = []*nn.Tensor{matrix(site)}
		}
		piece := pieceOf(row, past.Past(0, from), min(from+step, len(row.Tokens)))
		sites := pastSites
		if !pass.LastOnly || len(piece.Tokens) == len(row.Tokens) {
			sites = slices.Concat(pass.Record, pastSites)
		}
		recorded, err := m.Run(ctx, nn.Pass{Rows: []nn.Row{piece}, From: pass.From, Record: sites})
		if err != nil {
			return err
		}
		for site, rows := range recorded {
			gathered[site] = append(gathered[site], rows[0].Values()...)
		}
	}
	for _, site := range pass.Record {
		all, wanted := matrix(site), row.Running()
		if pass.LastOnly {
			wanted = 1
		}
		recording[site][index] = all.Slice(all.Rows()-wanted, all.Rows())
	}
	return nil
}

// pieceOf returns the part of a row that follows a past, up to a position.
func pieceOf(row nn.Row, past *nn.Past, to int) nn.Row {
	piece := nn.Row{Tokens: row.Tokens[:to], Past: past}
	if row.Input != nil {
		piece.Input = row.Input.Slice(0, to)
	}
	for _, edit := range row.Edits {
		if edit.Position == nn.Everywhere || past.Length <= edit.Position && edit.Position < to {
			piece.Edits = append(piece.Edits, edit)
		}
	}
	return piece
}
