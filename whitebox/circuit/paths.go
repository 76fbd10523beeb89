package circuit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// This file is path patching. A sender is a part that is restored, and a receiver is the only one to see that.

// A receiver is some heads' queries, keys or values in one layer, or else the model's output.
type receiver struct {
	site  yat.Site
	heads []int
	// stream is the site of the residual stream that it reads.
	stream yat.Site
}

// follows reports whether the receiver reads what a layer writes.
func (r receiver) follows(layer int) bool {
	return layer < r.stream.Layer || r.stream.Kind == yat.Residual
}

// parseReceivers reads a list such as 9.9:queries and 9.6:queries, and gathers the heads of each site.
func parseReceivers(model *yat.Model, names []string) (all []receiver, err error) {
	if slices.Contains(names, "logits") {
		if len(names) > 1 {
			return nil, errors.New("the logits come after every other receiver; give them alone")
		}
		return []receiver{{site: model.Output(), stream: model.Output()}}, nil
	}
	for _, name := range names {
		site, head, err := parseReceiver(model, name)
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(all, func(r receiver) bool { return r.site == site })
		if at < 0 {
			at = len(all)
			all = append(all, receiver{site: site, stream: yat.Input.At(site.Layer)})
		}
		if !slices.Contains(all[at].heads, head) {
			all[at].heads = append(all[at].heads, head)
		}
	}
	return all, nil
}

func parseReceiver(model *yat.Model, name string) (site yat.Site, head int, err error) {
	part, kind, _ := strings.Cut(strings.TrimSpace(name), ":")
	h, err := ParseHead(part)
	site = yat.SiteKind(kind).At(h.Layer)
	known := slices.Contains([]yat.SiteKind{yat.Queries, yat.Keys, yat.Values}, site.Kind)
	if err != nil || h.Position != nil || !known {
		return site, 0, fmt.Errorf("%q is not a receiver; write LAYER.HEAD and then :queries, :keys or :values, "+
			"as in 9.9:queries, or write logits", name)
	}
	err = model.CheckSite(site)
	if err == nil {
		err = bounds.Check("the head", h.Head, 0, model.Axes(site, 0).Units-1)
	}
	if err == nil && site.Layer == 0 {
		err = errors.New("no head or FFN comes before layer 0; choose a later one")
	}
	if err != nil {
		return site, 0, fmt.Errorf("the receiver %s: %w", name, err)
	}
	return site, h.Head, nil
}

// A path leads from the part that is restored to a receiver, at the positions that the part can change.
type path struct {
	sender int // the index of the restoration
	receiver
	// positions has the row of the example among the corrupt rows.
	positions nn.Span
}

// alongPaths returns the logit difference under each restoration, where only the receivers see it.
//
// That takes three experiments, and no row runs the layers between a sender and a receiver. The first finds what each
// sender adds to the stream. The second has each receiver read the stream with only that added. The third runs the
// corrupt prompt with the receivers set to what they made of it.
func (s sweep) alongPaths(
	ctx context.Context, examples []example, group []restoration, report reporter,
) ([]float32, error) {
	var paths []path
	for i, sender := range group {
		length := len(examples[sender.example].corrupt)
		positions := nn.Span{Row: sender.example, From: sender.edits[0].Position, To: length}
		for _, r := range s.receivers {
			if r.follows(sender.layer) {
				paths = append(paths, path{i, r, positions})
			}
		}
	}
	streams, err := s.sent(ctx, examples, group, paths, report.part(0, 3))
	if err != nil {
		return nil, err
	}

	rows := corruptRows(examples, nil)
	var wanted []siteSpan
	for i, p := range paths {
		wanted = append(wanted, siteSpan{p.site, inRow(len(rows), p.positions)})
		edits := copiesOf(streams[i], p.stream, nil, p.positions)
		rows = append(rows, yat.Row{Tokens: rows[p.positions.Row].Tokens, Edits: edits})
	}
	received, err := readEach(ctx, s.model, rows, wanted, report.part(1, 3))
	if err != nil {
		return nil, err
	}

	patched := slices.Clone(group)
	for i := range patched {
		patched[i].edits = nil
	}
	for i, p := range paths {
		edits := copiesOf(received[i], p.site, p.heads, p.positions)
		patched[p.sender].edits = append(patched[p.sender].edits, edits...)
	}
	return s.measure(ctx, corruptRows(examples, nil), examples, patched, report.part(2, 3))
}

// sent returns the stream at the end of each path: the corrupt run's, plus the change in what the sender writes.
func (s sweep) sent(
	ctx context.Context, examples []example, group []restoration, paths []path, report reporter,
) ([]*yat.Tensor, error) {
	writes := yat.AttentionOutput
	if s.Over == FFNs {
		writes = yat.FFNOutput
	}
	var streams, before, after []siteSpan
	var lengths []int
	for _, p := range paths {
		written := writes.At(group[p.sender].layer)
		corrupt := inRow(len(examples)+p.positions.Row, p.positions)
		streams = append(streams, siteSpan{p.stream, corrupt})
		before = append(before, siteSpan{written, corrupt})
		after = append(after, siteSpan{written, inRow(2*len(examples)+p.sender, p.positions)})
		lengths = append(lengths, p.positions.Length())
	}
	rows := slices.Concat(cleanRows(examples, nil), corruptRows(examples, nil), restoredRows(examples, group))
	vectors, err := readEach(ctx, s.model, rows, slices.Concat(streams, before, after), report)
	if err != nil {
		return nil, err
	}
	var terms []*yat.Tensor
	for term := range slices.Chunk(vectors, len(paths)) {
		terms = append(terms, nn.Stacked(term...))
	}
	plusChange := func(in []*graph.Node) []*graph.Node {
		return []*graph.Node{graph.Add(in[0], graph.Sub(in[2], in[1]))}
	}
	sums, err := yat.Compute(s.model, "stream plus change", plusChange, terms...)
	if err != nil {
		return nil, err
	}
	return sums[0].Split(lengths), nil
}

// copiesOf returns the edits that put vectors at some positions. With an edit for each, the row starts at the first.
func copiesOf(vectors *yat.Tensor, site yat.Site, only []int, positions nn.Span) (edits []yat.Edit) {
	source := &yat.Source{Vectors: vectors, Offset: -positions.From}
	for position := positions.From; position < positions.To; position++ {
		edits = append(edits, yat.Edit{Site: site, Position: position, Only: only, Copy: source})
	}
	return edits
}

func inRow(row int, positions nn.Span) nn.Span {
	positions.Row = row
	return positions
}

// A siteSpan is a site at some positions of a row.
type siteSpan struct {
	site yat.Site
	span nn.Span
}

// readEach runs rows, and returns the vectors of each span. They stay on the device.
func readEach(
	ctx context.Context, model *yat.Model, rows []yat.Row, wanted []siteSpan, report reporter,
) ([]*yat.Tensor, error) {
	e := yat.Experiment{Rows: rows, Progress: report}
	readoutOf := map[yat.Site]int{}
	for _, w := range wanted {
		if _, known := readoutOf[w.site]; !known {
			readoutOf[w.site] = len(e.Readouts)
			e.Readouts = append(e.Readouts, yat.Readout{Site: w.site})
		}
		readout := &e.Readouts[readoutOf[w.site]]
		readout.At = append(readout.At, w.span)
	}
	results, err := model.Measure(ctx, e)
	if err != nil {
		return nil, err
	}
	parts := make([][]*yat.Tensor, len(results))
	for i, result := range results {
		var lengths []int
		for _, span := range e.Readouts[i].At {
			lengths = append(lengths, span.Length())
		}
		parts[i] = result.Split(lengths)
	}
	vectors := make([]*yat.Tensor, len(wanted))
	for i, w := range wanted {
		left := &parts[readoutOf[w.site]]
		vectors[i] = (*left)[0]
		*left = (*left)[1:]
	}
	return vectors, nil
}
