package circuit

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas/gonum"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

var blas gonum.Implementation

// attend adds a layer's attention, its pattern frozen, to each strand of the stream.
func (c *carrier) attend(layer int, stream bundle) error {
	block, config := c.Blocks[layer], c.Config
	scales := make([]float64, len(c.tokens))
	for position := range scales {
		scales[position] = 1 / block.AttentionNorm.Divisor(c.at(yat.Input.At(layer), position))
	}
	var rows, normed [][]float32
	for _, s := range stream {
		for i, vector := range s.vectors {
			x := block.AttentionNorm.Linear(vector)
			if vec.Scale(x, scales[s.from+i]); s.source == constants {
				addBias(x, 1, block.AttentionNorm.Bias)
			}
			rows, normed = append(rows, vector), append(normed, x)
		}
	}
	from, to := config.ValueColumns()
	values, err := product(c.model, normed, block.QKV.Weight, from, to)
	if err != nil {
		return err
	}
	heads := make(bundle, len(stream))
	var mixed [][]float32
	for i, s := range stream {
		own := values[len(mixed):][:len(s.vectors)]
		if bias := block.QKV.Bias; s.source == constants && bias != nil {
			for _, value := range own {
				vec.AddScaled(value, 1, bias.Values()[from:to])
			}
		}
		heads[i] = strand{s.source, s.from, c.mixture(layer, s.from, own)}
		mixed = append(mixed, heads[i].vectors...)
	}
	if err := c.creditHeads(layer, heads); err != nil {
		return err
	}
	outputs, err := product(c.model, mixed, block.Mix.Weight, 0, config.Width)
	if err != nil {
		return err
	}
	for i, output := range outputs {
		vec.AddScaled(rows[i], 1, output)
	}
	for _, vector := range stream[1].vectors {
		addBias(vector, 1, block.Mix.Bias)
	}
	return nil
}

// mixture returns the heads, side by side, for values at the positions from one on.
func (c *carrier) mixture(layer, from int, values [][]float32) [][]float32 {
	heads, width, length := c.Config.Heads, c.Config.HeadWidth(), len(c.tokens)
	pattern, mixed := c.Values[yat.Pattern.At(layer)][0].Values(), yat.Filled(0, len(values), heads*width)
	for query := range values {
		for head := range heads {
			weights, into := pattern[((from+query)*heads+head)*length+from:], mixed.Row(query)[head*width:]
			for key, group := 0, c.Config.Group(head); key <= query; key++ {
				blas.Saxpy(width, weights[key], values[key][group*width:], 1, into, 1)
			}
		}
	}
	return rowsOf(mixed, 0, heads*width)
}

// creditHeads notes, on the edges into every later target, what each head of a layer delivers.
func (c *carrier) creditHeads(layer int, heads bundle) error {
	var readers []*reader
	var directions [][]float32
	for node := range c.nodes {
		if r := c.readers[node]; r != nil && layer < r.attended {
			readers, directions = append(readers, r), append(directions, r.Direction)
		}
	}
	wanted, err := innerProducts(c.model, directions, c.Blocks[layer].Mix.Weight)
	if err != nil {
		return err
	}
	width := c.Config.HeadWidth()
	for i, r := range readers {
		for _, s := range heads[2:] {
			if s.from > r.position {
				continue
			}
			edge, delivered := &c.edges[r.node][s.source], s.vectors[r.position-s.from]
			for head := range c.Config.Heads {
				edge.credit(Carrier{layer, head, float64(blas.Sdot(width, wanted[i][head*width:], 1, delivered[head*width:], 1))})
			}
		}
	}
	return nil
}

func (e *Edge) credit(c Carrier) {
	const most = 3
	e.Direct -= c.Weight
	if c.Weight == 0 || len(e.Heads) == most && math.Abs(c.Weight) <= math.Abs(e.Heads[most-1].Weight) {
		return
	}
	e.Heads = append(e.Heads[:min(len(e.Heads), most-1)], c)
	slices.SortStableFunc(e.Heads, func(a, b Carrier) int { return cmp.Compare(math.Abs(b.Weight), math.Abs(a.Weight)) })
}
