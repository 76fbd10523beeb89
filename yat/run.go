package yat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/device"
)

// A Row is one sequence in a [Pass].
type Row struct {
	// Tokens must fit the context. Nothing is put before them.
	Tokens []int32
	Edits  []Edit
	// Input is the recorded [Input] [T, D] of the layer where the pass starts.
	// Nil means the tokens' embedding.
	Input *Tensor
}

// Rows returns an unedited row for each sequence.
func Rows(sequences ...[]int32) []Row {
	rows := make([]Row, len(sequences))
	for i, tokens := range sequences {
		rows[i].Tokens = tokens
	}
	return rows
}

// A Pass says what to run and what to record. Rows may differ in length, and
// don't affect each other. Layers after the last recorded site are not run.
type Pass struct {
	Rows   []Row
	Record []Site
	// From is the layer to start at. After layer 0, each row needs its Input.
	From int
	// LastOnly records only the last position of each row, and saves the work
	// that it doesn't need.
	LastOnly bool
}

// A Recording holds, for each site, a matrix [T, width] for each row of a pass.
// A site is recorded after its edits.
type Recording map[Site][]*Tensor

// Last returns a site's vector at the last position of each row, [B, width].
func (r Recording) Last(site Site) *Tensor {
	vectors := make([][]float32, len(r[site]))
	for i, row := range r[site] {
		vectors[i] = row.Row(row.Rows() - 1)
	}
	return Matrix(vectors...)
}

// Run runs a pass. It works through any number of rows in batches, but holds all
// that it records.
func (m *Model) Run(ctx context.Context, pass Pass) (_ Recording, err error) {
	defer device.Catch(&err)
	device.Check(m.checkPass(pass))
	recording, top := Recording{}, 0
	for _, site := range pass.Record {
		recording[site], top = make([]*Tensor, len(pass.Rows)), max(top, site.Layer)
	}
	m.eachBatch(ctx, pass.Rows, func(b *batch) {
		x := b.embed()
		defer func() { device.Free(x) }()
		for layer := pass.From; layer <= top; layer++ {
			device.Check(ctx.Err())
			step := layerStep{layer: layer, recordLast: pass.LastOnly, narrow: pass.LastOnly && layer == top}
			for _, kind := range siteKinds {
				if recording[kind.At(layer)] != nil {
					step.record = append(step.record, kind)
				}
			}
			next, recorded := b.runLayer(step, x, nil)
			device.Free(x)
			x = next
			for i, kind := range step.record {
				b.scatter(recording[kind.At(layer)], recorded[i])
			}
		}
	})
	return recording, nil
}

func (m *Model) checkPass(pass Pass) error {
	if len(pass.Rows) == 0 || len(pass.Record) == 0 {
		return errors.New("a pass needs at least one row, and one site to record")
	}
	sites := slices.Clone(pass.Record)
	for _, row := range pass.Rows {
		if err := m.checkRow(row, pass.From); err != nil {
			return err
		}
		for _, edit := range row.Edits {
			sites = append(sites, edit.Site)
		}
	}
	for _, site := range sites {
		if err := cmp.Or(m.CheckSite(site), checkRange("the first layer of the pass", pass.From, 0, site.Layer)); err != nil {
			return err
		}
	}
	return nil
}

func (m *Model) checkRow(row Row, from int) error {
	if err := cmp.Or(checkRange("the number of tokens in a row", len(row.Tokens), 1, m.config.Context), m.checkTokens(row.Tokens)); err != nil {
		return err
	}
	shape := []int{len(row.Tokens), m.config.Width}
	if row.Input == nil && from > 0 || row.Input != nil && !slices.Equal(row.Input.shape, shape) {
		return fmt.Errorf("a row that starts at layer %d needs an input of shape %v", from, shape)
	}
	for _, edit := range row.Edits {
		if err := m.checkEdit(edit, len(row.Tokens)); err != nil {
			return err
		}
	}
	return nil
}

func (m *Model) checkTokens(tokens []int32) error {
	if len(tokens) == 0 {
		return nil
	}
	const what = "a token's id"
	highest := m.tokenizer.Size() - 1
	return cmp.Or(checkRange(what, int(slices.Min(tokens)), 0, highest), checkRange(what, int(slices.Max(tokens)), 0, highest))
}
