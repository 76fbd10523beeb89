package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/yatbox/yatbox/data"
	"github.com/yatbox/yatbox/internal/memory"
	"github.com/yatbox/yatbox/whitebox/novelty"
	"github.com/yatbox/yatbox/whitebox/prototype"
	"github.com/yatbox/yatbox/yat"
	"github.com/yatbox/yatbox/yat/backend"
	"github.com/yatbox/yatbox/yat/nn"
)

// Options says what to train. The zero value trains the post's architecture with
// the [Fast] recipe, and saves nothing.
type Options struct {
	Config yat.Config
	// Recipe is Fast().For(Config) unless set.
	Recipe Recipe
	// Steps, if set, takes the place of the recipe's.
	Steps   int
	Seed    uint64
	Backend backend.Name

	// Out is the model file. It is also the checkpoint, and is replaced in one
	// step every CheckpointEvery, when training ends, and when it is cancelled.
	// What Out already holds is replaced only by a finished model: until then the
	// checkpoints go to Out + ".partial". A second run with the same Out is refused.
	Out string
	// CheckpointEvery is 5 seconds unless set.
	CheckpointEvery time.Duration
	// Force allows Out to exist.
	Force bool
	// Resume goes on from Out. What is not set above is then taken from the file.
	// On the same backend, the weights are those of a run that never stopped.
	// With more Steps than before, the rates follow the longer schedule from here on.
	Resume bool
	// WeightsOnly leaves the optimizer's state out of the finished file, which can't then be resumed.
	WeightsOnly bool

	// Progress, if set, is called before the first step and then every few steps.
	Progress func(Progress)
}

// Progress is how far a run has come.
type Progress struct {
	Backend     *backend.Backend
	Step, Steps int
	// Losses is the training loss of each step that this run has taken.
	Losses []float32
	// Model is the model before this run's first step.
	Model *yat.Model
	// Remaining is how long the other steps should take. It is 0 until a second's worth has been timed.
	Remaining time.Duration
}

// A pace times steps. It leaves out the first few, which wait for the compiler.
type pace struct {
	from  int
	began time.Time
}

func (p *pace) remaining(step, steps int) time.Duration {
	if p.began.IsZero() {
		p.from = step
		p.began = time.Now()
	}
	elapsed := time.Since(p.began)
	if elapsed < time.Second {
		return 0
	}
	return elapsed / time.Duration(max(step-p.from, 1)) * time.Duration(steps-step)
}

// A Result is a trained model, calibrated for novelty if the corpus was long enough.
type Result struct {
	Model   *yat.Model `json:"-"`
	Losses  []float32  `json:"-"`
	ValLoss float64    `json:"val_loss"`
	// BitsPerByte is the same loss in a measure that does not depend on the tokenizer.
	BitsPerByte float64      `json:"bits_per_byte"`
	Steps       int          `json:"steps"`
	Seconds     float64      `json:"seconds"`
	Backend     backend.Name `json:"backend"`
}

func (r *Result) String() string {
	return fmt.Sprintf("validation loss %.4f (%.3f bits per byte) after %d steps, in %.1f s on %s",
		r.ValLoss, r.BitsPerByte, r.Steps, r.Seconds, r.Backend)
}

// Run trains a model on corpus. It checks its options, the corpus and Out before
// the first step. If the loss stops being finite, Out keeps the last checkpoint.
func Run(ctx context.Context, corpus *data.Corpus, o Options) (*Result, error) {
	began := time.Now()
	release, err := o.claim()
	if err != nil {
		return nil, err
	}
	defer release()
	r := &run{Options: o, corpus: corpus, out: output{path: o.Out, checkpoints: o.Out}}
	if o.Resume {
		r.kept, r.corpus, err = o.resumed(corpus)
	} else {
		r.kept, err = o.fresh(corpus)
	}
	if err != nil {
		return nil, err
	}
	r.out.spare(o.Resume, r.kept)
	r.kept.saved = o.Resume && r.out.checkpoints == latest(o.Out)

	result, err := r.train(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.measure(ctx, result); err != nil {
		return nil, fmt.Errorf("validation stopped (%w); %s", err, r.out.holds(r.kept))
	}
	if err := r.finish(result.Model); err != nil {
		return nil, err
	}
	result.Seconds = time.Since(began).Seconds()
	return result, nil
}

// A run is one call of [Run].
type run struct {
	Options
	corpus *data.Corpus
	out    output
	kept   checkpoint // the last state that was read back from the devices
}

func (o Options) fresh(corpus *data.Corpus) (c checkpoint, err error) {
	config := cmp.Or(o.Config, yat.PostConfig())
	vocabulary := corpus.Tokenizer.Size()
	if err := config.Check(vocabulary); err != nil {
		return c, err
	}
	c = checkpoint{Recipe: cmp.Or(o.Recipe, Fast().For(config)), Seed: o.Seed, Corpus: corpus.Fingerprint()}
	c.Recipe.Steps = cmp.Or(o.Steps, c.Recipe.Steps)
	if err := c.Recipe.validate(config); err != nil {
		return c, err
	}
	if err := memory.Check("training at this size", memoryFor(config, vocabulary, c.Recipe)); err != nil {
		return c, fmt.Errorf("%w; choose a smaller width or context, or fewer layers or slots", err)
	}
	if _, err := corpus.ValidationWindows(config.Context); err != nil {
		return c, err
	}
	c.model, err = c.Recipe.Start.Model(config, corpus.Tokenizer, o.Seed)
	if err != nil {
		return c, err
	}
	c.model, err = withSource(c.model, corpus)
	return c, err
}

// train takes the steps that remain. Its last checkpoint keeps the weights safe while they are measured.
func (r *run) train(ctx context.Context) (*Result, error) {
	t, err := newTrainer(r.Backend, r.kept)
	if err != nil {
		return nil, err
	}
	defer t.close()
	progress := Progress{Backend: t.team[0].Backend, Steps: r.kept.Recipe.Steps, Model: r.kept.model}
	saved := time.Now()
	var timed pace
	for {
		progress.Step = t.step
		if r.Progress != nil {
			r.Progress(progress)
		}
		done := t.step == progress.Steps
		stopping := ctx.Err()
		due := stopping != nil || time.Since(saved) >= cmp.Or(r.CheckpointEvery, 5*time.Second)
		if done || due && r.Out != "" && len(progress.Losses) > 0 {
			if err := r.keep(t); err != nil {
				return nil, err
			}
			saved = time.Now()
		}
		if done {
			return &Result{Losses: progress.Losses, Steps: t.step, Backend: progress.Backend.Kind}, nil
		}
		if stopping != nil {
			return nil, fmt.Errorf("training stopped at step %d (%w); %s", t.step, stopping, r.out.holds(r.kept))
		}
		losses, err := t.advance(r.corpus, min(t.stride(), progress.Steps-t.step))
		if err != nil {
			return nil, err
		}
		if !nn.NewTensor(losses, len(losses)).Finite() {
			return nil, r.diverged(t.step)
		}
		progress.Losses = append(progress.Losses, losses...)
		progress.Remaining = timed.remaining(t.step, progress.Steps)
	}
}

// keep makes the trainer's state the checkpoint, unless it has overflowed.
func (r *run) keep(t *trainer) error {
	model, moments, err := t.download()
	if err != nil {
		return err
	}
	for _, moment := range moments {
		if !moment.Finite() {
			return r.diverged(t.step)
		}
	}
	model = model.WithAttachment(novelty.Attachment, nil).WithAttachment(prototype.Attachment, nil)
	r.kept.model = model
	r.kept.moments = moments
	r.kept.Step = t.step
	r.kept.saved = true
	return r.out.checkpoint(r.kept)
}

func (r *run) diverged(step int) error {
	return fmt.Errorf("training turned NaN by step %d, so lower the rates; %s", step, r.out.holds(r.kept))
}

// measure validates and calibrates the model in full precision, and finds its prototypes if it has any.
func (r *run) measure(ctx context.Context, result *Result) error {
	runtime, err := yat.NewRuntime(result.Backend)
	if err != nil {
		return err
	}
	defer runtime.Close()
	model := r.kept.model.On(runtime)
	result.ValLoss, err = model.ValidationLoss(ctx, r.corpus)
	if err != nil {
		return err
	}
	result.BitsPerByte = r.corpus.BitsPerByte(result.ValLoss, model.Span())
	if calibrated, err := novelty.Calibrate(ctx, model, r.corpus); err == nil {
		model = calibrated
	} else if !errors.Is(err, novelty.ErrTooLittleText) {
		return err
	}
	if r.kept.Recipe.Pull != 0 {
		found, err := prototype.Find(ctx, model, prototype.Request{Corpus: r.corpus})
		if err != nil {
			return err
		}
		model, err = prototype.With(model, found)
		if err != nil {
			return err
		}
	}
	result.Model = model.On(nil)
	return nil
}

func (r *run) finish(model *yat.Model) (err error) {
	r.kept.model = model
	if !r.WeightsOnly {
		model, err = r.kept.attached()
		if err != nil {
			return err
		}
	}
	return r.out.finish(model)
}
