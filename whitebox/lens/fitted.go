package lens

import (
	"context"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/yat"
)

// mostText is how many bytes of a text the lens draws its rows from.
const mostText = 1 << 20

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
	waiting  atomic.Int64 // to make a part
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
	text = strings.ToValidUTF8(text[:min(len(text), mostText)], "")
	f := fit{model, text, newParts(text)}
	return func(ctx context.Context) context.Context { return context.WithValue(ctx, fitKey{}, f) }
}

// Awaited reports whether anyone is waiting for the part that is being made of the lens that a context shares.
func Awaited(ctx context.Context) bool {
	f, shared := ctx.Value(fitKey{}).(fit)
	return shared && f.waiting.Load() > 0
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
	f.waiting.Add(1)
	err := f.making.Acquire(ctx, 1)
	if f.waiting.Add(-1); err != nil {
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
