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

	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/internal/linear"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/ops"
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

// A covariance is the second moment C of a matrix's keys on ordinary text. It tells an edit which keys to leave alone.
// It is held as a factor W of its inverse, so that C⁻¹ = WWᵀ.
type covariance struct {
	model  *yat.Model
	factor *yat.Tensor
}

// solve returns C⁻¹k for each row k.
func (c *covariance) solve(keys *yat.Tensor) (*yat.Tensor, error) {
	solved, err := yat.Compute(c.model, "solve by a covariance", func(in []*graph.Node) []*graph.Node {
		return []*graph.Node{ops.Dots(ops.Product(in[0], in[1]), in[1])}
	}, keys, c.factor)
	if err != nil {
		return nil, err
	}
	return solved[0], nil
}

// A scatter is how subjects' keys vary between mentions: the sum of each subject's own covariance.
type scatter struct {
	width int
	sum   blas32.Symmetric // Only its upper triangle is filled in.
}

func newScatter(width int) *scatter {
	zeros := make([]float32, width*width)
	return &scatter{width, blas32.Symmetric{Uplo: blas.Upper, N: width, Stride: width, Data: zeros}}
}

// add takes the keys at one subject's mentions. Any slots that were added to the layer come last, and are left out.
func (s *scatter) add(keys *yat.Tensor) {
	mean := keys.MeanRow()
	var deviations []float32
	for _, key := range keys.AllRows() {
		deviations = append(deviations, vec.Minus(key, mean)[:s.width]...)
	}
	blas32.Syrk(blas.Trans, 1/float32(keys.Rows()), vec.Matrix(deviations, keys.Rows()), 1, s.sum)
}

// plus returns the covariance C + weight·S, for a scatter S.
func (c *covariance) plus(ctx context.Context, s *scatter, weight float64) (*covariance, error) {
	// If FFᵀ is the inverse of I + weight·WᵀSW, then WF is the new factor.
	upper := nn.NewTensor(vec.Scaled(s.sum.Data, weight), s.width, s.width)
	whitened, err := yat.Compute(c.model, "whiten a scatter", func(in []*graph.Node) []*graph.Node {
		identity := graph.DiagonalWithValue(graph.ScalarOne(in[0].Graph(), in[0].DType()), in[0].Shape().Dim(0))
		whole := graph.Add(in[0], graph.Mul(graph.Transpose(in[0], 0, 1), graph.OneMinus(identity)))
		return []*graph.Node{graph.Add(identity, ops.Product(graph.Transpose(in[1], 0, 1), ops.Product(whole, in[1])))}
	}, upper, c.factor)
	if err != nil {
		return nil, err
	}
	inner, err := linear.InverseFactor(ctx, c.model, whitened[0])
	if err != nil {
		return nil, err
	}
	factor, err := yat.Compute(c.model, "multiply two factors", func(in []*graph.Node) []*graph.Node {
		return []*graph.Node{ops.Product(in[0], in[1])}
	}, c.factor, inner)
	if err != nil {
		return nil, err
	}
	return &covariance{c.model, factor[0]}, nil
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
		if err := m.checkMemory(len(o.Layers)); err != nil {
			return nil, err
		}
		factor, err := cache.Tensor(cache.Path("covariance", base, m.name, "inverse"), func() (*yat.Tensor, error) {
			text, err := windows()
			if err != nil {
				return nil, err
			}
			report := progress.Of(ctx, fmt.Sprint("covariance of layer ", layer))
			moment, err := secondMoment(ctx, model, m, text, report)
			if err != nil {
				return nil, err
			}
			factor, err := linear.InverseFactor(ctx, model, moment)
			if errors.Is(err, linear.ErrSingular) {
				err = errors.New("the text fires none of the layer's keys, so it gives no covariance; use a longer one")
			}
			return factor, err
		})
		if err != nil {
			return nil, err
		}
		all[layer] = &covariance{model, factor}
	}
	return all, nil
}

// checkMemory refuses covariances that can't be held, as those over all of a large model's experts can't.
func (m matrix) checkMemory(layers int) error {
	const working = 2 // matrices of that size, beside each layer's factor
	what := fmt.Sprintf("the covariance of %d keys", m.keyWidth)
	if err := memory.Check(what, 4*m.keyWidth*m.keyWidth*(layers+working)); err != nil {
		return fmt.Errorf("%w; use the method slots, which needs none", err)
	}
	return nil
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

// secondMoment returns that of a matrix's keys, with its ridge. It stays on the device.
func secondMoment(
	ctx context.Context, model *yat.Model, m matrix, windows [][]int32, report func(done, total int),
) (*yat.Tensor, error) {
	readouts := []yat.Readout{{Site: m.keys, Reduce: nn.Gram()}}
	gram, err := model.Measure(ctx, yat.Experiment{Rows: yat.Rows(windows...), Readouts: readouts, Progress: report})
	if err != nil {
		return nil, err
	}
	type ridged int
	moment, err := yat.Compute(model, ridged(m.keyWidth), func(in []*graph.Node) []*graph.Node {
		own := graph.AxisRange(0, m.keyWidth) // Any slots that were added to the layer come after its own.
		moment := graph.Slice(in[0], own, own)
		identity := graph.DiagonalWithValue(graph.ScalarOne(moment.Graph(), moment.DType()), m.keyWidth)
		ridge := graph.MulScalar(graph.ReduceAllSum(graph.Mul(moment, identity)), covarianceRidge/float64(m.keyWidth))
		return []*graph.Node{graph.Add(moment, graph.Mul(identity, ridge))}
	}, gram[0])
	if err != nil {
		return nil, err
	}
	return moment[0], nil
}
