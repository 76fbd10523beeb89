package circuit

import (
	"cmp"
	"context"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Edges come from one walk up the model's linear copy, in which what each source
// wrote is kept apart. That costs less than a walk down from each target: most
// nodes are at the last position, and what is written there can spread to no other.

// A strand is one source's part of a site, at each position from its own on.
type strand struct {
	source  int // a node's index, or one of those below
	from    int
	vectors [][]float32
}

// Sources that are not nodes.
const (
	others    = -1 // the slots that the graph leaves out, and autoencoders' errors
	constants = -2 // the biases and the start token
)

// A bundle is strands that sum to a site. The first two are the others and the constants.
type bundle []strand

// A reader is a target, as a function of the site that it reads.
type reader struct {
	node     int
	position int
	nn.Affine
	// Attention in the layers below this one comes between it and its sources.
	attended int
}

type carrier struct {
	*promptRun
	nodes   []GraphNode
	edges   [][]Edge // by target, and then by source
	readers map[int]*reader
	// inputs has what each autoencoder reads, by its layer and its first slot.
	inputs map[[2]int]*yat.Tensor
}

// carry returns the edges into each node from each, and fills in the nodes' remainders.
func carry(ctx context.Context, run *promptRun, nodes []GraphNode) ([][]Edge, error) {
	c := &carrier{promptRun: run, nodes: nodes, edges: make([][]Edge, len(nodes)), readers: map[int]*reader{}}
	if err := c.findReaders(ctx); err != nil {
		return nil, err
	}
	stream := c.embeddings()
	for layer := range c.layers() {
		var err error
		if stream, err = c.block(layer, stream); cmp.Or(err, ctx.Err()) != nil {
			return nil, cmp.Or(err, ctx.Err())
		}
	}
	if run.answer != nil {
		c.read(c.readers[0], stream)
	}
	return c.edges, nil
}

func (c *carrier) findReaders(ctx context.Context) (err error) {
	if c.inputs, err = c.autoencoderInputs(ctx); err != nil {
		return err
	}
	for i, n := range c.nodes {
		if n.Kind == EmbeddingNode {
			continue
		}
		r := &reader{node: i, position: n.Position, attended: n.Layer + 1}
		c.readers[i], c.edges[i] = r, make([]Edge, len(c.nodes))
		if n.Kind == LogitNode {
			r.Affine = c.FinalNorm.Through(nn.Affine{Direction: c.readout()}, c.final)
			continue
		}
		block, stream := c.Blocks[n.Layer], c.Config.FFNStream()
		which, index := c.memoryOf(n.Node)
		if memory := block.Memories[which]; memory.Autoencoder() {
			r.Affine = memory.Frozen(index, c.inputs[[2]int{n.Layer, n.Slot - index}].Row(n.Position), n.Activation)
			if memory.Reads == yat.FFNOutput {
				r.attended = 0
			}
		} else {
			slot := memory.Frozen(index, c.at(yat.FFNInput.At(n.Layer), n.Position), n.Activation)
			if r.Affine = block.FFNNorm.Through(slot, c.at(stream.At(n.Layer), n.Position)); stream == yat.Input {
				r.attended--
			}
		}
	}
	return nil
}

// autoencoderInputs runs each autoencoder's layer without it, since a site is recorded as rebuilt.
func (c *carrier) autoencoderInputs(ctx context.Context) (map[[2]int]*yat.Tensor, error) {
	inputs := map[[2]int]*yat.Tensor{}
	for layer, block := range c.Blocks[:c.layers()] {
		first := 0
		for i, memory := range block.Memories {
			if first += memory.Slots(); !memory.Autoencoder() {
				continue
			}
			weights, site := c.model.Weights(), memory.Reads.At(layer)
			later := slices.DeleteFunc(slices.Clone(block.Memories[i:]), func(m yat.Memory) bool { return m.Reads == memory.Reads })
			weights.Blocks[layer].Memories = slices.Concat(block.Memories[:i], later)
			without, err := c.model.WithWeights(weights)
			if err != nil {
				return nil, err
			}
			row := yat.Row{Tokens: c.tokens, Input: c.Values[yat.Input.At(layer)][0]}
			recording, err := without.Run(ctx, yat.Pass{Rows: []yat.Row{row}, From: layer, Record: []yat.Site{site}})
			if err != nil {
				return nil, err
			}
			inputs[[2]int{layer, first - memory.Slots()}] = recording[site][0]
		}
	}
	return inputs, nil
}

func (c *carrier) newStrand(source, from int) strand {
	return strand{source, from, rowsOf(yat.Filled(0, len(c.tokens)-from, c.Config.Width), 0, c.Config.Width)}
}

func (c *carrier) newBundle() bundle {
	return bundle{c.newStrand(others, 0), c.newStrand(constants, 0)}
}

// unlisted is the vector that takes what is written at a position by no node.
func (c *carrier) unlisted(b bundle, position int) []float32 {
	if position < c.start {
		return b[1].vectors[position]
	}
	return b[0].vectors[position]
}

// wrote adds a strand for a node that writes scale × vector.
func (c *carrier) wrote(b bundle, node int, scale float64, vector []float32) bundle {
	s := c.newStrand(node, c.nodes[node].Position)
	vec.AddScaled(s.vectors[0], scale, vector)
	return append(b, s)
}

func (c *carrier) embeddings() bundle {
	b := c.newBundle()
	for position := range c.start {
		copy(c.unlisted(b, position), c.at(yat.Input.At(0), position))
	}
	for i, n := range c.nodes {
		if n.Kind == EmbeddingNode {
			b = c.wrote(b, i, 1, c.at(yat.Input.At(0), n.Position))
		}
	}
	return b
}

// plus adds a bundle whose nodes are new.
func (b bundle) plus(more bundle) bundle {
	for i, s := range more[:2] {
		for position, vector := range s.vectors {
			vec.AddScaled(b[i].vectors[position], 1, vector)
		}
	}
	return append(b, more[2:]...)
}

// block takes the stream through a layer.
func (c *carrier) block(layer int, stream bundle) (_ bundle, err error) {
	block, output := c.Blocks[layer], c.newBundle()
	ffn := func() error {
		for first, memory := range block.Reading(yat.FFNInput) {
			written, err := c.memory(layer, first, memory, stream)
			if err != nil {
				return err
			}
			output = output.plus(written)
		}
		return nil
	}
	steps := []func() error{func() error { return c.attend(layer, stream) }, ffn}
	if c.Config.FFNStream() == yat.Input {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, err
		}
	}
	for first, memory := range block.Reading(yat.FFNOutput) {
		if output, err = c.memory(layer, first, memory, output); err != nil {
			return nil, err
		}
	}
	stream = stream.plus(output)
	for first, memory := range block.Reading(yat.Residual) {
		if stream, err = c.memory(layer, first, memory, stream); err != nil {
			return nil, err
		}
		for node := range c.readers { // They now read the latents in place of all that came before.
			clear(c.edges[node])
		}
	}
	return stream, nil
}

// memory lets a memory's nodes read a site, and returns what the memory writes.
func (c *carrier) memory(layer, first int, memory yat.Memory, site bundle) (bundle, error) {
	fired := rowsOf(c.Values[yat.Slots.At(layer)][0], first, first+memory.Slots())
	input, written, rest := c.inputs[[2]int{layer, first}], c.newBundle(), yat.Matrix(fired...)
	restoring := func(position int) (scale, shift float64) {
		if input == nil {
			return 1, 0
		}
		return memory.Restoring(input.Row(position))
	}
	for i, n := range c.nodes {
		if index := n.Slot - first; n.Kind == SlotNode && n.Layer == layer && 0 <= index && index < memory.Slots() {
			c.read(c.readers[i], site)
			scale, _ := restoring(n.Position)
			written, rest.Row(n.Position)[index] = c.wrote(written, i, scale*n.Activation, memory.Values.Row(index)), 0
		}
	}
	unlisted, err := product(c.model, rowsOf(rest, 0, memory.Slots()), memory.Values, 0, c.Config.Width)
	if err != nil {
		return nil, err
	}
	var decoded [][]float32
	if memory.Decoder != nil {
		if decoded, err = product(c.model, fired, memory.Decoder, 0, c.Config.Width); err != nil {
			return nil, err
		}
	}
	for position := range c.tokens {
		scale, shift := restoring(position)
		into := c.unlisted(written, position)
		vec.AddScaled(into, scale, unlisted[position])
		addBias(written[1].vectors[position], scale, memory.Bias)
		if decoded == nil {
			vec.AddScaled(into, shift, yat.Filled(1, len(into)).Values())
			continue
		}
		vec.AddScaled(into, 1, input.Row(position)) // The error: what was read, less what was decoded.
		vec.AddScaled(into, -scale, decoded[position])
		addBias(into, -scale, memory.Bias)
	}
	return written, nil
}

func addBias(into []float32, scale float64, bias *yat.Tensor) {
	if bias != nil {
		vec.AddScaled(into, scale, bias.Values())
	}
}

// read settles a target's edges and remainder.
func (c *carrier) read(r *reader, site bundle) {
	n := &c.nodes[r.node]
	n.Constant = r.At(site[1].vectors[r.position])
	n.Remainder = n.Constant + vec.Dot(r.Direction, site[0].vectors[r.position])
	for _, s := range site[2:] {
		if s.from > r.position {
			continue
		}
		edge := &c.edges[r.node][s.source]
		edge.Weight = vec.Dot(r.Direction, s.vectors[r.position-s.from])
		edge.Direct += edge.Weight // Each head has taken its part off.
		if s.from < r.position {
			edge.Direct = 0
		}
	}
	delete(c.readers, r.node)
}
