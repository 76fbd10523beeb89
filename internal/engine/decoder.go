package engine

import (
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/ops"
	"github.com/yatbox/yatbox/yat/nn"
)

// A Decoder adds a token to each of its sequences with one launch. Sequences join and leave between steps, and each
// has its own edits and its own draws. It is not safe for concurrent use.
type Decoder struct {
	Model
	drawable int
	// slots has a sequence, or nil, for each row of the cache. Joined sequences get a slot at the next step.
	slots  []*Sequence
	joined []*Sequence
	cache  cache

	// layouts has the kinds of site that are edited in any layer. Every layer takes edits of all of them, and none is
	// ever taken away, so that sequences which come and go seldom compile the step again.
	layouts map[nn.SiteKind]editLayout
	// layers has each layer's weights and edits. It is nil if they must be gathered again.
	layers  []*call
	program stepProgram
	// passing says that those edits include some of the last token alone.
	passing bool
	logits  *result
}

// A Sequence is a prompt in a decoder, with the tokens that have been added to it.
type Sequence struct {
	Prompt
	always []nn.Edit
	// next is the edits of the last token, which has not run yet.
	next   []nn.Edit
	draw   Draw
	cached int // how many tokens the state holds

	// Choice is that of the last step. Its logits are good until the next one.
	Choice Choice
}

// Add gives the sequence its next token, with the edits of that token alone, and says how to draw the one after it.
// Those edits act before the ones that apply everywhere. Every sequence needs one call before each step.
func (s *Sequence) Add(token int32, edits []nn.Edit, draw Draw) {
	s.Tokens = append(s.Tokens, token)
	if len(edits) > 0 {
		s.Edits = slices.Concat(edits, s.Edits)
	}
	s.next = edits
	s.draw = draw
	s.Steps--
}

// NewDecoder returns an empty decoder, which draws only from the first so many ids. The caller closes it.
func (m Model) NewDecoder(drawable int) *Decoder {
	return &Decoder{Model: m, drawable: drawable, layouts: map[nn.SiteKind]editLayout{}}
}

// Join adds a prompt that [Model.Read] has read.
func (d *Decoder) Join(p *Prompt) *Sequence {
	s := &Sequence{Prompt: *p, cached: len(p.Tokens)}
	s.Tokens = slices.Clone(p.Tokens)
	s.always = slices.DeleteFunc(slices.Clone(p.Edits), func(e nn.Edit) bool { return e.Position != nn.Everywhere })
	d.joined = append(d.joined, s)
	return s
}

// Leave takes a sequence out. If asked to, the runtime remembers its state for a later prompt that begins alike.
func (d *Decoder) Leave(s *Sequence, remember bool) {
	slot := slices.Index(d.slots, s)
	if slot < 0 {
		d.joined = slices.DeleteFunc(d.joined, func(other *Sequence) bool { return other == s })
	} else {
		d.slots[slot] = nil
	}
	if !remember || s.cached < leastRecalled || s.Choice.Err != nil {
		return
	}
	if slot >= 0 {
		s.state = d.cache.take(d.Model, slot, s.cached)
	}
	if len(s.state) > 0 { // A prompt that filled the context has kept nothing.
		d.remember(s.Row, &nn.Past{Length: s.cached, State: s.state})
	}
}

// Step runs each sequence's last token, and sets its Choice. After an error, the decoder is only good to close.
func (d *Decoder) Step() error {
	d.seat()
	height := len(d.slots)
	tokens, draws := make([]int32, 2*height), make([]Draw, height)
	toCome, passing := 0, false
	for i, s := range d.slots {
		if s != nil {
			tokens[2*i] = s.Tokens[s.cached]
			tokens[2*i+1] = int32(s.cached)
			draws[i] = s.draw
			toCome = max(toCome, s.Steps)
			passing = passing || len(s.next) > 0
		}
	}
	before := d.generation
	d.Model = d.generating(1, toCome)
	if d.layers == nil || passing || d.passing || d.generation != before {
		d.gatherLayers()
	}
	d.passing = passing

	c := d.newCall()
	defer c.release()
	c.own(device.Upload(d.Device, tokens, height, 2))
	d.addEmbeddings(c)
	for layer, own := range d.layers {
		c.include(own)
		d.cache.donate(c, layer)
	}
	d.addHead(c, height)
	d.program.draw = addDraws(c, draws, d.drawable)
	d.logits.discard()
	outputs, err := c.run(d.program)
	if err != nil {
		d.cache.release()
		return err
	}
	d.cache.replace(d.Runtime, outputs[2:])
	d.logits = d.newResult(outputs[1])
	choices, err := choicesOf(outputs[0], d.logits.whole())
	if err != nil {
		return err
	}
	for i, s := range d.slots {
		if s != nil {
			s.Choice = choices[i]
			s.cached++
		}
	}
	return nil
}

// gatherLayers gathers each layer's weights, and spreads the sequences' edits.
func (d *Decoder) gatherLayers() {
	d.releaseLayers()
	b := &batch{Model: d.Model, height: len(d.slots), length: 1, stepping: true, gatherer: d.newGatherer()}
	defer b.release()
	for _, s := range d.slots {
		row := nn.Row{Tokens: []int32{0}}
		if s != nil {
			row = nn.Row{Tokens: s.Tokens, Edits: slices.Concat(s.next, s.always)}
		}
		b.rows = append(b.rows, segment{Row: row})
	}
	edits := map[nn.Site]*siteEdits{}
	for layer := range d.Blocks {
		for _, kind := range b.editedKinds(layer) {
			folded := b.foldEdits(kind.At(layer), true)
			edits[kind.At(layer)] = folded
			d.layouts[kind] = folded.union(d.layouts[kind])
		}
	}
	var kinds []nn.SiteKind
	for kind := range d.layouts {
		kinds = withKind(kinds, kind)
	}

	type shape struct {
		kind  nn.SiteKind
		width int
	}
	unedited := map[shape][]device.Array{} // Layers with no edits share the arrays that change nothing.
	programs := make([]layerProgram, len(d.Blocks))
	for layer := range d.Blocks {
		block, c := d.blockFor(layer, kinds), d.newCall()
		c.blockWeights(block, d.Config, d.use(b.height, layer))
		var layouts []editLayout
		for _, kind := range kinds {
			if block.Lacks(kind) {
				continue
			}
			site := kind.At(layer)
			layouts = append(layouts, d.layouts[kind])
			own, like := edits[site], shape{kind, d.Axes(site, 1).Width()}
			if own == nil && unedited[like] != nil {
				c.borrow(unedited[like]...)
				continue
			}
			if own == nil {
				own = b.foldEdits(site, true)
			}
			own.editLayout = d.layouts[kind]
			arrays := own.upload(b.gatherer)
			c.own(arrays...)
			if edits[site] == nil {
				unedited[like] = arrays
			}
		}
		d.layers = append(d.layers, c)
		programs[layer] = layerProgram{Layout: block.Layout(d.Config), edits: ops.ListOf(layouts...), resumed: true}
	}
	d.program = stepProgram{embed: embedProgram{d.Config}, layers: ops.ListOf(programs...), head: d.head(false)}
}

func (d *Decoder) releaseLayers() {
	for _, c := range d.layers {
		c.release()
	}
	d.layers = nil
}

// Close releases the decoder's memory.
func (d *Decoder) Close() {
	d.releaseLayers()
	d.cache.release()
	d.logits.discard()
}

// A stepProgram is a whole token: the embedding, every layer, the head and the draw. Its first input is each row's
// token and position [B, 2], and those of its parts follow. It gives the draw's output, the logits, and the new state.
type stepProgram struct {
	embed  embedProgram
	layers ops.List[layerProgram]
	head   headProgram
	draw   drawProgram
}

func (p stepProgram) Build(in *ops.Inputs) []*Node {
	columns := Split(in.Next(), 1, 2)
	tokens, positions := columns[0], columns[1]
	x := p.embed.bind(in)(tokens, positions)
	var state []*Node
	for program := range p.layers.All() {
		layer := program.bind(in)
		layer.Advance = true
		layer.ForwardOnly = true
		x = layer.apply(x, positions)
		state = append(state, layer.State...)
	}
	logits := p.head.bind(in)(Squeeze(x, 1)).Vectors
	return append([]*Node{p.draw.draw(logits, in), logits}, state...)
}
