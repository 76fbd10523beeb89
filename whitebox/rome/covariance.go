package rome

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gomlx/gomlx/core/graph"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/mat"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/device"
	"github.com/yatbox/yatbox/internal/linear"
	"github.com/yatbox/yatbox/internal/tensorfile"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

const (
	// covarianceRidge, times the mean diagonal, is added to every covariance. So
	// even one from a few tokens can be inverted, though it protects little.
	covarianceRidge = 0.01
	// sampledRows of windowTokens each make the default text.
	sampledRows, windowTokens = 64, 128
	mostCovarianceTokens      = 1 << 17
)

// A covariance is the Cholesky factor of the second moment C of a matrix's keys
// on ordinary text. It tells an edit which keys to leave alone.
type covariance struct{ factor mat.Cholesky }

// solve returns C⁻¹k for each row k.
func (c *covariance) solve(keys *yat.Tensor) *yat.Tensor {
	var solved mat.Dense
	device.Check(c.factor.SolveTo(&solved, linear.Dense(keys).T()))
	return linear.Tensor(solved.T())
}

// covariances returns one for each layer. They are cached on disk, by the model's fingerprint and the text.
func (o Options) covariances(ctx context.Context, model *yat.Model, fingerprint string) map[int]*covariance {
	base := fmt.Sprint(fingerprint, model.Start(), o.Text)
	windows := sync.OnceValue(func() [][]int32 { return o.windows(ctx, model, base) })
	all := map[int]*covariance{}
	for _, layer := range o.Layers {
		m := o.matrixIn(model, layer)
		upper := cached(base+m.name, []int{m.keyWidth, m.keyWidth}, func() *yat.Tensor { return factorOf(secondMoment(ctx, model, m, windows())) })
		all[layer] = &covariance{}
		all[layer].factor.SetFromU(mat.NewTriDense(m.keyWidth, mat.Upper, vec.Convert[float64](upper.Values())))
	}
	return all
}

func (o Options) windows(ctx context.Context, model *yat.Model, key string) (windows [][]int32) {
	length := min(windowTokens, model.Config().Context) - len(model.Start())
	var tokens []int32
	if o.Text != "" {
		tokens = device.Must(model.Tokenizer().Encode(o.Text))
	} else {
		// Token ids are small enough to be exact in float32.
		for _, id := range cached(key+"sample", []int{sampledRows * length}, func() *yat.Tensor { return sampleText(ctx, model, length) }).Values() {
			tokens = append(tokens, int32(id))
		}
	}
	for window := range slices.Chunk(tokens[:min(len(tokens), mostCovarianceTokens)], length) {
		// The start token stays in: its keys are ten times longer, and an edit would leak into it.
		windows = append(windows, slices.Concat(model.Start(), window))
	}
	return windows
}

func sampleText(ctx context.Context, model *yat.Model, length int) *yat.Tensor {
	const rowsAtOnce = 16 // bounds the key-value cache
	first := []int32{0}
	if start := model.WithStartToken(true).Start(); start != nil {
		first = start
	}
	var ids []float32
	for seed := range uint64(sampledRows / rowsAtOnce) {
		rows := slices.Repeat(yat.Rows(first), rowsAtOnce)
		for _, id := range slices.Concat(device.Must(model.Continue(ctx, rows, yat.Sampling{Tokens: length, Temperature: 1, Seed: seed}))...) {
			ids = append(ids, float32(id))
		}
	}
	return yat.NewTensor(ids, len(ids))
}

func secondMoment(ctx context.Context, model *yat.Model, m matrix, windows [][]int32) []float32 {
	const windowsAtOnce = 16
	runtime := device.Must(model.Runtime())
	sum, count := make([]float32, m.keyWidth*m.keyWidth), 0
	for some := range slices.Chunk(windows, windowsAtOnce) {
		var keys [][]float32
		for _, recorded := range device.Must(model.Run(ctx, yat.Pass{Rows: yat.Rows(some...), Record: []yat.Site{m.keys}}))[m.keys] {
			for position := range recorded.Rows() {
				keys = append(keys, recorded.Row(position)[:m.keyWidth])
			}
		}
		product := device.Must(runtime.Compute("rome second moment", func(in []*graph.Node) []*graph.Node {
			return []*graph.Node{graph.Einsum("ni,nj->ij", in[0], in[0])}
		}, yat.Matrix(keys...)))
		vec.AddScaled(sum, 1, product[0].Values())
		count += len(keys)
	}
	vec.Scale(sum, 1/float64(count))
	return sum
}

func factorOf(moment []float32) *yat.Tensor {
	n := int(math.Sqrt(float64(len(moment))))
	c := mat.NewSymDense(n, vec.Convert[float64](moment))
	ridge := covarianceRidge * mat.Trace(c) / float64(n)
	for i := range n {
		c.SetSym(i, i, c.At(i, i)+ridge)
	}
	upper, ok := lapack64.Potrf(c.RawSymmetric())
	if !ok {
		panic(errors.New("the text fires none of the layer's keys, so it gives no covariance; use a longer one"))
	}
	return yat.NewTensor(vec.Convert[float32](upper.Data), n, n)
}

// cached returns the tensor stored under key, making and storing it if need be.
// A cache that can't be read or written costs only time.
func cached(key string, shape []int, produce func() *yat.Tensor) *yat.Tensor {
	dir, err := data.CacheDir()
	if err != nil {
		return produce()
	}
	path := filepath.Join(dir, "covariance", fmt.Sprintf("%x.safetensors", sha256.Sum256([]byte(key))))
	if file, err := tensorfile.Read(path); err == nil {
		if array, err := file.Array("values"); err == nil && slices.Equal(array.Shape, shape) {
			return yat.NewTensor(array.Values, shape...)
		}
	}
	made := produce()
	if os.MkdirAll(filepath.Dir(path), 0o755) == nil {
		_ = tensorfile.Write(path, map[string]tensorfile.Array{"values": {Shape: shape, Values: made.Values()}}, nil)
	}
	return made
}
