package sae

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/progress"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

// Options say what SAE to train. The zero value is TopK with k = 16 and 8 latents
// for each dimension, on the last FFN's output.
type Options struct {
	// Site is read by [Train] only.
	Site    *yat.Site
	Latents int
	// K is how many latents fire at once.
	K int
	// L1, if set, trains the ReLU kind with this penalty, in place of TopK.
	L1 float64
	// Tokens is how many activations to train on; a million unless set.
	Tokens int
	// Batch and Rate are Adam's; 512 and 0.003 unless set. Past 32,768 latents, the
	// batch shrinks to keep a step's memory down.
	Batch int
	Rate  float64
	Seed  uint64
	// Progress, if set, is told how many tokens have been trained on. [Train] then
	// counts the held-out tokens that it measures, from 0 again.
	Progress func(done, total int)
}

func (o Options) resolved(width int) (Options, error) {
	o.Latents = cmp.Or(o.Latents, 8*width)
	o.Tokens = cmp.Or(o.Tokens, 1_000_000)
	const mostScores = 1 << 24
	o.Batch = cmp.Or(o.Batch, min(512, max(mostScores/max(o.Latents, 1)&^15, 16)))
	o.Rate = cmp.Or(o.Rate, 0.003)
	if o.L1 == 0 {
		o.K = cmp.Or(o.K, 16)
	}
	switch {
	case o.Latents < 1 || o.Latents > nn.MaxSlots:
		return o, fmt.Errorf("the number of latents is %d; it must be from 1 to %d", o.Latents, nn.MaxSlots)
	case o.L1 != 0 && o.K != 0:
		return o, errors.New("k is for TopK and l1 is for ReLU; give one of them")
	case o.K < 0 || o.K > o.Latents:
		return o, fmt.Errorf("k is %d; it must be from 1 to the number of latents, %d", o.K, o.Latents)
	case o.Batch < 1 || o.Tokens < o.Batch:
		return o, fmt.Errorf("%d tokens don't fill a batch of %d; train on more", o.Tokens, o.Batch)
	case !(o.L1 >= 0 && o.Rate > 0):
		return o, errors.New("l1 and the rate must be positive numbers")
	}
	// A step holds the weights and Adam's two moments before and after, a gradient, and a few sets of scores.
	stepBytes := 4 * o.Latents * (7*2*width + 6*o.Batch)
	if err := memory.Check(fmt.Sprintf("training %d latents", o.Latents), stepBytes); err != nil {
		return o, fmt.Errorf("%w; use fewer", err)
	}
	return o, nil
}

// Trained is an SAE with its report on the validation split.
type Trained struct {
	*SAE `json:"-"`
	Report
}

func (t *Trained) String() string { return t.Report.String() }

// Train fits an SAE to a site of the model on the corpus's training split, going
// round it as often as needed. Memory does not grow with the corpus or the tokens.
func Train(ctx context.Context, model *yat.Model, corpus *data.Corpus, o Options) (*Trained, error) {
	const tokensPerLatent, mostHeldOut = 4, 1024
	site := yat.FFNOutput.At(model.LastLayer())
	if o.Site != nil {
		site = *o.Site
	}
	if err := checkSite(model, site); err != nil {
		return nil, err
	}
	o, err := o.resolved(model.Config().Width)
	if err != nil {
		return nil, err
	}
	length := model.TextWindow()
	heldOut, err := corpus.ValidationWindows(length)
	if err != nil {
		return nil, err
	}
	if len(corpus.Train) < tokensPerLatent*o.Latents {
		return nil, fmt.Errorf("the text is too short: %d latents need %d training tokens, and it has %d; "+
			"use more text or fewer latents", o.Latents, tokensPerLatent*o.Latents, len(corpus.Train))
	}
	drawn := 0
	next := func(count int) (vectors []float32, err error) {
		windows := corpus.Batch(o.Seed, drawn, (count+length-1)/length, length)
		for i := range windows {
			windows[i] = windows[i][:length]
		}
		drawn++
		vectors = make([]float32, 0, len(windows)*length*model.Config().Width)
		err = model.Stream(ctx, site, slices.Values(windows), func(_ []int32, recorded *yat.Tensor) {
			vectors = append(vectors, recorded.Values()...)
		})
		return vectors, err
	}
	runtime, err := model.Runtime()
	if err != nil {
		return nil, err
	}
	fitted, err := Fit(ctx, runtime, model.Config().Width, next, o)
	if err != nil {
		return nil, err
	}
	s := &SAE{Site: site, Memory: fitted, Origin: OriginOf(model)}
	heldOut = heldOut[:min(len(heldOut), mostHeldOut)]
	report, err := evaluate(ctx, model, s, heldOut, progress.Or(ctx, o.Progress, "measuring tokens"))
	if err != nil {
		return nil, err
	}
	return &Trained{s, report}, nil
}

// A Source returns at least count fresh vectors, end to end.
type Source func(count int) ([]float32, error)

// Fit fits an SAE's memory to any vectors of the given width. It takes them from
// the source a buffer at a time, and shuffles each buffer.
func Fit(ctx context.Context, runtime *yat.Runtime, width int, source Source, o Options) (yat.Memory, error) {
	const bufferFloats = 8 << 20
	o, err := o.resolved(width)
	if err != nil {
		return yat.Memory{}, err
	}
	steps := o.Tokens / o.Batch
	stepsPerBuffer := min(max(bufferFloats/(width*o.Batch), 1), steps)
	rng := rand.New(rand.NewPCG(o.Seed, 1))

	report := progress.Or(ctx, o.Progress, "training on tokens")
	report(0, steps*o.Batch)
	var f *fitter
	batch := make([]float32, 0, o.Batch*width)
	for step := 0; step < steps; {
		vectors, err := source(stepsPerBuffer * o.Batch)
		if err != nil {
			return yat.Memory{}, err
		}
		if len(vectors)%width != 0 || len(vectors) < stepsPerBuffer*o.Batch*width {
			return yat.Memory{}, fmt.Errorf("the source gave %d numbers, not %d vectors of width %d",
				len(vectors), stepsPerBuffer*o.Batch, width)
		}
		buffer := nn.NewTensor(vectors, len(vectors)/width, width)
		if f == nil {
			f, err = newFitter(runtime.Backend().Asked, o, buffer, rng)
			if err != nil {
				return yat.Memory{}, err
			}
			defer f.close()
		}
		for rows := range slices.Chunk(rng.Perm(buffer.Rows()), o.Batch) {
			if len(rows) < o.Batch || step == steps {
				break
			}
			batch = batch[:0]
			for _, row := range rows {
				batch = append(batch, buffer.Row(row)...)
			}
			if err := cmp.Or(f.step(batch, step, steps), ctx.Err()); err != nil {
				return yat.Memory{}, err
			}
			step++
			report(step*o.Batch, steps*o.Batch)
		}
	}
	return f.memory()
}
