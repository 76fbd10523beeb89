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

// A Fit is the [Jacobian] lens of one model on one text. Each of its parts is made when it is first needed, and is
// then kept in memory and in the cache folder.
type Fit struct {
	model *yat.Model
	text  string
	*parts
}

// parts does not refer to the model, so keeping them does not keep its weights.
type parts struct {
	tensors sync.Map // by name
	making  *semaphore.Weighted
	waiting atomic.Int64 // callers that wait to make a part
}

func newParts() *parts { return &parts{making: semaphore.NewWeighted(1)} }

// NewFit returns a model's lens on a text. Where the text runs out, the model samples more.
func NewFit(model *yat.Model, text string) *Fit {
	return &Fit{model, strings.ToValidUTF8(text[:min(len(text), mostText)], ""), newParts()}
}

// Awaited reports whether anyone is waiting for the part that is being made.
func (f *Fit) Awaited() bool { return f.waiting.Load() > 0 }

// A binding says that a model is read through a fit. Outer is the binding that the context had before.
type binding struct {
	model *yat.Model
	fit   *Fit
	outer *binding
}

type bindingKey struct{}

// For returns a context in which one model is read through the fit. That is the fit's own model, or a small change
// to it that is not worth a new fit. Added memories don't make a model another one. Every other model keeps its lens.
func (f *Fit) For(ctx context.Context, model *yat.Model) context.Context {
	outer, _ := ctx.Value(bindingKey{}).(*binding)
	return context.WithValue(ctx, bindingKey{}, &binding{model, f, outer})
}

// FittedOn returns a context in which a model's [Jacobian] lens is fitted on a text. Other models are not affected.
func FittedOn(ctx context.Context, model *yat.Model, text string) context.Context {
	return NewFit(model, text).For(ctx, model)
}

// Only a size under 1 makes these fail.
var (
	recentParts, _      = lru.New[weak.Pointer[yat.Model], *parts](2)
	recentIdentities, _ = lru.New[weak.Pointer[yat.Model], string](16)
)

// fitOf returns the fit that the context has for a model, or else the model's fit on its own samples.
func fitOf(ctx context.Context, model *yat.Model) *Fit {
	innermost, _ := ctx.Value(bindingKey{}).(*binding)
	for b := innermost; b != nil; b = b.outer {
		if b.model == model || identityOf(b.model) == identityOf(model) {
			return b.fit
		}
	}
	own := newParts()
	if earlier, known, _ := recentParts.PeekOrAdd(weak.Make(model), own); known {
		own = earlier
	}
	return &Fit{model: model, parts: own}
}

// identityOf is a model's fingerprint without its added memories.
func identityOf(model *yat.Model) string {
	identity, known := recentIdentities.Get(weak.Make(model))
	if !known {
		identity = yat.Bare(model).Fingerprint()
		recentIdentities.Add(weak.Make(model), identity)
	}
	return identity
}

// part returns a tensor from memory, or from the cache, or from compute, which must keep it and may keep others too.
func (f *Fit) part(ctx context.Context, name string, compute func() error) (*yat.Tensor, error) {
	if t, ok := f.tensors.Load(name); ok {
		return t.(*yat.Tensor), nil
	}
	if t := cache.Load(f.path(name)); t != nil {
		f.tensors.Store(name, t)
		return t, nil
	}
	f.waiting.Add(1)
	err := f.making.Acquire(ctx, 1)
	f.waiting.Add(-1)
	if err != nil {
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

func (f *Fit) path(name string) string {
	const version = 1
	folder := cache.Path("lens", version, identityOf(f.model), f.text)
	if folder == "" {
		return ""
	}
	return filepath.Join(folder, name)
}

func (f *Fit) keep(name string, t *yat.Tensor) {
	f.tensors.Store(name, t)
	cache.Store(f.path(name), t)
}
