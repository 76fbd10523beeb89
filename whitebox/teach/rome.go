package teach

import (
	"context"
	"fmt"
	"slices"

	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// A matrix is the one that an edit changes in a layer. It maps keys to outputs.
type matrix struct {
	name         string
	keys, output yat.Site
	keyWidth     int // A layer's own slots come first among its keys.
}

func (o Options) matrixIn(model *yat.Model, layer int) matrix {
	config := model.Config()
	if o.Attention {
		return matrix{
			name: fmt.Sprintf("layers.%d.mix.weight", layer), keyWidth: config.HeadsOf(config.Attention(layer)).Width(),
			keys: yat.Heads.At(layer), output: nn.RawAttention.At(layer),
		}
	}
	return matrix{
		name: fmt.Sprintf("layers.%d.memories.0.values", layer), keyWidth: config.Slots,
		keys: yat.Slots.At(layer), output: nn.RawFFN.At(layer),
	}
}

// An editor works out updates to a model's own weights.
type editor struct {
	Options
	model       *yat.Model // with no memories, which are solved for afterwards
	facts       []Fact
	requests    []request
	covariances map[int]*covariance
	journal     cache.Journal
}

func (o Options) editor(ctx context.Context, model *yat.Model, facts []Fact) (e *editor, err error) {
	e = &editor{Options: o, facts: facts, requests: requestsOf(model, facts)}
	if e.model, err = model.WithWritten(yat.Written{}); err != nil {
		return nil, err
	}
	fingerprint := e.model.Fingerprint()
	e.covariances, err = o.covariances(ctx, e.model, fingerprint)
	if len(e.requests) > 1 {
		e.journal = cache.OpenJournal(fingerprint, o.Method, o.Layers, o.Attention, o.Text, e.requests)
	}
	return e, err
}

func (o Options) updates(ctx context.Context, model *yat.Model, facts []Fact) (updates []yat.Update, err error) {
	e, err := o.editor(ctx, model, facts)
	if err != nil {
		return nil, err
	}
	method := e.rome
	if o.Method == MEMIT {
		method = e.memit
	}
	updates, err = method(ctx)
	if err == nil {
		e.journal.Finish()
	}
	return updates, err
}

// rome edits one subject after another, each in the model that the last one left.
func (e *editor) rome(ctx context.Context) (updates []yat.Update, err error) {
	model := e.model
	report := progress.Of(ctx, "editing")
	for i := range e.requests {
		factors, err := e.journal.Part(i, func() (*yat.Tensor, error) {
			return e.rankOne(ctx, model, e.requests[i:i+1])
		})
		if err != nil {
			return nil, err
		}
		updates = append(updates, e.updateOf(factors.Row(0)))
		if model, err = model.WithUpdates(updates[i]); err != nil {
			return nil, err
		}
		report(i+1, len(e.requests))
	}
	return updates, nil
}

// rankOne returns ROME's two factors, side by side, for each request alone. With u = C⁻¹k,
// adding u·shiftᵀ/(u·k) moves the output for the subject's key k by the shift, and others least.
// The same prefix-averaged key serves both sides: mixing two can collapse the model.
func (e *editor) rankOne(ctx context.Context, model *yat.Model, requests []request) (*yat.Tensor, error) {
	m := e.matrixIn(model, e.Layers[0])
	shifts, err := findShifts(ctx, model, requests, m.output, romeClamp)
	if err != nil {
		return nil, err
	}
	read, err := atSubjects(ctx, model, mentionsOf(requests), nil, m.keys)
	if err != nil {
		return nil, err
	}
	keys := m.keysOf(read[m.keys])
	solved, err := e.covariances[e.Layers[0]].solve(keys)
	if err != nil {
		return nil, err
	}
	factors := make([][]float32, len(requests))
	for i := range factors {
		factors[i] = slices.Concat(solved.Row(i), shifts.Row(i))
		vec.Scale(factors[i][:m.keyWidth], 1/vec.Dot(solved.Row(i), keys.Row(i)))
	}
	return yat.Matrix(factors...), nil
}

// updateOf splits a row of [editor.rankOne].
func (e *editor) updateOf(factors []float32) yat.Update {
	m := e.matrixIn(e.model, e.Layers[0])
	return yat.Update{Name: m.name, Left: yat.Matrix(factors[:m.keyWidth]), Right: yat.Matrix(factors[m.keyWidth:])}
}

// keysOf cuts recorded vectors down to the matrix's keys.
func (m matrix) keysOf(vectors [][]float32) *yat.Tensor {
	for i, vector := range vectors {
		vectors[i] = vector[:m.keyWidth]
	}
	return yat.Matrix(vectors...)
}
