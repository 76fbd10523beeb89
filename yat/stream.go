package yat

import (
	"context"
	"iter"
	"slices"
)

// Stream runs windows of text, each of [Model.Span] tokens or fewer, and visits
// each in order with a site's vector at every token past the [Model.Sink].
// It holds only a few windows at a time.
func (m *Model) Stream(
	ctx context.Context, site Site, windows iter.Seq[[]int32], visit func(window []int32, vectors *Tensor),
) error {
	if err := m.CheckSite(site); err != nil {
		return err
	}
	for group := range m.grouped(windows, site) {
		recording, err := RunText(ctx, m, group, []Site{site})
		if err != nil {
			return err
		}
		for i, window := range group {
			if sunk := m.Sink() - len(m.start); len(window) > sunk {
				visit(window[sunk:], recording[site][i].Slice(sunk, len(window)))
			}
		}
	}
	return nil
}

// grouped gathers enough windows to keep the backend busy, and few enough for
// their recordings to stay small.
func (m *Model) grouped(windows iter.Seq[[]int32], sites ...Site) iter.Seq[[][]int32] {
	const cached, most = 1 << 21, 1 << 25 // Both count recorded numbers.
	width := m.config.Width
	for _, site := range sites {
		if m.CheckSite(site) == nil { // The run reports an invalid site.
			width += m.Axes(site, m.Span()).Width()
		}
	}
	limit := cached / width
	if e, err := m.engine(); err == nil {
		limit = min(max(limit, 2*e.Device.BatchTokens), most/width)
	}
	return func(yield func([][]int32) bool) {
		var group [][]int32
		tokens := 0
		for window := range windows {
			group = append(group, window)
			tokens += len(window) + len(m.start)
			if tokens >= limit {
				if !yield(group) {
					return
				}
				group, tokens = nil, 0
			}
		}
		if group != nil {
			yield(group)
		}
	}
}

// RunText runs windows of text. It puts the start token before each window, and leaves it out of the recording.
func RunText(ctx context.Context, m *Model, windows [][]int32, sites []Site, edits ...Edit) (Recording, error) {
	recording, err := m.Run(ctx, Pass{Rows: m.textRows(windows, edits), Record: sites})
	for _, rows := range recording {
		for i, row := range rows {
			rows[i] = row.Slice(len(m.start), row.Rows())
		}
	}
	return recording, err
}

// textRows returns a row for each window of text, with the start token before it.
func (m *Model) textRows(windows [][]int32, edits []Edit) []Row {
	rows := make([]Row, len(windows))
	for i, window := range windows {
		rows[i] = Row{Tokens: slices.Concat(m.start, window), Edits: edits}
	}
	return rows
}
