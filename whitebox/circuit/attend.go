package circuit

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/blas/gonum"

	"github.com/yatbox/yatbox/yat"
)

var blas gonum.Implementation

// Attention, its pattern frozen, is linear in each strand.
func (c *carrier) Attention(x bundle) bundle {
	block := c.Blocks[c.layer]
	from, to := c.Config.ValueColumns()
	heads := x.with(c.times(x.vectors(), block.QKV.Weight, yat.Product{From: from, To: to}))
	if bias := block.QKV.Bias; bias != nil {
		heads.biased(bias.Slice(from, to))
	}
	for i, s := range heads {
		heads[i].vectors = c.mixture(s.from, s.vectors)
	}
	c.creditHeads(heads)
	return heads.with(c.times(heads.vectors(), block.Mix.Weight, yat.Product{})).biased(block.Mix.Bias)
}

// with returns a bundle of the same strands, and these vectors in order.
func (b bundle) with(vectors [][]float32) bundle {
	return b.mapped(func(int, []float32) (next []float32) {
		next, vectors = vectors[0], vectors[1:]
		return next
	})
}

// mixture returns the heads, side by side, for values at the positions from one on.
func (c *carrier) mixture(from int, values [][]float32) [][]float32 {
	heads, width, length := c.Config.Heads, c.Config.HeadWidth(), len(c.tokens)
	pattern, mixed := c.Values[yat.Pattern.At(c.layer)][0].Values(), yat.Filled(0, len(values), heads*width)
	for query := range values {
		for head := range heads {
			weights, into := pattern[((from+query)*heads+head)*length+from:], mixed.Row(query)[head*width:]
			for key, group := 0, c.Config.Group(head); key <= query; key++ {
				blas.Saxpy(width, weights[key], values[key][group*width:], 1, into, 1)
			}
		}
	}
	return mixed.AllRows()
}

// creditHeads notes, on the edges into every later target, what each head delivers.
func (c *carrier) creditHeads(heads bundle) {
	listening, width := c.readers.listening[c.layer], c.Config.HeadWidth()
	directions := make([][]float32, len(listening))
	for i, l := range listening {
		directions[i] = l.direction
	}
	for i, wanted := range c.times(directions, c.Blocks[c.layer].Mix.Weight, yat.Product{Transposed: true}) {
		node := listening[i].node
		for _, s := range heads[2:] {
			for head, at := 0, c.nodes[node].Position-s.from; at >= 0 && head < c.Config.Heads; head++ {
				c.edges[node][s.source].credit(Carrier{c.layer, head, float64(blas.Sdot(width, wanted[head*width:], 1, s.vectors[at][head*width:], 1))})
			}
		}
	}
}

// credit runs millions of times, so it keeps the largest heads in order without sorting.
func (e *Edge) credit(c Carrier) {
	const most = 3
	e.Direct -= c.Weight
	at := len(e.Heads)
	for at > 0 && math.Abs(c.Weight) > math.Abs(e.Heads[at-1].Weight) {
		at--
	}
	if c.Weight != 0 && at < most {
		e.Heads = slices.Insert(e.Heads[:min(len(e.Heads), most-1)], at, c)
	}
}
