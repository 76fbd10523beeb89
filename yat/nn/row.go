package nn

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/bounds"
)

// A Row is one sequence of tokens, with the edits that apply while it runs.
type Row struct {
	// Tokens must fit the context. Nothing is put before them.
	Tokens []int32
	Edits  []Edit
	// Input is a recording [T, D] of the stream that enters the first layer to run. Nil means the tokens' embedding.
	Input *Tensor
	// Past, if set, stands in for the row's first tokens, which are then neither run nor read.
	// Positions still count from the row's start.
	Past *Past
}

// A Past is what the mixers need to know of the first Length tokens of a row.
type Past struct {
	Length int
	// State has a recording of Length vectors or more, for each of the [Weights.PastSites] that run.
	State map[Site]*Tensor
}

// Until returns the past of fewer tokens, or nil for none.
func (p *Past) Until(length int) *Past {
	if length == 0 {
		return nil
	}
	return &Past{length, p.State}
}

// PastSites lists what to record, from a layer on, for a [Past].
func (w *Weights) PastSites(from int) (sites []Site) {
	for layer := from; layer < len(w.Blocks); layer++ {
		for _, kind := range w.Blocks[layer].StateSites() {
			sites = append(sites, kind.At(layer))
		}
	}
	return sites
}

// First is the position of the first token that runs.
func (r Row) First() int {
	if r.Past == nil {
		return 0
	}
	return r.Past.Length
}

// Running is how many of the row's tokens run.
func (r Row) Running() int { return len(r.Tokens) - r.First() }

// EditedLike reports whether two rows hold the very same list of edits, and run the same positions.
func (r Row) EditedLike(other Row) bool {
	return len(r.Edits) == len(other.Edits) && (len(r.Edits) == 0 || &r.Edits[0] == &other.Edits[0]) &&
		r.First() == other.First() && len(r.Tokens) == len(other.Tokens)
}

// Between returns the part of the row that follows a past, up to a position, with the edits that fall there.
func (r Row) Between(past *Past, to int) Row {
	part := Row{Tokens: r.Tokens[:to], Past: past, Edits: r.Edits}
	if r.Input != nil {
		part.Input = r.Input.Slice(0, to)
	}
	outside := func(e Edit) bool { return !e.Covers(part.First(), to) }
	if slices.ContainsFunc(r.Edits, outside) {
		part.Edits = slices.DeleteFunc(slices.Clone(r.Edits), outside)
	}
	return part
}

// checkRow returns an error unless a row, apart from its edits, can run through a range of layers.
func (w *Weights) checkRow(row Row, from, top int) error {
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
	if row.First() == 0 {
		return nil
	}
	for layer := from; layer <= top; layer++ {
		for _, kind := range w.Blocks[layer].StateSites() {
			kept, width := row.Past.State[kind.At(layer)], w.Axes(kind.At(layer), 0).Width()
			if kept == nil || len(kept.shape) != 2 || kept.Rows() < row.First() || kept.shape[1] != width {
				return fmt.Errorf("a row's past lacks layer %d's %s for its %d tokens", layer, kind, row.First())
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
	return cmp.Or(
		bounds.Check(what, int(slices.Min(tokens)), 0, highest),
		bounds.Check(what, int(slices.Max(tokens)), 0, highest))
}
