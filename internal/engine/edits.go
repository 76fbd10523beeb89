package engine

import (
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat/nn"
)

// The edits that fall on one token are folded into actions, usually just one. Actions are sent as the few entries in
// which their vectors differ from zeros or ones, and the device spreads them over the batch. So the number of edits
// costs no launch and no compilation.

// An action is h ← scale⊙h + weight⊙source + shift, after which a unit direction is projected out. Nil vectors
// do nothing.
type action struct {
	scale, weight, shift, direction []float32
	source                          *nn.Source
}

// A folder folds edits of one site. Their vectors have the given axes, and the site's array has room for each
// unit, which is more than they need only in a padded pattern.
type folder struct {
	axes nn.Axes
	room nn.Axes
}

// fold returns the actions of the edits that fall on a position.
func (f folder) fold(edits []nn.Edit, position int) (actions []action) {
	for _, e := range edits {
		if e.Position != nn.Everywhere && e.Position != position {
			continue
		}
		if len(actions) == 0 || !actions[len(actions)-1].takes(e) {
			actions = append(actions, action{})
		}
		f.add(&actions[len(actions)-1], e)
	}
	return actions
}

func (a action) takes(e nn.Edit) bool {
	return a.direction == nil && (a.source == nil || e.Copy == nil || *a.source == *e.Copy)
}

func (f folder) add(a *action, e nn.Edit) {
	if e.Copy != nil {
		f.scale(a, e.Only, []float32{0})
		a.source = e.Copy
		a.weight = f.orFilled(a.weight, 0)
		f.each(e.Only, func(at, _ int) { a.weight[at] = 1 })
	}
	if e.Scale != nil {
		f.scale(a, e.Only, e.Scale)
	}
	if e.Shift != nil {
		a.shift = f.orFilled(a.shift, 0)
		f.each(e.Only, func(at, entry int) { a.shift[at] += e.Shift[min(entry, len(e.Shift)-1)] })
	}
	if e.Remove != nil {
		a.direction = f.orFilled(nil, 0)
		f.each(e.Only, func(at, entry int) { a.direction[at] = e.Remove[entry] })
		vec.Scale(a.direction, 1/vec.Length(a.direction))
	}
}

func (f folder) scale(a *action, only []int, factors []float32) {
	a.scale = f.orFilled(a.scale, 1)
	for _, vector := range [][]float32{a.scale, a.weight, a.shift} {
		if vector != nil {
			f.each(only, func(at, entry int) { vector[at] *= factors[min(entry, len(factors)-1)] })
		}
	}
}

func (f folder) orFilled(vector []float32, value float32) []float32 {
	if vector == nil {
		return slices.Repeat([]float32{value}, f.room.Width())
	}
	return vector
}

// each visits the entries of some units, or of all. It gives each one's index in the array, and in the edit's vectors.
func (f folder) each(units []int, visit func(at, entry int)) {
	visitUnit := func(unit int) {
		for i := range f.axes.Each {
			visit(unit*f.room.Each+i, unit*f.axes.Each+i)
		}
	}
	for _, unit := range units {
		visitUnit(unit)
	}
	for unit := 0; units == nil && unit < f.axes.Units; unit++ {
		visitUnit(unit)
	}
}

// A sparseTable holds distinct vectors, each as zeros or ones with exceptions.
type sparseTable struct {
	width      int
	fills      []float32 // for each vector
	indices    []int32   // of the exceptions, counted through the whole table
	exceptions []float32
	known      map[uint64]int32
}

// The first two vectors of every table.
const allZeros, allOnes = 0, 1

func newSparseTable(width int) *sparseTable {
	return &sparseTable{width: width, fills: []float32{0, 1}, known: map[uint64]int32{}}
}

// add returns the index of a vector, or a default if the vector is nil.
func (t *sparseTable) add(vector []float32, otherwise int32) int32 {
	if vector == nil {
		return otherwise
	}
	hash := xxhash.Sum64(memory.Recast[byte](vector))
	if index, ok := t.known[hash]; ok {
		return index
	}
	index, fill := int32(len(t.fills)), float32(0)
	if vec.Share(1, vector) > 0.5 {
		fill = 1
	}
	for i, entry := range vector {
		if entry != fill {
			t.indices = append(t.indices, index*int32(t.width)+int32(i))
			t.exceptions = append(t.exceptions, entry)
		}
	}
	t.fills = append(t.fills, fill)
	t.known[hash] = index
	return index
}

// upload pads the table to few shapes. Exceptions that are padding go to a spare entry after the last vector.
func (t *sparseTable) upload(d *device.Device) []device.Array {
	vectors, count := roughSize(len(t.fills), 8, 64), roughSize(len(t.indices), 64, 512, 4096)
	spare := slices.Repeat([]int32{int32(vectors * t.width)}, count-len(t.indices))
	return []device.Array{
		device.Upload(d, padTo(t.fills, vectors), vectors, 1),
		device.Upload(d, slices.Concat(t.indices, spare), count, 1),
		device.Upload(d, padTo(t.exceptions, count), count),
	}
}

// roughSize is the first of some small sizes that holds n, or else a power of two.
func roughSize(n int, small ...int) int {
	at, _ := slices.BinarySearch(small, n)
	if at < len(small) {
		return small[at]
	}
	return padded(n, 1)
}

func buildSparseTable(in *ops.Inputs, width int) *Node {
	fills, indices, exceptions := in.Next(), in.Next(), in.Next()
	size := fills.Shape().Dim(0) * width
	scattered := func(updates *Node) *Node {
		zeros := Zeros(fills.Graph(), shapes.Make(dtypes.Float32, size+1))
		return Reshape(Slice(ScatterSum(zeros, indices, updates, false, false), AxisRange(0, size)), -1, width)
	}
	return Add(Mul(OneMinus(scattered(OnesLike(exceptions))), fills), scattered(exceptions))
}

// An editLayout is what a layer's program needs to know of the edits of one site.
type editLayout struct {
	kind nn.SiteKind
	// rounds is the most actions that fall on one token.
	rounds  int
	removes bool
}

// union returns a layout that has room for the edits of both.
func (l editLayout) union(other editLayout) editLayout {
	return editLayout{l.kind, max(l.rounds, other.rounds), l.removes || other.removes}
}

// bind takes a scale, a shift and perhaps a direction for each round, and returns the function that applies them to
// the part of the site that starts at an entry.
func (l editLayout) bind(in *ops.Inputs) func(h *Node, first int) *Node {
	type round struct{ scale, shift, direction *Node }
	rounds := make([]round, l.rounds)
	for i := range rounds {
		rounds[i] = round{scale: in.Next(), shift: in.Next()}
		if l.removes {
			rounds[i].direction = in.Next()
		}
	}
	return func(h *Node, first int) *Node {
		part := AxisRange(first, first+h.Shape().Dim(-1))
		for _, r := range rounds {
			h = Add(Mul(h, SliceAxis(r.scale, -1, part)), SliceAxis(r.shift, -1, part))
			if r.direction != nil {
				h = Sub(h, Mul(r.direction, ReduceAndKeep(Mul(h, r.direction), ReduceSum, -1)))
			}
		}
		return h
	}
}

// siteEdits are the folded edits of one site in a batch, as a grid of tokens. Where all rows or all positions have the
// same, the grid has just one.
type siteEdits struct {
	editLayout
	height, length int
	width          int // of the site
	// table has an entry for each head and not for each number, if every edit treats a head's numbers alike.
	table     *sparseTable
	tokens    [][]tableAction // by row and then position
	positions []int           // of those tokens in their rows
}

// A tableAction is an [action] whose vectors are in a table.
type tableAction struct {
	vectors [4]int32 // the scale, the shift, the direction and the weight
	source  *nn.Source
}

// foldEdits folds a batch's edits of a site. With lastOnly they cover only each row's last position.
func (b *batch) foldEdits(site nn.Site, lastOnly bool) *siteEdits {
	room := b.Axes(site, b.length)
	s := &siteEdits{kind: site.Kind, height: b.height, length: 1, width: room.Width()}
	edits := make([][]nn.Edit, len(b.rows))
	alike, byUnit := !b.stepping, true
	for i, row := range b.rows {
		if i > 0 && row.EditedLike(b.rows[i-1].Row) {
			edits[i] = edits[i-1]
			continue
		}
		alike = alike && i == 0
		for _, e := range row.Edits {
			if e.Site != site {
				continue
			}
			edits[i] = append(edits[i], e)
			byUnit = byUnit && site.Kind != nn.Pattern && len(e.Scale) <= 1 && len(e.Shift) <= 1 && e.Remove == nil
			if !lastOnly && (e.Position != nn.Everywhere || e.Copy != nil) {
				s.length = b.length
			}
		}
	}
	if alike {
		s.height = 1
	}
	if byUnit {
		room.Each = 1
	}
	s.table = newSparseTable(room.Width())
	s.tokens = make([][]tableAction, s.height*s.length)
	s.positions = make([]int, s.height*s.length)
	for i, row := range b.rows[:min(s.height, len(b.rows))] {
		from, first := i*s.length, row.First()
		if lastOnly {
			first = len(row.Tokens) - 1
		}
		count := min(s.length, len(row.Tokens)-first)
		for t := range count {
			s.positions[from+t] = first + t
		}
		if i > 0 && row.EditedLike(b.rows[i-1].Row) {
			copy(s.tokens[from:], s.tokens[from-s.length:from])
			continue
		}
		axes := b.Axes(site, len(row.Tokens))
		axes.Each = min(axes.Each, room.Each)
		s.foldRow(folder{axes, room}, edits[i], first, s.tokens[from:][:count])
	}
	return s
}

// foldRow fills in the actions of a row's tokens, from a position on.
func (s *siteEdits) foldRow(f folder, edits []nn.Edit, first int, tokens [][]tableAction) {
	everywhere := s.entered(f.fold(edits, nn.Everywhere))
	own := make([]bool, len(tokens))
	for _, e := range edits {
		if t := e.Position - first; e.Position != nn.Everywhere && t >= 0 && t < len(tokens) {
			own[t] = true
		}
	}
	for t := range tokens {
		tokens[t] = everywhere
		if own[t] {
			tokens[t] = s.entered(f.fold(edits, first+t))
		}
	}
}

func (s *siteEdits) entered(actions []action) (entered []tableAction) {
	t := s.table
	for _, a := range actions {
		scale, shift := t.add(a.scale, allOnes), t.add(a.shift, allZeros)
		direction, weight := t.add(a.direction, allZeros), t.add(a.weight, allZeros)
		entered = append(entered, tableAction{[4]int32{scale, shift, direction, weight}, a.source})
		s.removes = s.removes || a.direction != nil
	}
	s.rounds = max(s.rounds, len(actions))
	return entered
}

// upload returns the arrays that [editLayout.bind] takes, for the caller to release.
// An error is carried by one of them.
func (s *siteEdits) upload(g *gatherer) (arrays []device.Array) {
	d := g.runtime.Device
	table := s.table.upload(d)
	defer device.Release(table...)
	for round := range s.rounds {
		choices, copies := s.round(round)
		c := g.runtime.newCall()
		c.borrow(table...)
		c.own(device.Upload(d, choices, s.height, s.length, len(choices)/len(s.tokens)))
		if copies != nil {
			c.own(g.gather(copies, s.width, s.height, s.length, s.width))
		}
		outputs, err := c.run(spreadProgram{s.table.width, s.width, s.removes})
		c.release()
		if err != nil {
			return append(arrays, device.Failed(err))
		}
		arrays = append(arrays, outputs...)
	}
	return arrays
}

// round returns each token's vectors in the table, and what any of the tokens copy.
func (s *siteEdits) round(round int) (choices []int32, copies []placement) {
	for token, actions := range s.tokens {
		a := tableAction{vectors: [4]int32{allOnes, allZeros, allZeros, allZeros}}
		if round < len(actions) {
			a = actions[round]
		}
		choices = append(choices, a.vectors[:]...)
		if a.source == nil {
			continue
		}
		from := 0
		if a.source.Vectors.Rows() > 1 {
			from = s.positions[token] + a.source.Offset
		}
		copies = append(copies, placement{token, a.source.Vectors.Slice(from, from+1)})
	}
	return choices, copies
}

// A spreadProgram takes a sparse table, each token's choices from it, and perhaps vectors to copy. It gives one round's
// scale, shift and perhaps direction, each [B or 1, T or 1, width].
type spreadProgram struct {
	tableWidth, width int
	removes           bool
}

func (p spreadProgram) Build(in *ops.Inputs) []*Node {
	table, choices := InsertAxes(buildSparseTable(in, p.tableWidth), -1), in.Next()
	table = Reshape(BroadcastToDims(table, table.Shape().Dim(0), p.tableWidth, p.width/p.tableWidth), -1, p.width)
	chosen := func(which int) *Node { return Gather(table, SliceAxis(choices, -1, AxisElem(which))) }
	scale, shift := chosen(0), chosen(1)
	if len(*in) > 0 {
		shift = Add(shift, Mul(chosen(3), in.Next()))
	}
	if p.removes {
		return []*Node{scale, shift, chosen(2)}
	}
	return []*Node{scale, shift}
}
