package nn

import (
	"cmp"
	"fmt"
	"maps"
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
	// In place of a delta layer's recordings, it may have the layer's [Summary] of exactly Length tokens.
	State map[Site]*Tensor
}

// Until returns the past of fewer tokens, or nil for none. That has no summaries, since they can't be cut.
func (p *Past) Until(length int) *Past {
	if length == 0 {
		return nil
	}
	if length == p.Length || !p.Summarised() {
		return &Past{length, p.State}
	}
	state := maps.Clone(p.State)
	maps.DeleteFunc(state, func(site Site, _ *Tensor) bool { return site.Kind == Summary })
	return &Past{length, state}
}

// Summarised reports whether the past has a [Summary].
func (p *Past) Summarised() bool {
	for site, state := range p.State {
		if site.Kind == Summary && state != nil {
			return true
		}
	}
	return false
}

// Then returns a site's state after some more tokens. The past may be nil, and later is what those tokens left.
func (p *Past) Then(site Site, later *Tensor) *Tensor {
	if p == nil || p.Length == 0 || site.Kind == Summary {
		return later
	}
	return Stacked(p.State[site].Slice(0, p.Length), later)
}

// PastSites lists what to record, from a layer on, for a [Past].
func (w *Weights) PastSites(from int) []Site { return w.mixerSites(from, Mixer.StateSites) }

// RunningSites is [Weights.PastSites] for a past that is never cut. It is far smaller where there are delta layers.
func (w *Weights) RunningSites(from int) []Site { return w.mixerSites(from, Mixer.RunningSites) }

// StateSize is how many numbers the running sites hold after so many tokens.
func (w *Weights) StateSize(tokens int) (size int) {
	for _, site := range w.RunningSites(0) {
		size += site.Kind.Places(tokens) * w.Axes(site, 0).Width()
	}
	return size
}

func (w *Weights) mixerSites(from int, kindsOf func(Mixer) []SiteKind) (sites []Site) {
	for layer := from; layer < len(w.Blocks); layer++ {
		for _, kind := range kindsOf(w.Blocks[layer].Mixer) {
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
		kinds := w.Blocks[layer].StateSites()
		if row.Past.State[Summary.At(layer)] != nil {
			kinds = w.Blocks[layer].RunningSites()
		}
		for _, kind := range kinds {
			kept, width := row.Past.State[kind.At(layer)], w.Axes(kind.At(layer), 0).Width()
			if kept == nil || len(kept.shape) != 2 || kept.Rows() < kind.Places(row.First()) || kept.shape[1] != width {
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
