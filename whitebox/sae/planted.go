package sae

import (
	"math/rand/v2"
	"slices"

	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Planted is synthetic activations whose true features are known: each vector is
// a sum of a few of the Directions, with weights from 0.5 to 1.5.
type Planted struct {
	Directions *yat.Tensor // [features, width], each of length 1
	active     int
	rng        *rand.Rand
}

// Plant draws random directions, of which each vector will hold active.
func Plant(features, width, active int, seed uint64) *Planted {
	rng := rand.New(rand.NewPCG(seed, 3))
	return &Planted{withUnitRows(nn.NewTensor(vec.Normal(rng, features*width, 1), features, width)), active, rng}
}

// Draw is a [Source].
func (p *Planted) Draw(count int) ([]float32, error) {
	width := p.Directions.Shape()[1]
	vectors := make([]float32, count*width)
	for vector := range slices.Chunk(vectors, width) {
		for range p.active {
			vec.AddScaled(vector, 0.5+p.rng.Float64(), p.Directions.Row(p.rng.IntN(p.Directions.Rows())))
		}
	}
	return vectors, nil
}

// BestCosines returns, for each planted direction, its highest cosine with a row of found.
func (p *Planted) BestCosines(found *yat.Tensor) []float64 {
	found = withUnitRows(found)
	best := slices.Repeat([]float64{-1}, p.Directions.Rows())
	for i := range best {
		for j := range found.Rows() {
			best[i] = max(best[i], vec.Dot(p.Directions.Row(i), found.Row(j)))
		}
	}
	return best
}
