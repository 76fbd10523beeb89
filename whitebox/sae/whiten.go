package sae

import (
	"errors"
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/yatbox/yatbox/internal/linear"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A whitening partly evens out the variance of activations before the encoder sees them.
// Without it a few directions hold nearly all of it, and few latents learn the
// rest. It is folded into the weights when training ends.
type whitening struct {
	mean        []float32
	into, outOf *yat.Tensor // [D, D]; z = (x − mean)·into, and x = z·outOf + mean
}

// whiteningOf scales each principal direction by its variance to the power −strength/2.
func whiteningOf(vectors *yat.Tensor) (whitening, error) {
	const mostRows, floor = 16384, 1e-5
	// At strength 1 the loss would weigh every direction alike, which explains less of the variance.
	const strength = 0.25
	width := vectors.Shape()[1]
	stride := (vectors.Rows() + mostRows - 1) / mostRows
	var rows [][]float32
	for row := 0; row < vectors.Rows(); row += stride {
		rows = append(rows, vectors.Row(row))
	}
	w := whitening{mean: make([]float32, width)}
	for _, row := range rows {
		vec.AddScaled(w.mean, 1/float64(len(rows)), row)
	}
	var covariance mat.SymDense
	var eigen mat.EigenSym
	stat.CovarianceMatrix(&covariance, linear.Dense(yat.Matrix(rows...)), nil)
	if !(mat.Trace(&covariance) > 0) || !eigen.Factorize(&covariance, true) {
		return w, errors.New("the activations don't vary, or are not finite, so there is nothing to learn; " +
			"check the site and the text")
	}
	variances := eigen.Values(nil)
	scales := make([]float64, width)
	total := 0.0
	for d, variance := range variances {
		scales[d] = math.Pow(max(variance, floor*variances[width-1]), -strength/2)
		total += max(variance, 0) * scales[d] * scales[d]
	}
	var directions, into, outOf mat.Dense
	eigen.VectorsTo(&directions)
	unit := math.Sqrt(float64(width) / total) // The mean variance becomes 1.
	into.Apply(func(_, d int, v float64) float64 { return v * scales[d] * unit }, &directions)
	outOf.Apply(func(d, _ int, v float64) float64 { return v / (scales[d] * unit) }, directions.T())
	w.into, w.outOf = linear.Tensor(&into), linear.Tensor(&outOf)
	return w, nil
}

// folded turns a memory that works on whitened vectors into one that works on the
// originals.
func (w whitening) folded(m yat.Memory) yat.Memory {
	general := func(t *yat.Tensor) blas32.General { return vec.Matrix(t.Values(), t.Rows()) }
	product := func(a, b *yat.Tensor) *yat.Tensor {
		p := yat.Filled(0, a.Rows(), b.Shape()[1])
		blas32.Gemm(blas.NoTrans, blas.NoTrans, 1, general(a), general(b), 0, general(p))
		return p
	}
	m.Keys = product(w.into, m.Keys)
	m.Values = product(m.Values, w.outOf)
	shift := product(yat.Matrix(w.mean), m.Keys).Values()
	m.KeyBias = m.KeyBias.Edited(func(bias []float32) { vec.AddScaled(bias, -1, shift) })
	bias := product(yat.Matrix(m.Bias.Values()), w.outOf).Values()
	vec.AddScaled(bias, 1, w.mean)
	m.Bias = nn.NewTensor(bias, len(bias))
	return m
}
