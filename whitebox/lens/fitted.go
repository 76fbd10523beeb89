package lens

import (
	"context"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/yat"
)

// mostText is how many bytes of a text the lens draws its rows from.
const mostText = 1 << 20

// A Fit is the [Jacobian] lens of one model on one text. Each of its parts is made when it is first needed, and is
// then kept in memory and in the cache folder.
type Fit struct {
	model *yat.Model // with no added memories
	text  string
	*parts
}

// parts are shared by the copies of a fit that run on different runtimes.
type parts struct {
	tensors sync.Map // by name
	folder  func() string
	making  *semaphore.Weighted
	waiting atomic.Int64 // callers that wait to make a part
}

// NewFit returns a model's lens on a text. Where the text runs out, the model samples more.
func NewFit(model *yat.Model, text string) *Fit {
	const version = 1
	f := &Fit{model: yat.Bare(model), text: strings.ToValidUTF8(text[:min(len(text), mostText)], "")}
	folder := sync.OnceValue(func() string { return cache.Path("lens", version, f.model.Fingerprint(), f.text) })
	f.parts = &parts{folder: folder, making: semaphore.NewWeighted(1)}
	return f
}

// Awaited reports whether anyone is waiting for the part that is being made.
func (f *Fit) Awaited() bool { return f.waiting.Load() > 0 }

type fitKey struct{}

// For returns a model that is read through the fit. Give it the fit's own model, or a small change to that which is
// not worth a new fit. Adding memories to the result keeps the fit, and changing its weights does not.
func (f *Fit) For(model *yat.Model) *yat.Model { return model.WithBareMemo(fitKey{}, f) }

// FittedOn returns the model with its [Jacobian] lens fitted on a text.
func FittedOn(model *yat.Model, text string) *yat.Model { return NewFit(model, text).For(model) }

// fitOf returns the fit that a model was given, or else its fit on its own samples. That runs where the model does.
func fitOf(model *yat.Model) *Fit {
	known, ok := model.BareMemo().Load(fitKey{})
	if !ok {
		known, _ = model.BareMemo().LoadOrStore(fitKey{}, NewFit(model, ""))
	}
	f := *known.(*Fit)
	if runtime, err := model.Runtime(); err == nil { // Otherwise the model's first program reports the error.
		f.model = f.model.On(runtime)
	}
	return &f
}

// part returns a tensor from memory, or from the cache, or from compute, which must keep it and may keep others too.
func (f *Fit) part(ctx context.Context, name string, compute func() error) (*yat.Tensor, error) {
	if t := f.kept(name); t != nil {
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

// kept returns a tensor from memory or from the cache, or nil.
func (f *Fit) kept(name string) *yat.Tensor {
	if t, ok := f.tensors.Load(name); ok {
		return t.(*yat.Tensor)
	}
	t := cache.Load(f.path(name))
	if t != nil {
		f.tensors.Store(name, t)
	}
	return t
}

func (f *Fit) path(name string) string {
	folder := f.folder()
	if folder == "" {
		return ""
	}
	return filepath.Join(folder, name)
}

func (f *Fit) keep(name string, t *yat.Tensor) {
	f.tensors.Store(name, t)
	cache.Store(f.path(name), t)
}
