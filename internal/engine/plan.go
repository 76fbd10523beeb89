package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/yatbox/yatbox/yat/nn"
)

// A plan says in what order an experiment's rows run, and which of their work is done only once.
//
// A variant is a row with the tokens and edits of an earlier one, its base, and some more edits. It takes all that
// comes before those from the base, and so starts at a later layer and position. That is what makes a sweep cheap.
type plan struct {
	rows []rowPlan
	// keep lists the sites that later rows need of earlier ones.
	keep []nn.Site
	// shared is how many tokens all rows other than variants begin with, if they are worth running once.
	shared int
}

type rowPlan struct {
	// level is 0 for a row that needs no other, and otherwise one more than the level of any that it needs.
	level int
	// kept says that other rows need this one's activations.
	kept bool
	// firstRead and lowestRead are the first position and layer at which the row is read.
	firstRead, lowestRead int

	// For a variant, base is its base, and it starts at fromLayer and fromPosition. Otherwise base is −1.
	base, fromLayer, fromPosition int
}

// plan plans the experiment, with some sites to keep of every row.
func (x *execution) plan(keep []nn.Site) *plan {
	p := &plan{rows: make([]rowPlan, len(x.Rows))}
	kept := map[nn.Site]bool{}
	for i, row := range x.Rows {
		p.rows[i] = rowPlan{kept: keep != nil, base: -1, firstRead: len(row.Tokens) - 1, lowestRead: x.top}
		for _, r := range x.readers {
			for _, span := range r.byRow[i] {
				p.rows[i].firstRead = min(p.rows[i].firstRead, span.From)
				p.rows[i].lowestRead = min(p.rows[i].lowestRead, r.Site.Layer)
			}
		}
		for _, edit := range row.Edits {
			if edit.CopiesRow() && edit.Site.Layer <= x.top {
				p.rows[edit.Copy.Row].kept = true
				kept[edit.Site] = true
			}
		}
	}
	p.keep = siteUnion(keep, slices.Collect(maps.Keys(kept)))

	// A row that brings its own past or input is run as it is given.
	if !slices.ContainsFunc(x.Rows, func(row nn.Row) bool { return row.Past != nil || row.Input != nil }) {
		cachesTokens := !slices.ContainsFunc(x.Rows, x.ShowsPattern) && !x.Twinned()
		if !x.differentiates {
			x.planVariants(p, cachesTokens)
		}
		if cachesTokens {
			p.shared = x.sharedStart(p)
		}
	}
	for i, row := range x.Rows {
		own := &p.rows[i]
		if own.base >= 0 {
			own.level = p.rows[own.base].level + 1
		}
		for _, edit := range row.Edits {
			if edit.CopiesRow() {
				own.level = max(own.level, p.rows[edit.Copy.Row].level+1)
			}
		}
	}
	return p
}

// planVariants says where each variant starts. A variant skips tokens only if cachesTokens allows it to reuse its
// base's keys and values, which is not so where attention patterns are read or edited.
func (x *execution) planVariants(p *plan, cachesTokens bool) {
	bases := basesOf(x.Rows)
	for i, base := range bases {
		if base < 0 {
			continue
		}
		own := &p.rows[i]
		own.fromLayer, own.fromPosition = own.lowestRead, own.firstRead
		for _, edit := range x.Rows[i].Edits[len(x.Rows[base].Edits):] {
			own.fromLayer = min(own.fromLayer, latestStartFor(edit, x.Rows[i]))
			own.fromPosition = min(own.fromPosition, max(edit.Position, 0))
		}
		if !cachesTokens {
			own.fromPosition = 0
		}
		if own.fromLayer > 0 || own.fromPosition > 0 {
			own.base = base
			p.rows[base].kept = true
		}
	}
	inputs, lowestResumed := map[nn.Site]bool{}, x.top+1
	for i := range p.rows {
		own := &p.rows[i]
		if own.kept { // Other rows may need any part of it, so it runs whole.
			own.base = -1
		}
		if own.base >= 0 {
			inputs[nn.Input.At(own.fromLayer)] = true
		}
		if own.base >= 0 && own.fromPosition > 0 {
			lowestResumed = min(lowestResumed, own.fromLayer)
		}
	}
	p.keep = siteUnion(p.keep, slices.Collect(maps.Keys(inputs)), x.thatRun(x.PastSites(lowestResumed)))
}

// latestStartFor is the last layer at which a row can start, and still make an edit. The stream that leaves a layer is
// the next one's input, so an edit of it can be made there, unless that has edits of its own.
func latestStartFor(edit nn.Edit, row nn.Row) int {
	next := nn.Input.At(edit.Site.Layer + 1)
	editsNext := func(e nn.Edit) bool { return e.Site == next }
	if edit.Site.Kind == nn.Residual && !slices.ContainsFunc(row.Edits, editsNext) {
		return next.Layer
	}
	return edit.Site.Layer
}

// basesOf returns for each row the earlier one that has its tokens and the longest prefix of its edits, or −1.
// A row is no base unless several could use it, since a few rows run faster side by side.
func basesOf(rows []nn.Row) []int {
	const leastVariants = 4
	hashes, alike := make([]hash, len(rows)), map[hash]int{}
	for i, row := range rows {
		hashes[i] = hashOfTokens(row.Tokens)
		alike[hashes[i]]++
	}
	known, users := map[hash]int{}, map[int]int{}
	candidates := make([][]int, len(rows))
	for i, row := range rows {
		own := hashes[i]
		if alike[own] <= leastVariants {
			continue
		}
		for _, edit := range row.Edits {
			if base, ok := known[own]; ok {
				candidates[i] = append(candidates[i], base)
				users[base]++
			}
			own = own.withEdit(edit)
		}
		if _, ok := known[own]; !ok {
			known[own] = i
		}
	}
	bases := slices.Repeat([]int{-1}, len(rows))
	for i := range rows {
		for _, base := range candidates[i] {
			if users[base] >= leastVariants {
				bases[i] = base
			}
		}
	}
	return bases
}

// sharedStart is 0 where running the start once would save less than its own launches cost.
func (x *execution) sharedStart(p *plan) int {
	const leastSaved = 256 // tokens
	var whole []nn.Row
	length, tokens := len(x.Rows[0].Tokens), 0
	for i, row := range x.Rows {
		if x.isLong(i) != x.isLong(0) {
			return 0
		}
		if p.rows[i].base < 0 {
			whole = append(whole, row)
			length = min(length, p.rows[i].firstRead, commonLength(x.Rows[0].Tokens, row.Tokens))
			tokens += len(row.Tokens)
		}
	}
	pays := func() bool { return length*(len(whole)-1) >= max(leastSaved, tokens/16) }
	if !pays() {
		return 0
	}
	first := hashesOf(whole[0], length)
	for _, row := range whole[1:] {
		length = commonLength(first, hashesOf(row, length))
	}
	if !pays() {
		return 0
	}
	return length
}

// follow runs the rows as planned.
func (x *execution) follow(ctx context.Context, p *plan) error {
	var shared *nn.Past
	if p.shared > 0 {
		var err error
		if shared, err = x.runSharedStart(ctx, p); err != nil {
			return err
		}
	}
	levels := map[int][]int{}
	for i, own := range p.rows {
		levels[own.level] = append(levels[own.level], i)
	}
	for level := range len(levels) {
		jobs := make([]job, len(levels[level]))
		pasts := map[int]*nn.Past{} // of the bases
		for n, i := range levels[level] {
			row, own := x.withCopiesResolved(x.Rows[i]), p.rows[i]
			jobs[n] = job{segment: segment{row, i}, from: x.From}
			switch {
			case own.base >= 0:
				if pasts[own.base] == nil {
					pasts[own.base] = x.pastOf(own.base, len(row.Tokens))
				}
				jobs[n].from = own.fromLayer
				jobs[n].Row = x.variant(row, own, pasts[own.base])
			case shared != nil:
				jobs[n].Row = row.Between(shared, len(row.Tokens))
			}
			if own.kept {
				jobs[n].keep = p.keep
			}
		}
		if err := x.runJobs(ctx, jobs); err != nil {
			return err
		}
	}
	return nil
}

func (x *execution) runSharedStart(ctx context.Context, p *plan) (*nn.Past, error) {
	start := segment{x.Rows[0].Between(nil, p.shared), len(x.Rows)}
	keep := siteUnion(p.keep, x.thatRun(x.RunningSites(0)))
	if err := x.runJobs(ctx, []job{{start, 0, keep}}); err != nil {
		return nil, err
	}
	for _, site := range p.keep {
		for i, own := range p.rows {
			if own.kept {
				x.kept[site][i] = x.kept[site][start.index]
			}
		}
	}
	return x.pastOf(start.index, p.shared), nil
}

// pastOf returns all that was kept of a row, which has so many tokens, as a past.
func (x *execution) pastOf(row, length int) *nn.Past {
	past := &nn.Past{Length: length, State: map[nn.Site]*nn.Tensor{}}
	for site, rows := range x.kept {
		past.State[site] = rows[row]
	}
	return past
}

// withCopiesResolved returns a row whose edits copy from what was kept of other rows, in place of those rows.
func (x *execution) withCopiesResolved(row nn.Row) nn.Row {
	if !slices.ContainsFunc(row.Edits, func(e nn.Edit) bool { return e.Copy != nil }) {
		return row
	}
	var edits []nn.Edit
	for _, edit := range row.Edits {
		if edit.Site.Layer > x.top {
			continue
		}
		if edit.CopiesRow() {
			source := edit.Copy.Row
			offset := edit.Copy.Offset - x.Rows[source].First() // What was kept starts at the first token that ran.
			edit.Copy = &nn.Source{Vectors: x.kept[edit.Site][source], Offset: offset}
		}
		if edit.Copy != nil && edit.Site.Kind == nn.Pattern {
			edits = append(edits, x.patternCopies(edit, row)...)
		} else {
			edits = append(edits, edit)
		}
	}
	row.Edits = edits
	return row
}

// patternCopies rewrites the copy of an attention pattern as a zero scale and a shift at each position, followed by the
// edit's other steps. It does so on the host, because the source may be padded to another width.
func (x *execution) patternCopies(edit nn.Edit, row nn.Row) (edits []nn.Edit) {
	source := nn.Patterns([]*nn.Tensor{edit.Copy.Vectors}, x.Config.HeadsIn(edit.Site.Layer), len(row.Tokens))
	for position := range row.Tokens {
		if edit.Covers(position, position+1) {
			vector := source.Row(min(max(position+edit.Copy.Offset, 0), source.Rows()-1))
			edits = append(edits, nn.Edit{
				Site: edit.Site, Position: position, Only: edit.Only,
				Scale: make([]float32, len(vector)), Shift: vector,
			})
		}
	}
	edit.Copy = nil
	return append(edits, edit)
}

// variant returns the part of a row that differs from its base.
func (x *execution) variant(row nn.Row, own rowPlan, base *nn.Past) nn.Row {
	start := nn.Input.At(own.fromLayer)
	inherited := len(x.withCopiesResolved(x.Rows[own.base]).Edits)
	var edits []nn.Edit
	for i, edit := range row.Edits {
		if i < inherited && (edit.Site.Layer < own.fromLayer || edit.Site == start) {
			continue // The base's input holds it already.
		}
		if edit.Site.Layer < own.fromLayer {
			edit.Site = start
		}
		edits = append(edits, edit)
	}
	row.Edits = edits
	row.Input = base.State[start]
	return row.Between(base.Until(own.fromPosition), len(row.Tokens))
}
