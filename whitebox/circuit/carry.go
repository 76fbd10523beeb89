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

// Sources that are not nodes. They are the first strands of every bundle.
const (
	others    = -2 // the slots that the graph leaves out, and autoencoders' errors
	constants = -1 // the biases and the sink
)

// A strand is one source's part of a site, at each position from its own on.
type strand struct {
	source  int // a node's index, or one of those above
	from    int
	vectors [][]float32
}

// A bundle is strands that sum to a site.
type bundle []strand

// mapped returns a bundle of the same strands, with each vector passed through a function.
func (b bundle) mapped(through func(position int, vector []float32) []float32) bundle {
	mapped := slices.Clone(b)
	for i, s := range b {
		mapped[i].vectors = make([][]float32, len(s.vectors))
		for j, vector := range s.vectors {
			mapped[i].vectors[j] = through(s.from+j, vector)
		}
	}
	return mapped
}

func (b bundle) vectors() (all [][]float32) {
	for _, s := range b {
		all = append(all, s.vectors...)
	}
	return all
}

// A carrier is a layer's [nn.Steps] on bundles.
type carrier struct {
	*promptRun
	ctx     context.Context
	layer   int
	nodes   []GraphNode
	readers *readers
	edges   [][]Edge // by target, and then by source
	err     error
}

// carry returns the edges into each node from each, and fills in the nodes' remainders.
func carry(ctx context.Context, run *promptRun, nodes []GraphNode) ([][]Edge, error) {
	c := &carrier{promptRun: run, ctx: ctx, nodes: nodes, readers: readersOf(run, nodes), edges: make([][]Edge, len(nodes))}
	stream := c.newBundle()
	for position := range run.start {
		copy(c.unlisted(stream, position), c.at(yat.Input.At(0), position))
	}
	for i, n := range nodes {
		if n.Kind == EmbeddingNode {
			stream = append(stream, c.wrote(i, c.at(yat.Input.At(0), n.Position)))
		} else if !n.isLeftover() {
			c.edges[i] = make([]Edge, len(nodes))
		}
	}
	for ; c.layer < c.layers() && c.err == nil; c.layer++ {
		stream = nn.Wire(c.Blocks[c.layer], c, stream)
	}
	if run.answer != nil {
		c.read(0, stream)
	}
	return c.edges, c.err
}

func (c *carrier) newStrand(source, from int) strand {
	return strand{source, from, yat.Filled(0, len(c.tokens)-from, c.Config.Width).AllRows()}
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

func (c *carrier) wrote(node int, vector []float32) strand {
	s := c.newStrand(node, c.nodes[node].Position)
	copy(s.vectors[0], vector)
	return s
}

// times multiplies rows by a matrix. After an error it gives zeros, and the walk ends with its layer.
func (c *carrier) times(rows [][]float32, matrix *yat.Tensor, how yat.Product) [][]float32 {
	product, err := c.model.Multiply(c.ctx, rows, matrix, how)
	if c.err = cmp.Or(c.err, err); err != nil {
		return yat.Filled(0, len(rows), how.Width(matrix)).AllRows()
	}
	return product
}

func (c *carrier) Site(_ nn.SiteKind, h bundle) bundle { return h }

func (c *carrier) Add(a, b bundle) bundle {
	sum := slices.Clone(a)
	for _, s := range b {
		i := slices.IndexFunc(a, func(own strand) bool { return own.source == s.source })
		if i < 0 {
			sum = append(sum, s)
			continue
		}
		sum[i] = sum[i : i+1].mapped(func(position int, vector []float32) []float32 { return vec.Plus(vector, s.vectors[position-s.from]) })[0]
	}
	return sum
}

func (c *carrier) Norm(n nn.Norm, site nn.SiteKind, x bundle) bundle {
	scales := make([]float64, len(c.tokens))
	for position := range scales {
		scales[position] = 1 / n.Divisor(c.at(site.At(c.layer), position))
	}
	normed := x.mapped(func(position int, vector []float32) []float32 {
		vector = n.Linear(vector)
		vec.Scale(vector, scales[position])
		return vector
	})
	return normed.biased(n.Bias)
}

// biased adds a bias, which may be nil, to the constants.
func (b bundle) biased(bias *yat.Tensor) bundle {
	for i := 0; bias != nil && i < len(b[1].vectors); i++ {
		vec.AddScaled(b[1].vectors[i], 1, bias.Values())
	}
	return b
}

// Memory lets a memory's nodes read x, and returns what the memory writes.
func (c *carrier) Memory(m nn.Located, x bundle) bundle {
	written, rest := c.newBundle(), yat.Matrix(c.fired(m)...)
	for i, n := range c.nodes {
		if index := n.Slot - m.First; n.in(c.layer, m) {
			c.read(i, x)
			scale, _ := m.Restoring(c.readBy(c.layer, m, n.Position))
			written, rest.Row(n.Position)[index] = append(written, c.wrote(i, vec.Scaled(m.Values.Row(index), scale*n.Activation))), 0
		}
	}
	for position, vector := range c.times(rest.AllRows(), m.Values, yat.Product{}) {
		scale, shift := m.Restoring(c.readBy(c.layer, m, position))
		vec.AddScaled(c.unlisted(written, position), scale, vector)
		if m.Bias != nil {
			vec.AddScaled(written[1].vectors[position], scale, m.Bias.Values())
		}
		if m.Standardised && m.Decoder == nil {
			vec.AddScaled(c.unlisted(written, position), shift, yat.Filled(1, len(vector)).Values())
		}
	}
	return written
}

// Replace puts the skip and the error with what no node wrote, but for those that are nodes.
func (c *carrier) Replace(m nn.Located, x, h bundle) bundle {
	written := c.Memory(m, x)
	if m.Decoder != nil {
		c.addUndecoded(written, m, h)
	}
	for position := 0; m.Decoder == nil && m.Skip != nil && position < len(c.tokens); position++ {
		vec.AddScaled(c.unlisted(written, position), 1, m.Skipped(c.readBy(c.layer, m, position)))
	}
	for i, n := range c.nodes {
		if n.isLeftover() && n.Layer == c.layer && c.transcoder(c.layer).Index == m.Index {
			vector := c.leftover(n.Kind, n.Node)
			vec.AddScaled(c.unlisted(written, n.Position), -1, vector)
			written = append(written, c.wrote(i, vector))
		}
	}
	return written
}

// addUndecoded adds h less what the slots decoded, which is the error and any skip.
func (c *carrier) addUndecoded(written bundle, m nn.Located, h bundle) {
	for _, s := range h {
		for i, vector := range s.vectors {
			vec.AddScaled(c.unlisted(written, s.from+i), 1, vector)
		}
	}
	for position, decoded := range c.times(c.fired(m), m.Decoder, yat.Product{}) {
		scale, _ := m.Restoring(c.readBy(c.layer, m, position))
		if m.Bias != nil {
			decoded = vec.Plus(decoded, m.Bias.Values())
		}
		vec.AddScaled(c.unlisted(written, position), -scale, decoded)
	}
}

func (c *carrier) fired(m nn.Located) [][]float32 {
	return columns(c.Values[yat.Slots.At(c.layer)][0], m.First, m.First+m.Slots())
}

// columns returns each row of a matrix, from one column up to another.
func columns(matrix *yat.Tensor, from, to int) [][]float32 {
	rows := matrix.AllRows()
	for i, row := range rows {
		rows[i] = row[from:to]
	}
	return rows
}

// read settles a target's edges and remainder.
func (c *carrier) read(node int, site bundle) {
	n, function := &c.nodes[node], c.readers.functions[node]
	n.Constant = function.At(site[1].vectors[n.Position])
	n.Remainder = n.Constant + vec.Dot(function.Direction, site[0].vectors[n.Position])
	for _, s := range site[2:] {
		if s.from > n.Position {
			continue
		}
		edge := &c.edges[node][s.source]
		edge.Weight = vec.Dot(function.Direction, s.vectors[n.Position-s.from])
		edge.Direct += edge.Weight // Each head has taken its part off.
		if s.from < n.Position {
			edge.Direct = 0
		}
	}
}
