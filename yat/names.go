package yat

import (
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/yat/nn"
)

// A naming fires the slots of a model's [nn.Named] memories. It finds their names on the host and makes an edit of each
// mention, so a token that ends no name costs nothing and gets the logits that it would without them.
type naming struct {
	tokenizer data.Tokenizer
	memories  []namedMemory
	bySlot    bool // The memories run, and the edits fire their slots. Otherwise the edits add their values.
}

type namedMemory struct {
	nn.Located
	layer int
}

func named(memory Memory) bool { return memory.Kind == nn.Named }

// naming returns the naming of a run, and the model to run behind it. That lacks the named memories, unless the rows' edits, the
// sites that are read or an autoencoder can tell.
func (m *Model) naming(rows []Row, read []Site) (naming, *Model) {
	n := naming{tokenizer: m.tokenizer}
	for layer, block := range m.weights.Blocks {
		if !slices.ContainsFunc(block.Memories, named) {
			continue
		}
		counts := func(site Site) bool {
			return site.Layer == layer && slices.Contains([]SiteKind{nn.MemoryInputs, nn.Preactivation, Slots}, site.Kind)
		}
		n.bySlot = n.bySlot || slices.ContainsFunc(read, counts) || slices.ContainsFunc(rows, func(row Row) bool {
			return slices.ContainsFunc(row.Edits, func(edit Edit) bool { return counts(edit.Site) })
		})
		for _, memory := range block.Located() {
			if n.bySlot = n.bySlot || memory.Index > 0 && (memory.Replaces || memory.Reads == FFNOutput); named(memory.Memory) {
				n.memories = append(n.memories, namedMemory{memory, layer})
			}
		}
	}
	if n.memories == nil || n.bySlot {
		return n, m
	}
	return n, m.unnamed().On(m.runtime)
}

func (n naming) edit(m namedMemory, slot, position int) Edit {
	if n.bySlot {
		return Edit{Site: nn.Preactivation.At(m.layer), Position: position, Only: []int{m.First + slot}, Shift: []float32{1}}
	}
	return Edit{Site: m.Writes.At(m.layer), Position: position, Shift: m.Values.Row(slot)}
}

// fired returns the rows with an edit for each mention, from a layer on. Those come first, so that a row's own edits act on them.
func (n naming) fired(rows []Row, from int) []Row {
	if n.memories == nil {
		return rows
	}
	rows = slices.Clone(rows)
	for i, row := range rows {
		var edits []Edit
		for _, m := range n.memories {
			for _, mention := range m.Names.In(n.tokenizer, row.Tokens) {
				if m.layer >= from && mention.Position >= row.First() {
					edits = append(edits, n.edit(m, mention.Subject, mention.Position))
				}
			}
		}
		if edits != nil {
			rows[i].Edits = slices.Concat(edits, row.Edits)
		}
	}
	return rows
}

// next returns the edits for the last token of each row that is going on. It reports whether one
// of those tokens takes an earlier mention back, so that the rows must be read again.
func (n naming) next(rows []Row, ended []bool) (edits [][]Edit, revised bool) {
	for _, m := range n.memories {
		for i, row := range rows {
			if ended[i] {
				continue
			}
			last := len(row.Tokens) - 1
			subject, settled := m.Names.Last(n.tokenizer, row.Tokens)
			if revised = revised || settled < last; subject >= 0 {
				edits = append(edits, make([][]Edit, len(rows)-len(edits))...)
				edits[i] = append(edits[i], n.edit(m, subject, last))
			}
		}
	}
	return edits, revised
}
