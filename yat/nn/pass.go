package nn

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
)

// A Row is one sequence in a [Pass].
type Row struct {
	// Tokens must fit the context. Nothing is put before them.
	Tokens []int32
	Edits  []Edit
	// Input is the recorded [Input] [T, D] of the layer where the pass starts.
	// Nil means the tokens' embedding.
	Input *Tensor
	// Past, if set, stands in for the row's first tokens, which are then neither run
	// nor recorded. Positions still count from the row's start.
	Past *Past
}

// Past is attention's keys and values at the first Length tokens of a row.
type Past struct {
	Length int
	// Keys and Values have, for each layer that runs, a matrix of Length rows or more.
	Keys, Values []*Tensor
}

// First is the position of the first token that runs.
func (r Row) First() int {
	if r.Past == nil {
		return 0
	}
	return r.Past.Length
}

// Running is how many of the row's tokens are run.
func (r Row) Running() int { return len(r.Tokens) - r.First() }

// SharesEdits reports whether two rows hold the very same list of edits.
func (r Row) SharesEdits(other Row) bool {
	return len(r.Edits) == len(other.Edits) && (len(r.Edits) == 0 || &r.Edits[0] == &other.Edits[0])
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
	// Recurring says that many passes like this one follow, with other numbers of rows.
	// They then share a few shapes, at the cost of more padding.
	Recurring bool
}

// A Recording holds, for each site, a matrix [T, width] for each row of a pass; a
// [Pattern] is [T, H, T]. A site is recorded after its edits.
type Recording map[Site][]*Tensor

// Last returns a site's vector at the last position of each row, [B, width].
func (r Recording) Last(site Site) *Tensor {
	vectors := make([][]float32, len(r[site]))
	for i, row := range r[site] {
		vectors[i] = row.Row(row.Rows() - 1)
	}
	return Matrix(vectors...)
}

// PastSites are what a pass records, from a layer on, to give a [Recording.Past].
func (c Config) PastSites(from int) (sites []Site) {
	for layer := from; layer < c.Layers; layer++ {
		sites = append(sites, Keys.At(layer), Values.At(layer))
	}
	return sites
}

// Past returns the past of a recorded row's first tokens.
func (r Recording) Past(row, length int) *Past {
	past := &Past{Length: length}
	for site, rows := range r {
		if site.Kind != Keys || r[Values.At(site.Layer)] == nil {
			continue
		}
		for len(past.Keys) <= site.Layer {
			past.Keys, past.Values = append(past.Keys, nil), append(past.Values, nil)
		}
		past.Keys[site.Layer], past.Values[site.Layer] = rows[row], r[Values.At(site.Layer)][row]
	}
	return past
}

// Top is the last layer that the pass runs.
func (p Pass) Top() (layer int) {
	for _, site := range p.Record {
		layer = max(layer, site.Layer)
	}
	return layer
}

// CheckPass returns an error unless the pass can be run.
func (w *Weights) CheckPass(p Pass) error {
	if len(p.Rows) == 0 || len(p.Record) == 0 {
		return errors.New("a pass needs at least one row, and one site to record")
	}
	sites := slices.Clone(p.Record)
	for i, row := range p.Rows {
		if before := p.Rows[max(i-1, 0)]; i > 0 && row.SharesEdits(before) && row.First() == before.First() && len(row.Tokens) == len(before.Tokens) {
			row.Edits = nil // They have been checked.
		}
		if err := w.checkRow(row, p.From); err != nil {
			return err
		}
		for _, edit := range row.Edits {
			sites = append(sites, edit.Site)
		}
	}
	resumed := slices.ContainsFunc(p.Rows, func(row Row) bool { return row.Past != nil })
	for _, site := range sites {
		if err := cmp.Or(w.CheckSite(site), bounds.Check("the first layer of the pass", p.From, 0, site.Layer)); err != nil {
			return err
		}
		if resumed && site.Kind == Pattern {
			return errors.New("the pattern can be recorded or edited only in rows that have no past")
		}
	}
	for _, row := range p.Rows {
		if err := w.checkPast(row.Past, p.From, p.Top()); err != nil {
			return err
		}
	}
	return nil
}

func (w *Weights) checkRow(row Row, from int) error {
	err := cmp.Or(
		bounds.Check("the number of tokens in a row", len(row.Tokens), 1, w.Config.Context),
		bounds.Check("the length of a row's past", row.First(), 0, len(row.Tokens)-1),
		w.CheckTokens(row.Tokens))
	if err != nil {
		return err
	}
	shape := []int{len(row.Tokens), w.Config.Width}
	if row.Input == nil && from > 0 || row.Input != nil && !slices.Equal(row.Input.shape, shape) {
		return fmt.Errorf("a row that starts at layer %d needs an input of shape %v", from, shape)
	}
	for _, edit := range row.Edits {
		if err := w.checkEdit(edit, row.First(), len(row.Tokens)); err != nil {
			return err
		}
	}
	return nil
}

func (w *Weights) checkPast(past *Past, from, top int) error {
	for layer := from; past != nil && past.Length > 0 && layer <= top; layer++ {
		for _, kept := range [][]*Tensor{past.Keys, past.Values} {
			if layer >= len(kept) || kept[layer] == nil || len(kept[layer].shape) != 2 ||
				kept[layer].Rows() < past.Length || kept[layer].shape[1] != w.Axes(Keys.At(layer), 0).Width() {
				return fmt.Errorf("a row's past lacks layer %d's keys and values for its %d tokens", layer, past.Length)
			}
		}
	}
	return nil
}

// CheckTokens returns an error, with the valid range, if an id is out of it.
func (w *Weights) CheckTokens(tokens []int32) error {
	if len(tokens) == 0 {
		return nil
	}
	const what = "a token's id"
	highest := w.Tokens.Rows() - 1
	return cmp.Or(bounds.Check(what, int(slices.Min(tokens)), 0, highest), bounds.Check(what, int(slices.Max(tokens)), 0, highest))
}
