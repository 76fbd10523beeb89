package teach

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gomlx/gomlx/core/graph"
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas32"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/mat"

	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

const (
	// covarianceRidge, times the mean diagonal, is added to every covariance. So
	// even one from a few tokens can be inverted, though it protects little.
	covarianceRidge = 0.01
	// sampledRows of [yat.Model.TextWindow] tokens each make the default text.
	sampledRows          = 64
	mostCovarianceTokens = 1 << 17
)

// A covariance is the Cholesky factor U of the second moment C = UᵀU of a matrix's
// keys on ordinary text. It tells an edit which keys to leave alone.
type covariance struct{ upper *yat.Tensor }

// solve returns C⁻¹k for each row k. The ridge keeps U well enough conditioned for float32.
func (c *covariance) solve(keys *yat.Tensor) *yat.Tensor {
	n := c.upper.Rows()
	upper := blas32.Triangular{N: n, Stride: n, Data: c.upper.Values(), Uplo: blas.Upper, Diag: blas.NonUnit}
	return keys.Edited(func(values []float32) {
		blas32.Trsm(blas.Right, blas.NoTrans, 1, upper, vec.Matrix(values, keys.Rows()))
		blas32.Trsm(blas.Right, blas.Trans, 1, upper, vec.Matrix(values, keys.Rows()))
	})
}

// covariances returns one for each layer. They are cached on disk, by the model's fingerprint and the text.
func (o Options) covariances(
	ctx context.Context, model *yat.Model, fingerprint string,
) (map[int]*covariance, error) {
	base := fingerprint + o.Text
	windows := sync.OnceValues(func() ([][]int32, error) { return o.windows(ctx, model, base) })
	all := map[int]*covariance{}
	for _, layer := range o.Layers {
		m := o.matrixIn(model, layer)
		upper, err := cache.Tensor(cache.Path("covariance", base, m.name), func() (*yat.Tensor, error) {
			text, err := windows()
			if err != nil {
				return nil, err
			}
			report := progress.Of(ctx, fmt.Sprint("covariance of layer ", layer))
			moment, err := secondMoment(ctx, model, m, text, report)
			if err != nil {
				return nil, err
			}
			return factorOf(moment, m.keyWidth)
		})
		if err != nil {
			return nil, err
		}
		all[layer] = &covariance{upper}
	}
	return all, nil
}

func (o Options) windows(ctx context.Context, model *yat.Model, key string) (windows [][]int32, err error) {
	tokens, err := model.Tokenizer().Encode(o.Text)
	if err != nil {
		return nil, err
	}
	if o.Text == "" {
		sample, err := cache.Tensor(cache.Path("covariance", key), func() (*yat.Tensor, error) {
			return sampleText(ctx, model, progress.Of(ctx, "sampling text"))
		})
		if err != nil {
			return nil, err
		}
		for _, id := range sample.Values() { // Token ids are small enough to be exact in float32.
			tokens = append(tokens, int32(id))
		}
	}
	for window := range slices.Chunk(tokens[:min(len(tokens), mostCovarianceTokens)], model.TextWindow()) {
		// The start token stays in: its keys are ten times longer, and an edit would leak into it.
		windows = append(windows, slices.Concat(model.Start(), window))
	}
	return windows, nil
}

func sampleText(ctx context.Context, model *yat.Model, report func(done, total int)) (*yat.Tensor, error) {
	const rowsAtOnce = 16 // bounds the key-value cache
	first := []int32{0}
	if start := model.WithStartToken(true).Start(); start != nil {
		first = start
	}
	var ids []float32
	for seed := range sampledRows / rowsAtOnce {
		report(seed*rowsAtOnce, sampledRows)
		sampling := yat.Sampling{Tokens: model.TextWindow(), Temperature: 1, Seed: uint64(seed), Endless: true}
		rows, err := model.Continue(ctx, slices.Repeat(yat.Rows(first), rowsAtOnce), sampling)
		if err != nil {
			return nil, err
		}
		for _, id := range slices.Concat(rows...) {
			ids = append(ids, float32(id))
		}
	}
	report(sampledRows, sampledRows)
	return nn.NewTensor(ids, len(ids)), nil
}

func secondMoment(
	ctx context.Context, model *yat.Model, m matrix, windows [][]int32, report func(done, total int),
) ([]float32, error) {
	const windowsAtOnce = 8
	sum := make([]float32, m.keyWidth*m.keyWidth)
	count, done := 0, 0
	for some := range slices.Chunk(windows, windowsAtOnce) {
		recording, err := model.Run(ctx, yat.Pass{Rows: yat.Rows(some...), Record: []yat.Site{m.keys}})
		if err != nil {
			return nil, err
		}
		var keys [][]float32
		for _, recorded := range recording[m.keys] {
			keys = append(keys, recorded.AllRows()...)
		}
		product, err := yat.Compute(model, "rome second moment", func(in []*graph.Node) []*graph.Node {
			return []*graph.Node{graph.Einsum("ni,nj->ij", in[0], in[0])}
		}, m.keysOf(keys))
		if err != nil {
			return nil, err
		}
		vec.AddScaled(sum, 1, product[0].Values())
		count += len(keys)
		done += len(some)
		report(done, len(windows))
	}
	vec.Scale(sum, 1/float64(count))
	return sum, nil
}

func factorOf(moment []float32, n int) (*yat.Tensor, error) {
	c := mat.NewSymDense(n, vec.Convert[float64](moment))
	ridge := covarianceRidge * mat.Trace(c) / float64(n)
	for i := range n {
		c.SetSym(i, i, c.At(i, i)+ridge)
	}
	upper, ok := lapack64.Potrf(c.RawSymmetric())
	if !ok {
		return nil, errors.New("the text fires none of the layer's keys, so it gives no covariance; use a longer one")
	}
	return nn.NewTensor(vec.Convert[float32](upper.Data), n, n), nil
}
