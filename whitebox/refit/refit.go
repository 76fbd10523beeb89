// Package refit turns any model's FFN into a Yat memory whose keys are pieces of text.
//
// It groups the FFN's real inputs into keys by k-means, and finds the values and a linear skip by one ridge
// regression. [Refit.Splice] puts the result beside the FFN, and every verb then works on its slots.
package refit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/bounds"
	"github.com/yatbox/yatbox/internal/cache"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/internal/vec"
	"github.com/yatbox/yatbox/whitebox/prototype"
	"github.com/yatbox/yatbox/whitebox/sae"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/nn"
)

const defaultTokens = 100_000

// Options say what to fit. The zero value is 4,096 slots in every layer, of which 32 fire, on 100,000 tokens.
type Options struct {
	Layers []int  `json:"layers,omitempty" name:"layer" placeholder:"L" doc:"Default: all."`
	Slots  int    `json:"slots,omitempty" minimum:"2" maximum:"8192" placeholder:"N" doc:"How many keys a layer gets. Default: 4096."`
	K      int    `json:"k,omitempty" minimum:"1" placeholder:"K" doc:"How many of them fire at once. Default: 32."`
	Tokens int    `json:"tokens,omitempty" minimum:"1" maximum:"200000" placeholder:"N" doc:"How many tokens to fit on. Default: 100000."`
	Epochs int    `json:"epochs,omitempty" minimum:"0" maximum:"10" placeholder:"N" doc:"Follow the solve with so many rounds of gradient steps. They fit better, and move the keys away from their passages."`
	TopK   bool   `json:"topk,omitempty" name:"topk" doc:"For comparison, train a TopK skip transcoder instead, for 3 epochs unless told. It has no passages."`
	Seed   uint64 `json:"seed,omitempty" placeholder:"S" doc:"Fixes which text is drawn."`
}

// resolved fills in the defaults, and refuses what can't be fitted in so many layers of a width.
func (o Options) resolved(width, layers int) (Options, error) {
	o.Slots = cmp.Or(o.Slots, 4096)
	o.Tokens = cmp.Or(o.Tokens, defaultTokens)
	o.K = cmp.Or(o.K, min(32, o.Slots/2))
	if o.TopK {
		o.Epochs = cmp.Or(o.Epochs, 3)
	}
	err := cmp.Or(
		bounds.Check("the number of slots", o.Slots, 2, nn.MaxSlots),
		bounds.Check("k", o.K, 1, o.Slots-1),
		bounds.Check("the number of tokens", o.Tokens, 1, 1<<30),
		bounds.Check("the number of epochs", o.Epochs, 0, 1000))
	if err != nil {
		return o, err
	}
	// The system's triangle is held twice while it is cut into tiles, and as much again may await the collector.
	unknowns := o.Slots + width
	solve := 2 * unknowns * unknowns
	kept := layers * (2*o.Slots + width) * width
	if err := memory.Check(fmt.Sprintf("solving for %d slots", o.Slots), 4*(solve+kept)); err != nil {
		return o, fmt.Errorf("%w; use fewer --slots", err)
	}
	if o.Tokens < o.Slots {
		return o, fmt.Errorf("%d tokens are fewer than the %d slots; use more --tokens, or fewer --slots",
			o.Tokens, o.Slots)
	}
	return o, nil
}

// A Refit is memories that stand in for some of a model's FFNs, and how well they do on held-out text.
type Refit struct {
	Layers []Layer `json:"layers"`
	// Tokens is how many were fitted on, of the corpus's CorpusTokens. HeldOut is how many others were measured on.
	Tokens       int `json:"tokens"`
	CorpusTokens int `json:"corpus_tokens"`
	HeldOut      int `json:"held_out"`
	// Loss is the model's own, and ReplacedLoss that with all these layers replaced and nothing added back.
	Loss         float64 `json:"loss"`
	ReplacedLoss float64 `json:"replaced_loss"`

	origin sae.Origin
}

// A Layer is one FFN's stand-in.
type Layer struct {
	Layer int `json:"layer"`
	Report
	// Linear is the variance that the best linear map alone leaves unexplained.
	Linear float64 `json:"linear"`
	// Cosine is the median key's with its passage.
	Cosine float64    `json:"cosine"`
	Memory yat.Memory `json:"-"`

	passages json.RawMessage
}

// Run refits a model's FFNs on windows drawn at random from a corpus, such as [data.Text.Pieces] gives, or on the
// model's own samples if that is nil. Recordings wait in the cache folder, so that memory holds only the
// tokens' ids, and the same call goes on from where one was stopped or killed.
func Run(ctx context.Context, model *yat.Model, corpus iter.Seq2[data.Piece, error], o Options) (*Refit, error) {
	return RunAndSave(ctx, model, corpus, o, "")
}

// RunAndSave is [Run] followed by [Refit.Save], unless the folder is "". The finished layers stay in the cache until
// they have been saved, so after a full disk the same call has only to save them.
func RunAndSave(
	ctx context.Context, model *yat.Model, corpus iter.Seq2[data.Piece, error], o Options, folder string,
) (*Refit, error) {
	model = model.Unspliced()
	o.Layers = slices.Compact(slices.Sorted(slices.Values(o.Layers)))
	if o.Layers == nil {
		o.Layers = vec.Range(model.Config().Layers)
	}
	o, err := o.resolved(model.Config().Width, len(o.Layers))
	if err := cmp.Or(model.CheckLayer(o.Layers[0]), model.CheckLayer(slices.Max(o.Layers)), err); err != nil {
		return nil, err
	}
	fingerprint := model.Fingerprint()
	var samples cache.Journal
	if corpus == nil {
		samples = cache.OpenJournal("refit samples", fingerprint, o.Tokens, o.Seed)
	}
	text, err := drawText(ctx, model, corpus, o, samples)
	if err != nil {
		return nil, err
	}
	dir := string(cache.OpenJournal("refit", fingerprint, o, text.files, text.heldOut, text.digest()))
	resumable := dir != "" && os.MkdirAll(dir, 0o755) == nil
	if !resumable {
		dir, err = os.MkdirTemp("", "yatbox")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(dir)
	}
	r, err := run(ctx, model, text, o, dir)
	stopped := err != nil && ctx.Err() != nil
	if stopped && resumable {
		return nil, fmt.Errorf("%w; the same command goes on from here", err)
	}
	dropRecordings(dir)
	if err != nil {
		return nil, err
	}
	if folder != "" {
		err = r.Save(folder)
	}
	if err != nil && resumable {
		return nil, fmt.Errorf("%w; the fit is kept, so make room or choose another --out, and run this again", err)
	}
	cache.Journal(dir).Finish()
	samples.Finish()
	return r, err
}

// run fits each layer that the journal in dir lacks, and then measures them together.
func run(ctx context.Context, model *yat.Model, text draw, o Options, dir string) (*Refit, error) {
	recorder := &recorder{model: model, windows: text.fitted, dir: dir}
	defer recorder.close()
	exam, err := NewExam(ctx, model, tokensOf(text.heldOut))
	if err != nil {
		return nil, err
	}
	r := &Refit{
		Tokens:       len(text.fitted) * perWindow(model),
		CorpusTokens: text.read,
		HeldOut:      len(text.heldOut) * perWindow(model),
		origin:       sae.OriginOf(model),
	}
	for i, layer := range o.Layers {
		path := filepath.Join(dir, strconv.Itoa(layer))
		fitted, err := loadFinished(path)
		if err != nil {
			recording, err := recorder.record(ctx, layer, i+1 < len(o.Layers))
			if err != nil {
				return nil, err
			}
			fitted, err = text.refit(ctx, exam, layer, recording, o)
			if err != nil {
				return nil, fmt.Errorf("layer %d: %w", layer, err)
			}
			_ = fitted.keepFinished(path) // Failing costs only time, and only if this run is stopped.
		}
		recorder.pass(layer)
		r.Layers = append(r.Layers, fitted)
	}
	replaced, err := r.Substitute(model)
	if err != nil {
		return nil, err
	}
	r.Loss, r.ReplacedLoss, err = exam.Losses(ctx, replaced)
	return r, err
}

// digest identifies the windows that are fitted on.
func (d draw) digest() []byte {
	digest := sha256.New()
	for _, w := range d.fitted {
		fmt.Fprint(digest, w)
	}
	return digest.Sum(nil)
}

// refit fits one layer, and measures it on the held-out text.
func (d draw) refit(ctx context.Context, exam *Exam, layer int, recording Recording, o Options) (Layer, error) {
	runtime, err := exam.model.Runtime()
	if err != nil {
		return Layer{}, err
	}
	fitted, err := fit(ctx, runtime, recording, o, fmt.Sprintf("layer %d: ", layer))
	if err != nil {
		return Layer{}, err
	}
	l := Layer{Layer: layer, Memory: fitted.Memory}
	if fitted.Nearest != nil {
		l.Cosine = fitted.Cosine()
		l.passages, err = json.Marshal(d.passages(exam.model, fitted.Nearest))
		if err != nil {
			return Layer{}, err
		}
	}
	replaced, err := exam.model.WithMemory(layer, l.Memory)
	if err != nil {
		return Layer{}, err
	}
	l.Report, err = exam.Measure(ctx, replaced, layer)
	if err != nil {
		return Layer{}, err
	}
	l.Linear, err = exam.linear(ctx, runtime, layer, fitted.Linear)
	return l, err
}

// Splice returns the model with each refit's slots after its layer's others. What they leave
// unexplained is added back, so the model's outputs stay as they were until a slot is edited.
func (r *Refit) Splice(model *yat.Model) (*yat.Model, error) { return r.into(model, true) }

// Substitute is [Refit.Splice] with nothing added back. That is so at the model's sink too, which no refit has
// seen; see [Exam].
func (r *Refit) Substitute(model *yat.Model) (*yat.Model, error) { return r.into(model, false) }

func (r *Refit) into(model *yat.Model, keepError bool) (_ *yat.Model, err error) {
	if err := r.origin.Check(model, "refit"); err != nil {
		return nil, err
	}
	for _, l := range r.Layers {
		if keepError {
			l.Memory.Decoder = l.Memory.Values
		}
		if model, err = model.WithMemory(l.Layer, l.Memory); err != nil {
			return nil, fmt.Errorf("the refit does not fit the model: %w", err)
		}
		if l.passages != nil {
			model = prototype.WithPassages(model, l.Memory, l.passages)
		}
	}
	return model, nil
}

func (r *Refit) String() string {
	text := fmt.Sprintf("fitted on %d tokens, and measured on %d others\n", r.Tokens, r.HeldOut)
	text += "layer  unexplained  linear alone  divergence  active  unused  key to passage"
	for _, l := range r.Layers {
		text += fmt.Sprintf("\n%5d  %11.3f  %12.3f  %10.4f  %6.1f  %5.1f%%",
			l.Layer, l.Unexplained, l.Linear, l.Divergence, l.Active, 100*l.Unused)
		if l.passages != nil {
			text += fmt.Sprintf("  %14.2f", l.Cosine)
		}
	}
	return text + fmt.Sprintf(
		"\nthe loss is %.3f, and %.3f with all of these in place of their FFNs and nothing added back",
		r.Loss,
		r.ReplacedLoss,
	)
}
