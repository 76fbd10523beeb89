package lens

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"weak"

	"github.com/gomlx/gomlx/core/graph"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/stream"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
)

// The lens is fitted on so many rows of so many tokens. It leaves out the first positions, where attention rests.
const fitRows, fitLength, sinkLength = 48, 48, 4

// MostText is how many bytes of a text the lens and its checks draw their rows from.
const MostText = 1 << 20

// A fit is the [Jacobian] lens of a model on a text. Each of its parts is made when it is first needed, and is cached.
type fit struct {
	model *yat.Model
	text  string
	*parts
}

// parts does not refer to the model, so keeping them does not keep its weights.
type parts struct {
	identity func(*yat.Model) string
	tensors  sync.Map // by name
	making   *semaphore.Weighted
}

func newParts(text string) *parts {
	var once sync.Once
	var path string
	return &parts{making: semaphore.NewWeighted(1), identity: func(model *yat.Model) string {
		const version = 1
		once.Do(func() { path = cache.Path("lens", version, yat.Bare(model).Fingerprint(), text) })
		return path
	}}
}

type fitKey struct{}

// FittedOn returns a context in which the [Jacobian] lens is that of a model on a text, or on the model's own
// samples where that runs out. Models that are small changes to it can then share its lens.
func FittedOn(ctx context.Context, model *yat.Model, text string) context.Context {
	return Sharing(model, text)(ctx)
}

// Sharing is [FittedOn] for many contexts, which then hold the lens in memory together.
func Sharing(model *yat.Model, text string) func(context.Context) context.Context {
	text = strings.ToValidUTF8(text[:min(len(text), MostText)], "")
	f := fit{model, text, newParts(text)}
	return func(ctx context.Context) context.Context { return context.WithValue(ctx, fitKey{}, f) }
}

var recent, _ = lru.New[weak.Pointer[yat.Model], *parts](2) // Only a size under 1 fails.

func fitOf(ctx context.Context, model *yat.Model) fit {
	if f, ok := ctx.Value(fitKey{}).(fit); ok && f.model.Config().Width == model.Config().Width && f.model.LastLayer() == model.LastLayer() {
		return f
	}
	own := newParts("")
	if earlier, known, _ := recent.PeekOrAdd(weak.Make(model), own); known {
		own = earlier
	}
	return fit{model, "", own}
}

// part returns a tensor from memory, or from the cache, or from compute, which may keep others too.
func (f fit) part(ctx context.Context, name string, compute func() error) (*yat.Tensor, error) {
	if t, ok := f.tensors.Load(name); ok {
		return t.(*yat.Tensor), nil
	}
	if t := cache.Load(f.path(name)); t != nil {
		f.tensors.Store(name, t)
		return t, nil
	}
	if err := f.making.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer f.making.Release(1)
	if _, ok := f.tensors.Load(name); !ok { // Another caller may have made it.
		if err := compute(); err != nil {
			return nil, err
		}
	}
	t, _ := f.tensors.Load(name)
	return t.(*yat.Tensor), nil
}

func (f fit) path(name string) string {
	if folder := f.identity(f.model); folder != "" {
		return filepath.Join(folder, name+".safetensors")
	}
	return ""
}

func (f fit) keep(name string, t *yat.Tensor) {
	f.tensors.Store(name, t)
	cache.Store(f.path(name), t)
}

func nameOf(site yat.Site) string { return fmt.Sprint(site.Kind, "-", site.Layer) }

// jacobian returns J [D, D] for the [yat.Residual] or the [yat.Middle] of a layer: adding v there adds about J·v to the final stream.
func (f fit) jacobian(ctx context.Context, site yat.Site) (*yat.Tensor, error) {
	return f.part(ctx, nameOf(site), func() error { return f.solve(ctx, site.Kind) })
}

// means returns the mean stream after each layer, [layers, D].
func (f fit) means(ctx context.Context) (*yat.Tensor, error) {
	return f.part(ctx, "means", func() error { return f.solve(ctx, yat.Residual) })
}

// solve multiplies the layers' mean slopes together, from the last down.
func (f fit) solve(ctx context.Context, kind yat.SiteKind) error {
	rows, err := rowsOf(ctx, f.model, f.text, fitRows, 0)
	if err != nil {
		return err
	}
	layers, width, report := f.model.Config().Layers, f.model.Config().Width, progress.Of(ctx, "fitting the lens")
	slopes, means := map[yat.SiteKind][]*yat.Tensor{}, make([][]float32, layers)
	for _, from := range map[yat.SiteKind][]yat.SiteKind{yat.Residual: {yat.Input}, yat.Middle: {yat.Input, yat.Middle}}[kind] {
		err := yat.Slopes(ctx, f.model, rows, from, skipped(rows), func(slope, mean *yat.Tensor) {
			means[len(slopes[from])], slopes[from] = mean.Values(), append(slopes[from], slope)
			report(len(slopes[from]), layers)
		})
		if err != nil {
			return err
		}
	}
	j := yat.Filled(0, width, width)
	for d := range width {
		j.Row(d)[d] = 1
	}
	before := func(slope *yat.Tensor) *yat.Tensor {
		product, failure := f.model.Multiply(ctx, j.AllRows(), slope, yat.Product{Transposed: true})
		if err = cmp.Or(err, failure); err != nil {
			return j
		}
		return yat.Matrix(product...)
	}
	made := map[string]*yat.Tensor{"means": yat.Matrix(means...)}
	for layer, slope := range slices.Backward(slopes[yat.Input]) {
		if made[nameOf(yat.Residual.At(layer))] = j; kind == yat.Middle {
			made[nameOf(kind.At(layer))] = before(slopes[kind][layer])
		}
		j = before(slope)
	}
	if err == nil && !j.Finite() {
		err = errors.New("the lens is not finite on this model; use --lens exact")
	} else if err == nil {
		for name, t := range made {
			f.keep(name, t)
		}
	}
	return err
}

func skipped(rows []yat.Row) int { return min(sinkLength, len(rows[0].Tokens)/2) }

// rowsOf draws rows of one length evenly from a text. The model samples any that the text is too short for.
func rowsOf(ctx context.Context, model *yat.Model, text string, count int, seed uint64) (rows []yat.Row, err error) {
	tokens, err := model.Tokenizer().Encode(text)
	if err != nil {
		return nil, err
	}
	length := min(fitLength, model.Config().Context) - len(model.Start())
	var windows [][]int32
	for i := range min(len(tokens)/length, count) {
		windows = append(windows, tokens[max(i, i*(len(tokens)/length)/count)*length:][:length])
	}
	if len(windows) < count {
		sampled, err := stream.Sample(ctx, yat.Bare(model), count-len(windows), length, seed, progress.Of(ctx, "sampling text"))
		if windows = append(windows, sampled...); err != nil {
			return nil, err
		}
	}
	for _, window := range windows {
		rows = append(rows, yat.Row{Tokens: slices.Concat(model.Start(), window)})
	}
	return rows, nil
}

// carried takes vectors that are added at a site to the final stream.
func (f fit) carried(ctx context.Context, site yat.Site, vectors [][]float32) ([][]float32, error) {
	j, err := f.jacobian(ctx, site)
	if err != nil {
		return nil, err
	}
	return f.model.Multiply(ctx, vectors, j, yat.Product{Transposed: true, Once: true})
}

// across removes from vectors their part along the final stream's mean, which only rescales every logit.
func across(mean []float32, vectors [][]float32) [][]float32 {
	for _, v := range vectors {
		vec.AddScaled(v, -vec.Dot(v, mean)/(vec.Dot(mean, mean)+math.SmallestNonzeroFloat32), mean)
	}
	return vectors
}

// read returns what vectors at a site do to the final stream, but for rescaling it.
func (f fit) read(ctx context.Context, site yat.Site, vectors [][]float32) ([][]float32, error) {
	carried, err := f.carried(ctx, site, vectors)
	if err != nil {
		return nil, err
	}
	means, err := f.means(ctx)
	if err != nil {
		return nil, err
	}
	return across(f.model.Weights().FinalNorm.Visible(means.Row(f.model.LastLayer())), carried), nil
}

// weights returns 1 over each token's spread of scores among a layer's own slots. Without them a few rare tokens top every list.
func (f fit) weights(ctx context.Context, layer int, made func()) (*yat.Tensor, error) {
	name := fmt.Sprint("weights-", layer)
	if _, err := f.read(ctx, yat.Residual.At(layer), [][]float32{make([]float32, f.model.Config().Width)}); err != nil { // Parts are made one at a time.
		return nil, err
	}
	return f.part(ctx, name, func() error {
		w, values := f.model.Weights(), make([][]float32, f.model.Config().Slots)
		for slot := range values {
			values[slot] = w.Blocks[layer].Direction(slot)
			vec.Scale(values[slot], 1/vec.Length(values[slot]))
		}
		values, err := f.read(ctx, yat.Residual.At(layer), values)
		if err != nil {
			return err
		}
		for i, value := range values {
			values[i] = w.FinalNorm.Linear(value)
		}
		weights, err := yat.Compute(f.model, "lens weights", func(in []*graph.Node) []*graph.Node {
			tokens := graph.Sub(in[1], graph.ReduceAndKeep(in[1], graph.ReduceMean, 0))
			moments := graph.DivScalar(graph.MatMul(graph.Transpose(in[0], 0, 1), in[0]), in[0].Shape().Dim(0))
			return []*graph.Node{graph.Rsqrt(graph.MaxScalar(graph.ReduceSum(graph.Mul(graph.MatMul(tokens, moments), tokens), 1), 1e-30))}
		}, yat.Matrix(values...), w.Unembedding)
		if err == nil {
			err = f.dampUnused(ctx, weights[0].Values())
		}
		if err == nil {
			f.keep(name, weights[0])
			made()
		}
		return err
	})
}

// dampUnused lowers the weights of the tokens that are least likely at the mean stream. They are
// scraps such as "ividual", which training hardly touched and which all move together.
func (f fit) dampUnused(ctx context.Context, weights []float32) error {
	const share, damping = 0.15, 0.4
	means, err := f.means(ctx)
	if err != nil {
		return err
	}
	logits, err := f.model.Logits(ctx, yat.Matrix(means.Row(f.model.LastLayer())))
	if err != nil {
		return err
	}
	floor := slices.Sorted(slices.Values(logits.Values()))[int(share*float64(len(weights)))]
	for token, logit := range logits.Values() {
		if logit < floor {
			weights[token] *= damping
		}
	}
	return nil
}
